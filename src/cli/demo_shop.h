/* The demo's shop: a small made-up catalogue, its index, and sessions to send. */
#pragma once

#include "base/error.h"

#define TG_DEMO_INDEX "shop.idx"
#define TG_DEMO_TASKS "tasks.jsonl"

/* Writes those two into the folder, and the files that the index is built from. */
bool tg_demo_shop_write(const char *folder, tg_error *err);
void tg_demo_shop_remove(const char *folder);
