/* Finds each item's neighbours: those that share baskets, users or title words with it. */
#pragma once

#include "recommend/index_file.h"

/* Each is a table of groups, and a group is a row of distinct tg_scored_item, where the score weighs the item in the
 * group. In a very large group only members that stand near each other count as a pair. */
typedef struct {
    tg_index_table baskets, users, words;
} tg_item_groups;

/* Adds a row of tg_neighbour for each item. */
void tg_neighbours_find(const tg_item_groups *groups, size_t item_count, tg_draft *neighbours);
