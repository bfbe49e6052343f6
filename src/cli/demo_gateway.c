#include "cli/demo_gateway.h"

#include <math.h>

#include "format/json_scan.h"
#include "run/folder_read.h"
#include "run/folder_write.h"

bool tg_demo_gateway_start(tg_demo_gateway *demo, const tg_sim *first, tg_sim_config server, const char *folder,
                           tg_error *err) {
    server.seed++;
    *demo = (tg_demo_gateway){.twin = tg_sim_start(&server, err)};
    if (!demo->twin) return false;
    tg_buf_printf(&demo->log_path, "%s/log", folder);
    const char *urls[] = {tg_sim_url(first), tg_sim_url(demo->twin)};
    tg_gateway_flags flags = {.upstreams = {.items = urls, .count = TG_COUNT(urls)},
                              .is_private = true,
                              .hedge = TG_DEMO_HEDGE,
                              .log = tg_buf_str(&demo->log_path)};
    tg_gateway_config *config = tg_gateway_config_load(&flags, err);
    demo->gateway = config ? tg_gateway_start(config, &(tg_gateway_observer){0}, err) : NULL;
    tg_gateway_config_release(config);
    return demo->gateway;
}

static void count_attempts(void *user, const tg_record *record) {
    tg_json json = tg_json_over(tg_buf_slice(&record->attempts));
    for (bool is_array = tg_json_array(&json); is_array && tg_json_item(&json); tg_json_skip(&json)) ++*(int64_t *)user;
}

double tg_demo_gateway_stop(tg_demo_gateway *demo) {
    int64_t attempts = 0;
    tg_record_visit visit = {.on_record = count_attempts, .user = &attempts};
    tg_error unread;
    bool is_known = false;
    if (demo->gateway) {
        tg_gateway_stop(demo->gateway);
        is_known = tg_folder_read_records(demo->log_path.ptr, &visit, &unread) && visit.count;
    }
    if (demo->twin) {
        tg_folder_discard(&(tg_folder){.path = demo->log_path.ptr, .made_directory = true});
        tg_sim_stop(demo->twin);
    }
    tg_buf_deinit(&demo->log_path);
    return is_known ? (double)(attempts - visit.count) / (double)visit.count : NAN;
}
