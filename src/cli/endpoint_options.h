/* The flags of every command that calls a model. */
#pragma once

#include "cli/options.h"

/* For a tg_endpoint_settings. */
extern const tg_option tg_endpoint_options[], tg_custom_options[];
/* --url is the first row. */
#define TG_ENDPOINT_OPTIONS_BUT_URL (tg_endpoint_options + 1)
/* For the tg_origin_settings inside it. */
extern const tg_option tg_transport_options[];
