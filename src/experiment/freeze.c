#include "experiment/freeze.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/path.h"
#include "format/json_members.h"
#include "format/text_file.h"

typedef enum { DECIDES_REPLIES, DECIDES_VERDICTS, WATCHED } weight;

/* Keys that are not here may change freely. A command that is only watched may have needed mending. */
static const struct {
    const char *key;
    weight weight;
} frozen[] = {
    {"dataset", DECIDES_VERDICTS},
    {"score", DECIDES_VERDICTS},
    {"accept", DECIDES_VERDICTS},
    {"confidence", DECIDES_VERDICTS},
    {"shards", DECIDES_VERDICTS},
    {"grid", DECIDES_REPLIES},
    {"auto", DECIDES_REPLIES},
    {"model", DECIDES_REPLIES},
    {"prompt", DECIDES_REPLIES},
    {"system", DECIDES_REPLIES},
    {"request", DECIDES_REPLIES},
    {"api", DECIDES_REPLIES},
    {"max_tokens", DECIDES_REPLIES},
    {"stream", DECIDES_REPLIES},
    {"seed", DECIDES_REPLIES},
    {"timeout", WATCHED},
    {"price", WATCHED},
    {"url", WATCHED},
    {"recommend", WATCHED},
    {"retrieve", WATCHED},
    {"check", WATCHED},
    {"setup", WATCHED},
};

/* NOLINTNEXTLINE(misc-no-recursion): the nesting limit bounds the depth. */
static void add_node(const tg_yaml_node *node, tg_buf *out) {
    tg_buf_printf(out, "%d %zu %zu:%s", (int)node->kind, node->count, strlen(node->text), node->text);
    for (size_t i = 0; i < node->count; i++) add_node(node->items[i], out);
}

/* Line ends count for nothing, so that a checkout on another system is the same. */
static void add_file(const char *path, tg_buf *out) {
    struct stat status;
    tg_buf text = {0};
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) tg_text_read_all(path, &text, &(tg_error){0});
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] != '\r') tg_buf_add_char(out, text.ptr[i]);
    tg_buf_deinit(&text);
}

/* Any other argument may name a file that it writes. */
void tg_add_scripts(const tg_spec *spec, const char *command, tg_buf *out) {
    static const char *const endings[] = {".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".R", ".jq", ".awk"};
    static const char between[] = " \t\n\"';&|";
    for (const char *at = command; at && *(at += strspn(at, between)); at += strcspn(at, between)) {
        char *word = tg_slice_dup((tg_slice){at, strcspn(at, between)});
        bool is_script = at == command && *word != '/' && strchr(word, '/');
        for (size_t i = 0; i < TG_COUNT(endings); i++)
            is_script |= tg_slice_ends(tg_slice_of(word), tg_slice_of(endings[i]));
        if (is_script) add_file(*word == '/' ? word : tg_path_in(spec->folder, word).text, out);
        free(word);
    }
}

static void add_scorers(const tg_spec *spec, tg_buf *out) {
    tg_scoring_describe(&spec->scoring, out);
    for (const tg_scorer *each = spec->scoring.items; each < spec->scoring.items + spec->scoring.count; each++) {
        if (each->kind == TG_SCORE_COMMAND) tg_add_scripts(spec, each->subject, out);
        if (each->kind == TG_SCORE_JUDGE && each->judge.labels) add_file(each->judge.labels, out);
    }
}

static void add_content(const tg_spec *spec, const tg_tasks *tasks, const char *key, tg_buf *out) {
    const tg_yaml_node *node = tg_keys_member(spec->source.root, key);
    if (strcmp(key, "dataset") == 0)
        tg_tasks_write(tasks, out);
    else if (strcmp(key, "score") == 0)
        add_scorers(spec, out);
    else if (node != spec->source.root)
        add_node(node, out);
    if (strcmp(key, "retrieve") == 0) tg_add_scripts(spec, spec->retrieve.command, out);
    if (strcmp(key, "check") == 0) tg_add_scripts(spec, spec->check.command, out);
    if (strcmp(key, "setup") == 0) tg_add_scripts(spec, spec->setup.command, out);
    if (strcmp(key, "recommend") == 0 && spec->recommend) add_file(spec->recommend, out);
}

static void put_hash(tg_writer *writer, const char *key, tg_slice content) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (!EVP_Digest(content.ptr, content.len, digest, &size, EVP_sha256(), NULL)) tg_out_of_memory();
    tg_buf hex = {0};
    for (unsigned i = 0; i < size; i++) tg_buf_printf(&hex, "%02x", digest[i]);
    tg_put_slice(writer, key, tg_buf_slice(&hex));
    tg_buf_deinit(&hex);
}

void tg_freeze(const tg_spec *spec, const tg_tasks *tasks, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 2, .depth = 1};
    tg_path file;
    tg_put_text(&writer, "file", realpath(spec->source.path, file.text));
    tg_put_int(&writer, "tasks", (int64_t)tasks->count);
    tg_put_object(&writer, "sha256");
    tg_buf content = {0};
    for (size_t i = 0; i < TG_COUNT(frozen); i++, content.len = 0) {
        add_content(spec, tasks, frozen[i].key, &content);
        if (content.len) put_hash(&writer, frozen[i].key, tg_buf_slice(&content));
    }
    tg_put_object_end(&writer);
    tg_buf_deinit(&content);
}

static tg_slice hash_at(tg_slice about, const char *key) { return tg_json_at(tg_json_at(about, "sha256"), key); }

bool tg_freeze_is_same(tg_slice then, tg_slice now, const char *key) {
    return tg_slice_eq(hash_at(then, key), hash_at(now, key));
}

static bool fail_changed(const tg_spec *spec, const char *key, weight why, tg_error *err) {
    tg_error_set(
        err, TG_ERR_USAGE,
        why == DECIDES_VERDICTS
            ? "undo the change, or judge the kept replies anew with `tailgate experiment rescore DIR`"
            : "undo the change, or start anew with another --out; `tailgate experiment clone` adds a candidate",
        "it has changed since the experiment began");
    return tg_spec_blame(spec, key, err);
}

bool tg_freeze_check(const tg_spec *spec, tg_slice then, tg_slice now, bool for_rescoring, tg_notes *notes,
                     tg_error *err) {
    /* From the last, since another seed also gives the dataset another hash. */
    for (size_t i = TG_COUNT(frozen); i-- > 0;) {
        const char *key = frozen[i].key;
        if (tg_freeze_is_same(then, now, key) || (for_rescoring && frozen[i].weight == DECIDES_VERDICTS)) continue;
        bool is_new_or_gone = !hash_at(then, key).len != !hash_at(now, key).len && strcmp(key, "timeout") != 0 &&
                              strcmp(key, "price") != 0;
        if (frozen[i].weight != WATCHED || is_new_or_gone) return fail_changed(spec, key, frozen[i].weight, err);
        tg_notes_add(notes, "%s has changed since the last run, whose results still count", key);
    }
    return true;
}
