/* Tells the watch what a setup has to watch. */
#pragma once

#include "gateway/setup.h"
#include "telemetry/watch.h"

/* Release them with free. */
tg_lane_facts *tg_lanes_of(const tg_gateway_config *config, size_t *count);
/* The setup must last until the watch has another subject, or has stopped. */
tg_watch_subject tg_subject_of(tg_setup *setup);
void tg_subject_deinit(tg_watch_subject *subject);
