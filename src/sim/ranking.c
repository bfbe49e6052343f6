#include "sim/ranking.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "format/json_write.h"

/* The question stands on the last line, and only the message's closing brackets follow it. */
enum { LAST_BYTES = 96 };

static const char labels[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

static void put_ranking(tg_writer *json, int64_t picks, bool with_reasons) {
    tg_put_object(json, NULL);
    tg_put_array(json, "ranked_items");
    for (int64_t i = 0; i < picks; i++) tg_put_slice(json, NULL, (tg_slice){&labels[i], 1});
    tg_put_array_end(json);
    tg_put_array(json, "scores");
    for (int64_t i = 0; i < picks; i++) tg_put_int(json, NULL, tg_max(10 - i, 1));
    tg_put_array_end(json);
    if (with_reasons) {
        tg_put_array(json, "reasons");
        for (int64_t i = 0; i < picks; i++) tg_put_text(json, NULL, "A simulated reason");
        tg_put_array_end(json);
    }
    tg_put_object_end(json);
}

bool tg_sim_answer_ranking(tg_slice messages, tg_buf *out) {
    static const char rank[] = "\\nRank the best ";
    char end[LAST_BYTES + 1], *rest;
    tg_slice_copy(tg_slice_after(messages, messages.len > LAST_BYTES ? messages.len - LAST_BYTES : 0), end, sizeof end);
    const char *question = strstr(end, rank);
    if ((!question && !strstr(end, "\\nWhich is best?\"")) ||
        !tg_slice_has_nocase(messages, TG_LIT("candidates:\\nA) ")))
        return false;
    if (!question) {
        tg_buf_add_char(out, labels[0]);
        return true;
    }
    int64_t picks = tg_min(strtol(question + strlen(rank), &rest, 10), (int64_t)strlen(labels));
    put_ranking(&(tg_writer){.out = out}, picks, *rest == ',');
    return true;
}
