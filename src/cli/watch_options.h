/* The flags and the messages of the commands that keep a watch. */
#pragma once

#include "cli/options.h"
#include "net/listener.h"
#include "telemetry/watch.h"

/* For a tg_alert_flags. */
extern const tg_option tg_alert_options[];

/* Prints the warnings about the OTEL_* variables. NULL where spans have nowhere to go. */
tg_span_settings *tg_load_span_settings(const tg_span_wishes *wishes);

/* Where the pages are served: --listen and --read-key-env. */
typedef struct {
    tg_listen_address address;
    char key[512]; /* or empty */
} tg_page_address;

bool tg_page_address_read(const char *listen, const char *key_variable, tg_page_address *pages, tg_error *err);
/* Starts to serve them, and says where. */
bool tg_open_pages(tg_watch *watch, const tg_page_address *pages, tg_error *err);

/* Each writes to stderr. The first two take any `user`. */
tg_trouble_cb tg_say_trouble;
tg_alert_cb tg_say_alert;
void tg_say_problem(const char *consequence, const tg_error *problem);
void tg_say_losses(const tg_telemetry_counts *counts);
