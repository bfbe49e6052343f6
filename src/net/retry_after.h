/* The Retry-After header. */
#pragma once

#include "net/http_parser.h"

/* How long the server asks to be left alone; 0 if it does not. */
int64_t tg_http_retry_after_ns(const tg_http_head *head, int64_t wall_ns);
