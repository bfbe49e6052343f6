/* The files that every page holds. cmake/embed.cmake defines them, from src/report/page and the system's Chart.js. */
#pragma once

#include "base/page_file.h"

extern const tg_page_file tg_page_style, tg_page_plots;
/* Empty in a build that found none. */
extern const tg_page_file tg_page_chart_library;
