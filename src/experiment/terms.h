/* What is needed of an experiment's file to judge its journal, and how experiment.json holds that. */
#pragma once

#include "base/texts.h"
#include "format/json_write.h"
#include "run/rule.h"

enum { TG_MOST_LOADS = 16 };

/* Part two's load sweep. */
typedef struct {
    int64_t concurrency[TG_MOST_LOADS]; /* rising */
    size_t count;                       /* 0 where there is no part two */
    int64_t requests, trials;           /* each load gets so many trials of so many requests */
} tg_sweep;

typedef struct {
    char name[96]; /* of the file, without its folder and ending */
    tg_rules rules;
    double confidence;
    int64_t shards, seed, planned_count;
    tg_texts scorers; /* their names; owned */
    bool prefers_cheapest, has_check;
    tg_sweep sweep;
} tg_terms;

void tg_terms_deinit(tg_terms *terms);
void tg_terms_put_members(tg_writer *writer, const tg_terms *terms);
/* Fills zeroed terms from a valid JSON object. The error has no place yet. */
bool tg_terms_read(tg_slice about, size_t task_count, tg_terms *terms, tg_error *err);
