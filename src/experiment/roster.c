/* Who takes part: the runner's entries, and the journal's lines by which candidates join and leave. */
#include "experiment/recommender.h"
#include "experiment/runner.h"

bool tg_add_entry(tg_runner *runner, const tg_variant *variant, tg_error *err) {
    tg_variant settled = *variant;
    if (runner->spec.recommend) tg_recommender_settle(&runner->spec.grid, &settled);
    for (size_t i = 0; i < runner->entry_count; i++)
        if (memcmp(&runner->entries[i].variant, &settled, sizeof settled) == 0) return true;
    tg_entry entry;
    bool valid = tg_entry_init(runner, &entry, &settled, err);
    for (size_t i = 0; valid && i < runner->entry_count; i++)
        valid = !tg_slice_eq(tg_buf_slice(&runner->entries[i].name), tg_buf_slice(&entry.name)) ||
                tg_fail(err, TG_ERR_USAGE, "give the variants different names", "two candidates would be called %s",
                        tg_buf_str(&entry.name));
    if (!valid) {
        tg_entry_deinit(&entry);
        return false;
    }
    runner->entries = tg_grow(runner->entries, &runner->entry_capacity, runner->entry_count + 1, sizeof entry);
    runner->entries[runner->entry_count++] = entry;
    return true;
}

void tg_announce(tg_runner *runner, tg_lineage lineage) {
    while (runner->result.count < runner->entry_count) {
        const tg_entry *entry = &runner->entries[runner->result.count];
        tg_writer *writer = tg_event_begin(runner, TG_EVENT_CANDIDATE, (int64_t)runner->result.count);
        tg_put_slice(writer, "name", tg_buf_slice(&entry->name));
        tg_put_raw(writer, "config", tg_buf_slice(&entry->config));
        tg_put_text(writer, "from", tg_lineage_names[lineage]);
        if (!tg_event_end(runner)) break;
    }
    tg_result_conclude(&runner->result);
}

void tg_stop_candidate(tg_runner *runner, size_t candidate, bool by_user, const char *why) {
    tg_writer *writer = tg_event_begin(runner, TG_EVENT_STOP, (int64_t)candidate);
    tg_put_bool(writer, "by_user", by_user);
    tg_put_text(writer, "why", why);
    tg_event_end(runner);
}

bool tg_adopt_candidates(tg_runner *runner, tg_error *err) {
    tg_config_reader reader = tg_spec_reader(&runner->spec, err);
    for (size_t i = 0; i < runner->result.count; i++) {
        const tg_candidate *candidate = &runner->result.candidates[i];
        tg_variant variant;
        if (i >= runner->entry_count &&
            !(tg_variant_from_config(&reader, &runner->spec.grid, tg_slice_of(candidate->config), &variant) &&
              tg_add_entry(runner, &variant, err)))
            return false;
        if (i >= runner->entry_count ||
            (candidate->lineage == TG_FROM_GRID && strcmp(tg_buf_str(&runner->entries[i].name), candidate->name) != 0))
            return tg_fail(err, TG_ERR_USAGE, "name the file that it was begun with",
                           "the folder's candidate %s is not one of this file's", candidate->name);
        if (runner->entries[i].callee.server) runner->entries[i].callee.server->has_answered |= candidate->was_served;
    }
    return true;
}
