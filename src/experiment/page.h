/* An experiment as a web page that opens offline. */
#pragma once

#include "experiment/result.h"

/* Of a concluded result. */
void tg_result_write_html(const tg_result *result, tg_buf *out);
