/* The parts of the gateway's configuration, each read in a file of its own. */
#pragma once

#include "format/config_keys.h"
#include "gateway/config.h"

static inline tg_gateway_config *tg_config_of(const tg_config_reader *reader) { return reader->config; }

tg_key_reader tg_key_upstreams, tg_key_routes;
bool tg_upstreams_from_urls(tg_config_reader *reader, tg_texts urls);
bool tg_route_from_flags(tg_config_reader *reader, const tg_gateway_flags *flags);
/* These read the variables that keys_env and read_key_env name, in this order. */
bool tg_callers_load(tg_gateway_config *config, tg_error *err);
bool tg_read_key_load(tg_gateway_config *config, tg_error *err);
