/* An image for a request. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* A web or a data: URL. */
bool tg_is_image_url(tg_slice text);
/* Appends a web or data: URL as it is, and a PNG, JPEG, GIF or WebP file as a data: URL. */
bool tg_image_load(const char *source, tg_buf *url, tg_error *err);
