#include "cli/watch_options.h"

#include <stdio.h>

#include "base/secret.h"
#include "base/units.h"
#include "cli/output.h"
#include "telemetry/pages.h"

#define AT(member) .offset = offsetof(tg_alert_flags, member)

/* A webhook's path is its key. */
static char *conceal_whole(const char *url) {
    (void)url;
    return tg_strdup(TG_REDACTED);
}

const tg_option tg_alert_options[] = {
    {"alert", TG_OPT_LIST, AT(rules), .value_name = "[SEVERITY:]RULE",
     .help = "A rule over the window, as in 'ttft.p95<=800ms' or 'warning:tps.p50>=30'; these replace the usual ones"},
    {"alert-window", TG_OPT_TEXT, AT(window), .value_name = "DURATION",
     .help = "How far back the rules look (default 15m)"},
    {"webhook", TG_OPT_TEXT, AT(webhook), .value_name = "URL", .conceal = conceal_whole,
     .help = "Post each alert here as JSON when it fires and when it resolves"},
    {"webhook-env", TG_OPT_TEXT, AT(webhook_env), .value_name = "VARIABLE", .help = "The variable that holds that URL"},
    {"alertmanager", TG_OPT_TEXT, AT(alertmanager), .value_name = "URL", .conceal = conceal_whole,
     .help = "Send alerts to this Alertmanager"},
    {"alertmanager-env", TG_OPT_TEXT, AT(alertmanager_env), .value_name = "VARIABLE",
     .help = "The variable that holds that URL"},
    {"no-alerts", TG_OPT_FLAG, AT(off), .help = "Raise no alerts"},
    {0},
};

tg_span_settings *tg_load_span_settings(const tg_span_wishes *wishes) {
    tg_notes warnings = {0};
    tg_span_settings *settings = tg_span_settings_load(wishes, &warnings);
    tg_output_notes("warning", &warnings);
    tg_notes_deinit(&warnings);
    return settings;
}

static bool read_key(const char *variable, tg_page_address *pages, tg_error *err) {
    tg_slice key = TG_LIT("");
    if (variable && !tg_page_key_read(variable, &key, err)) return false;
    tg_slice_copy(key, pages->key, sizeof pages->key);
    return key.len < sizeof pages->key ||
           tg_fail(err, TG_ERR_USAGE, "use a shorter one", "the key is longer than %zu bytes", sizeof pages->key - 1);
}

bool tg_page_address_read(const char *listen, const char *key_variable, tg_page_address *pages, tg_error *err) {
    bool has_address = tg_parse_listen_address(listen, &pages->address, err);
    if (has_address && read_key(key_variable, pages, err)) return true;
    tg_error_locate(err, has_address ? "--read-key-env" : "--listen");
    return false;
}

bool tg_open_pages(tg_watch *watch, const tg_page_address *pages, tg_error *err) {
    const char *url =
        tg_watch_listen(watch, pages->address.host, pages->address.port, *pages->key ? pages->key : NULL, err);
    if (url) tg_output_remark("live page", "%s/ (also /metrics and /status)", url);
    return url != NULL;
}

void tg_say_problem(const char *consequence, const tg_error *problem) {
    tg_output_remark("warning", "%s%s%s", consequence, *consequence ? ": " : "", problem->message);
    if (problem->remedy[0]) tg_output_remark("hint", "%s", problem->remedy);
}

void tg_say_trouble(void *user, const char *what, const tg_error *problem) {
    (void)user;
    if (problem)
        tg_say_problem(what, problem);
    else
        tg_output_remark("note", "%s: it works again", what);
}

void tg_say_alert(void *user, const tg_alert *alert) {
    (void)user;
    tg_output_remark(alert->firing ? "warning" : "note", "%s", alert->text);
}

static void say_loss(int64_t count, const char *what) {
    if (count) tg_output_remark("warning", "%s: %s", what, tg_show_count(count).text);
}

void tg_say_losses(const tg_telemetry_counts *counts) {
    say_loss(counts->records_dropped, "records that no metric, span or log got");
    say_loss(counts->log.dropped, "records that the log lacks");
    say_loss(counts->spans.dropped, "spans that were not delivered");
    say_loss(counts->alerts.dropped, "alerts that were not delivered");
}
