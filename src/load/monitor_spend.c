#include "load/monitor_spend.h"

#include <math.h>
#include <unistd.h>

#include "base/path.h"
#include "format/json_scan.h"
#include "format/text_file.h"
#include "run/folder_write.h"

static bool parse(tg_slice text, tg_daily_spend *spend) {
    tg_json day = tg_json_over(tg_json_find(text, TG_LIT("unix_day")));
    tg_json cost = tg_json_over(tg_json_find(text, TG_LIT("cost")));
    return tg_json_valid(text) && tg_json_integer(&day, &spend->day) && tg_json_number(&cost, &spend->committed) &&
           spend->committed >= 0;
}

bool tg_daily_spend_init(tg_daily_spend *spend, double limit, const char *folder, tg_error *err) {
    *spend = (tg_daily_spend){.limit = limit, .folder = folder};
    pthread_mutex_init(&spend->lock, NULL);
    if (!folder) return true;
    tg_path path = tg_path_in(folder, TG_SPEND_FILE);
    if (access(path.text, F_OK) != 0) return true;
    tg_buf text = {0};
    bool valid = tg_text_read_all(path.text, &text, err) &&
                 (parse(tg_buf_slice(&text), spend) ||
                  tg_fail(err, TG_ERR_USAGE, "delete it to count today's cost from 0", "%s is damaged", path.text));
    tg_buf_deinit(&text);
    return valid;
}

void tg_daily_spend_deinit(tg_daily_spend *spend) { pthread_mutex_destroy(&spend->lock); }

bool tg_daily_spend_reserve(tg_daily_spend *spend, tg_reservation wanted) {
    const double rounding = 1 + 1e-9; /* Ten probes at 0.1 fit into 1. */
    pthread_mutex_lock(&spend->lock);
    /* At midnight one thread can still be in the day that another has left. */
    if (wanted.day != spend->day && wanted.day != spend->day - 1) {
        spend->day = wanted.day;
        spend->committed = 0;
    }
    bool fits = isnan(spend->limit) || spend->committed + wanted.most <= spend->limit * rounding;
    if (fits) spend->committed += wanted.most;
    pthread_mutex_unlock(&spend->lock);
    return fits;
}

void tg_daily_spend_settle(tg_daily_spend *spend, tg_reservation reserved, double cost) {
    pthread_mutex_lock(&spend->lock);
    if (reserved.day == spend->day) spend->committed = fmax(spend->committed - reserved.most + cost, 0);
    pthread_mutex_unlock(&spend->lock);
}

double tg_daily_spend_on(tg_daily_spend *spend, int64_t day) {
    pthread_mutex_lock(&spend->lock);
    double cost = day == spend->day ? spend->committed : 0;
    pthread_mutex_unlock(&spend->lock);
    return cost;
}

bool tg_daily_spend_store(tg_daily_spend *spend, tg_error *err) {
    if (!spend->folder) return true;
    char text[96];
    pthread_mutex_lock(&spend->lock);
    snprintf(text, sizeof text, "{\"unix_day\":%lld,\"cost\":%.17g}\n", (long long)spend->day, spend->committed);
    bool stored = tg_folder_put_file(spend->folder, TG_SPEND_FILE, tg_slice_of(text), err);
    pthread_mutex_unlock(&spend->lock);
    if (!stored) tg_error_advise(err, "until that works again, a restart forgets today's cost");
    return stored;
}
