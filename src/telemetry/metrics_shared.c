#include "telemetry/metrics_shared.h"

#include "base/alloc.h"

/* A word that is not here counts as the last row of its kind. */
const tg_serving tg_servings[TG_SERVING_KINDS] = {{TG_SERVED_LLM, ""},
                                                  {TG_SERVED_LLM, "cut_short"},
                                                  {TG_SERVED_LLM, "repaired"},
                                                  {TG_SERVED_LLM, "other"},
                                                  {TG_SERVED_CACHE, ""},
                                                  {TG_SERVED_RETRIEVAL, "no_route"},
                                                  {TG_SERVED_RETRIEVAL, "nothing_to_rank"},
                                                  {TG_SERVED_RETRIEVAL, "no_time"},
                                                  {TG_SERVED_RETRIEVAL, "too_slow"},
                                                  {TG_SERVED_RETRIEVAL, "deadline"},
                                                  {TG_SERVED_RETRIEVAL, "model_error"},
                                                  {TG_SERVED_RETRIEVAL, "no_ranking"},
                                                  {TG_SERVED_RETRIEVAL, "other"}};

size_t tg_serving_of(const tg_record *record) {
    size_t found = 0;
    for (size_t i = 0; i < TG_SERVING_KINDS; i++) {
        if (tg_servings[i].by != record->served_by) continue;
        found = i;
        if (tg_slice_eq(tg_buf_slice(&record->served_why), tg_slice_of(tg_servings[i].why))) break;
    }
    return found;
}

static void keep_alert(void *user, const tg_alert *alert) {
    tg_alert_list *list = user;
    list->items = tg_grow(list->items, &list->capacity, list->count + 1, sizeof *alert);
    list->items[list->count++] = *alert;
}

tg_alert_list tg_alert_list_of(const tg_alerts *alerts) {
    tg_alert_list list = {0};
    tg_alerts_each(alerts, keep_alert, &list);
    return list;
}
