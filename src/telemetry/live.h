/* The page at /, which holds no data and fetches /status. */
#pragma once

#include "base/buf.h"

/* `headers` gets whole lines. */
void tg_live_page_write(tg_buf *headers, tg_buf *body);
