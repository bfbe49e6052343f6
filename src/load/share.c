#include "load/share.h"

#include "base/numbers.h"

/* After so many numbers the dealing repeats. */
static int64_t cycle_of(const tg_load *load) {
    return tg_load_slots(load) ? tg_load_slots(load) : tg_max(1, load->shard.count);
}

static int64_t count_below(const tg_load *load, int64_t number) {
    int64_t cycle = cycle_of(load);
    return number / cycle * tg_shard_share(load->shard, cycle) + tg_shard_share(load->shard, number % cycle);
}

bool tg_share_has(const tg_load *load, int64_t number) {
    return !load->shard.count || number % cycle_of(load) % load->shard.count == load->shard.index;
}

int64_t tg_share_nth(const tg_load *load, int64_t earlier) {
    int64_t cycle = cycle_of(load), in_cycle = tg_max(1, tg_shard_share(load->shard, cycle));
    return earlier / in_cycle * cycle + tg_shard_nth(load->shard, earlier % in_cycle);
}

double tg_share_fraction(const tg_load *load) {
    return (double)tg_shard_share(load->shard, cycle_of(load)) / (double)cycle_of(load);
}

/* A count of turns ends wherever the conversations' lengths put it, so the whole plan is gone through. */
static bool deal_conversations(tg_load *load, const tg_dataset *dataset, int64_t first_number, int64_t *samples,
                               tg_error *err) {
    tg_sample sample = {0};
    int64_t whole = load->requests, number = first_number, turns = 0;
    load->requests = 0;
    for (; turns < whole && tg_dataset_read(dataset, number % tg_dataset_count(dataset), &sample, err); number++) {
        int64_t sent = tg_min((int64_t)sample.turn_count, whole - turns);
        if (turns * 2 < whole) load->second_half_from = number + 1;
        if (tg_share_has(load, number)) load->requests += sent;
        turns += sent;
    }
    tg_sample_deinit(&sample);
    *samples = number - first_number;
    return turns == whole;
}

bool tg_share_take(tg_load *load, tg_shard shard, const tg_workload *workload, int64_t first_number, int64_t *samples,
                   tg_error *err) {
    load->shard = shard;
    *samples = load->requests;
    if (!shard.count || load->requests < 0) return true;
    if (tg_workload_has_conversations(workload))
        return deal_conversations(load, workload->dataset, first_number, samples, err);
    load->second_half_from = first_number + (load->requests + 1) / 2;
    load->requests = count_below(load, first_number + load->requests) - count_below(load, first_number);
    return true;
}
