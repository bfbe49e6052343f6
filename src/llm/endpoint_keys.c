#include "llm/endpoint_keys.h"

#include <stdlib.h>

#include "llm/endpoint.h"
#include "net/http_parser.h"

bool tg_key_headers(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    if (node->kind != TG_YAML_MAPPING) {
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "it must be a mapping of names to values");
        return tg_keys_blame(reader, node, key->name);
    }
    for (size_t i = 0; i < node->count; i += 2) {
        const tg_yaml_node *name = node->items[i], *value = node->items[i + 1];
        if (!tg_http_is_header_name(tg_slice_of(name->text)) || value->kind != TG_YAML_SCALAR ||
            tg_yaml_is_null(value) || !tg_http_is_header_value(tg_slice_of(value->text))) {
            tg_error_set(reader->err, TG_ERR_USAGE, NULL, "this is not a header's name with one line of text");
            return tg_keys_blame(reader, name, key->name);
        }
        tg_buf line = {0};
        tg_buf_printf(&line, "%s: %s", name->text, value->text);
        free(tg_conceal_header(tg_buf_str(&line)));
        tg_texts_add(field, tg_keys_keep(reader, &line));
    }
    return true;
}

const char *tg_respell_flags(char *text, size_t size, const char *url_key) {
    const char *const keys[][2] = {{"--api-key-env", "api_key_env"},
                                   {"--api", "api"},
                                   {"--url", url_key},
                                   {"--header", "headers"},
                                   {"--cacert", "cacert"},
                                   {"--insecure", "insecure"},
                                   {"--model", "model"},
                                   {"--extra-body", "request"}};
    const char *first = NULL;
    tg_buf out = {0};
    for (const char *at = text; *at;) {
        size_t i = 0;
        while (i < TG_COUNT(keys) && strncmp(at, keys[i][0], strlen(keys[i][0])) != 0) i++;
        if (i == TG_COUNT(keys)) {
            tg_buf_add_char(&out, *at++);
            continue;
        }
        first = first ? first : keys[i][1];
        tg_buf_add_str(&out, keys[i][1]);
        at += strlen(keys[i][0]);
    }
    tg_slice_copy(tg_buf_slice(&out), text, size);
    tg_buf_deinit(&out);
    return first;
}
