/* For a configuration file that describes an endpoint. */
#pragma once

#include "format/config_keys.h"

/* Reads a mapping of header names to values into a tg_texts, and registers the keys among them. Its row needs
 * takes_parts. */
tg_key_reader tg_key_headers;

/* An endpoint words its errors for bench's flags. This puts a file's keys in their place, and gives the first, or NULL.
 */
const char *tg_respell_flags(char *text, size_t size, const char *url_key);
