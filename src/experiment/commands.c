/* The lines that pass between an experiment and the user's commands. */
#include <stdlib.h>

#include "experiment/runner.h"
#include "format/fields.h"
#include "format/json_members.h"

static void put_variables_by_name(tg_writer *writer, tg_slice variables) {
    static const char *const taken[] = {"task", "variables", "config", "reply"};
    tg_json json = tg_json_over(variables);
    bool is_object = tg_json_object(&json);
    for (tg_slice name; is_object && tg_json_member(&json, &name);) {
        bool is_free = true;
        for (size_t i = 0; i < TG_COUNT(taken); i++) is_free &= !tg_slice_eq(name, tg_slice_of(taken[i]));
        if (is_free) tg_put_key(writer, name);
        tg_slice value = tg_json_skip(&json);
        if (is_free) tg_put_raw(writer, NULL, value);
    }
}

void tg_add_command_line(const tg_entry *entry, tg_slice task, const tg_slice *reply, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    tg_put_raw(&writer, "task", task);
    put_variables_by_name(&writer, tg_buf_slice(&entry->variables));
    tg_put_raw(&writer, "variables", tg_buf_slice(&entry->variables));
    tg_put_raw(&writer, "config", tg_buf_slice(&entry->config));
    if (reply) tg_put_slice(&writer, "reply", *reply);
    tg_put_object_end(&writer);
}

void tg_ask_command(tg_child *command, const tg_entry *entry, tg_slice task, const tg_slice *reply,
                    tg_child_cb *on_answer, void *user) {
    tg_buf line = {0};
    tg_add_command_line(entry, task, reply, &line);
    tg_child_ask(command, tg_buf_slice(&line), on_answer, user);
    tg_buf_deinit(&line);
}

bool tg_read_retrieval(const tg_child_answer *answer, tg_error *err) {
    if (answer->problem) {
        *err = *answer->problem;
        return false;
    }
    if (answer->json.ptr[0] != '{')
        return tg_fail(err, TG_ERR_RUN, "answer as in {\"context\": \"...\"}",
                       "the retrieve command answered %s, which is no object", tg_excerpt_of(answer->json).text);
    char *objection = tg_json_text_at(answer->json, "error");
    bool is_fine = !*objection || tg_fail(err, TG_ERR_RUN, NULL, "the retrieve command said: %s", objection);
    free(objection);
    return is_fine;
}

bool tg_read_check(const tg_child_answer *answer, tg_buf *objection, tg_error *err) {
    if (answer->problem) {
        *err = *answer->problem;
        return false;
    }
    tg_slice verdict = answer->json.ptr[0] == '{' ? tg_json_at(answer->json, "ok") : answer->json;
    tg_slice reason = tg_json_at(answer->json, "reason");
    if (tg_slice_eq(verdict, TG_LIT("false")))
        tg_json_add_text(reason.len > 2 ? reason : TG_LIT("the check failed"), objection);
    return objection->len || tg_slice_eq(verdict, TG_LIT("true")) ||
           tg_fail(err, TG_ERR_RUN, "answer {\"ok\": true}, or {\"ok\": false, \"reason\": \"...\"}",
                   "the check command answered %s, which has no \"ok\"", tg_excerpt_of(answer->json).text);
}
