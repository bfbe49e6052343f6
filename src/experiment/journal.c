#include "experiment/journal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/secret.h"
#include "format/json_members.h"
#include "run/record_json.h"

const char *const tg_event_names[] = {"begin", "calibration", "candidate", "sent", "call",  "check",
                                      "score", "stop",        "trial",     "end",  "setup", NULL};
const char *const tg_purpose_names[] = {"void", "task", "load", "judge", "label", NULL};

enum { EXAMPLE_BYTES = 600 };

void tg_journal_begin(tg_result *result) {
    const tg_rules *all = &result->terms.rules;
    result->gates.items = tg_alloc(all->count, sizeof *all->items);
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].stat != TG_STAT_QUALITY) result->gates.items[result->gates.count++] = all->items[i];
    result->ledger = TG_NEW(tg_ledger);
    result->ledger->set_up = TG_UNKNOWN;
    result->cost = NAN;
    result->started_us = TG_UNKNOWN;
}

void tg_cell_clear(tg_cell *cell) {
    if (!cell->so_far) return;
    if (cell->so_far->record) tg_record_free(cell->so_far->record);
    tg_buf_deinit(&cell->so_far->reply);
    tg_buf_deinit(&cell->so_far->expected);
    tg_buf_deinit(&cell->so_far->problem);
    free(cell->so_far);
    cell->so_far = NULL;
}

void tg_record_add_check(tg_record *record, int64_t took_ns, tg_slice objection) {
    record->step_ns[TG_VALIDATE] = took_ns;
    record->e2e_ns += took_ns;
    if (!objection.len) return;
    record->outcome = TG_ERROR;
    record->error = TG_FAULT_INVALID;
    tg_buf_add(&record->error_message, objection);
}

static void add_span(tg_histogram *values_ms, int64_t ns) {
    if (ns >= 0) tg_histogram_add(values_ms, tg_ns_to_ms(ns));
}

static void add_timing(tg_timing *timing, const tg_record *record) {
    tg_tally_add(&timing->tally, record);
    if (record->outcome != TG_OK) return;
    timing->rankings += record->served_by != TG_SERVED_UNKNOWN;
    timing->rankings_by_model += record->served_by == TG_SERVED_LLM;
    bool has_steps = record->step_ns[TG_RETRIEVE] >= 0 || record->step_ns[TG_VALIDATE] >= 0;
    int64_t model_ns = has_steps ? tg_max(0, record->step_ns[TG_INFER]) : record->e2e_ns;
    add_span(&timing->model_ms, model_ns);
    add_span(&timing->application_ms, record->e2e_ns - model_ns);
    add_span(&timing->retrieve_ms, record->step_ns[TG_RETRIEVE]);
    add_span(&timing->check_ms, record->step_ns[TG_VALIDATE]);
}

static char *shortened(const tg_buf *text) {
    char safe[EXAMPLE_BYTES];
    tg_safe_copy(tg_buf_slice(text), safe, sizeof safe);
    return tg_strdup(safe);
}

static void count_task(tg_result *result, tg_candidate *candidate, size_t task, const tg_outcome_so_far *outcome) {
    tg_contest_add(result->ledger->contest, (size_t)(candidate - result->candidates), task, outcome->score);
    tg_category_tally *category = &candidate->categories[result->tasks.items[task].category];
    category->n++;
    category->score_sum += outcome->score;
    for (size_t i = 0; i < TG_MAX_SCORERS; i++) candidate->scorer_sums[i] += fmax(outcome->scores[i], 0);
    candidate->good += outcome->score == 1 && outcome->was_in_time;
    if (outcome->score == 1) return;
    candidate->misses[outcome->miss]++;
    category->missed++;
    if (category->example_count == TG_EXAMPLES_FOR_A_CATEGORY) return;
    category->examples[category->example_count++] = (tg_miss_example){task,
                                                                      outcome->score,
                                                                      outcome->miss,
                                                                      shortened(&outcome->reply),
                                                                      shortened(&outcome->expected),
                                                                      shortened(&outcome->problem)};
}

/* Only an unbroken run of tasks from the first is a fair sample: beyond a gap are the ones that were quick. */
static void set_score(tg_result *result, tg_candidate *candidate, tg_cell *cell, double score) {
    cell->stage = TG_CELL_SCORED;
    cell->so_far->score = score;
    for (; candidate->counted < result->tasks.count; candidate->counted++) {
        tg_cell *next = &candidate->cells[candidate->counted];
        if (next->stage != TG_CELL_SCORED) break;
        count_task(result, candidate, candidate->counted, next->so_far);
        tg_cell_clear(next);
    }
}

/* TG_MISS_WRONG for a reply that goes on to the scorers. */
static tg_miss miss_of(const tg_record *record) {
    if (record->outcome == TG_OK) return tg_record_hit_token_limit(record) ? TG_MISS_CUT_OFF : TG_MISS_WRONG;
    if (record->step_ns[TG_RETRIEVE] >= 0 && record->step_ns[TG_INFER] < 0) return TG_MISS_RETRIEVE;
    if (record->error == TG_FAULT_INVALID && record->step_ns[TG_VALIDATE] >= 0) return TG_MISS_CHECK;
    return record->outcome == TG_TIMEOUT ? TG_MISS_TIMEOUT : TG_MISS_ERROR;
}

static void close_record(tg_result *result, tg_candidate *candidate, tg_cell *cell) {
    tg_outcome_so_far *outcome = cell->so_far;
    tg_record *record = outcome->record;
    add_timing(&candidate->contended, record);
    if (record->cost >= 0) {
        tg_histogram_add(&candidate->task_costs, record->cost);
        tg_batches_add(&candidate->task_costs_over_time, record->id, 1, record->cost);
    }
    outcome->was_in_time = tg_tally_finds_good(&candidate->contended.tally, record);
    outcome->miss = miss_of(record);
    if (record->status >= 300) tg_buf_printf(&outcome->problem, "HTTP %d: ", (int)record->status);
    tg_buf_add(&outcome->problem, tg_buf_slice(&record->error_message));
    tg_record_free(record);
    outcome->record = NULL;
    cell->stage = TG_CELL_CHECKED;
    if (outcome->miss != TG_MISS_WRONG) set_score(result, candidate, cell, 0);
}

static tg_candidate *candidate_of(const tg_result *result, tg_slice line) {
    int64_t index = tg_json_count_at(line, "candidate");
    return index >= 0 && (size_t)index < result->count ? &result->candidates[index] : NULL;
}

/* NULL unless the line names one that is at this stage. */
static tg_cell *cell_of(const tg_result *result, tg_slice line, tg_cell_stage stage) {
    const tg_candidate *candidate = candidate_of(result, line);
    int64_t task = tg_json_count_at(line, "task");
    if (!candidate || task < 0 || (size_t)task >= result->tasks.count) return NULL;
    return candidate->cells[task].stage == stage ? &candidate->cells[task] : NULL;
}

/* Each of these is false for a line that makes no sense here. */

static bool on_begin(tg_result *result, tg_slice line) {
    tg_ledger *ledger = result->ledger;
    ledger->spent += ledger->reserved;
    ledger->lost += ledger->reservations;
    ledger->reserved = 0;
    ledger->reservations = 0;
    if (result->started_us < 0) result->started_us = tg_json_count_at(line, "start_us");
    result->ending = TG_ENDED_NOT;
    result->was_killed = false;
    return true;
}

static bool on_calibration(tg_result *result, tg_slice line) {
    if (result->judge_count == TG_MAX_SCORERS || result->count) return false;
    tg_judge_report *report = &result->judges[result->judge_count++];
    report->name = tg_json_text_at(line, "scorer");
    report->agreement = (tg_agreement){.n = tg_json_count_at(line, "n"),
                                       .agreement = tg_json_number_at(line, "agreement"),
                                       .kappa = tg_json_number_at(line, "kappa"),
                                       .may_gate = tg_json_true_at(line, "may_gate")};
    char *shortfall = tg_json_text_at(line, "shortfall");
    tg_safe_copy(tg_slice_of(shortfall), report->agreement.shortfall, sizeof report->agreement.shortfall);
    free(shortfall);
    return true;
}

static tg_contest *new_contest(const tg_result *result) {
    tg_contest_settings settings = {.task_count = result->tasks.count,
                                    .planned_count = (size_t)result->terms.planned_count,
                                    .confidence = result->terms.confidence,
                                    .rules = &result->terms.rules};
    for (size_t i = 0; i < result->judge_count; i++) settings.is_untrusted |= !result->judges[i].agreement.may_gate;
    return tg_contest_new(&settings);
}

static bool on_candidate(tg_result *result, tg_slice line) {
    int lineage = tg_json_choice_at(line, "from", tg_lineage_names);
    tg_slice config = tg_json_at(line, "config");
    if (lineage < 0 || !tg_slice_starts(config, TG_LIT("{"))) return false;
    if (!result->count) result->ledger->contest = new_contest(result);
    tg_contest_join(result->ledger->contest, lineage != TG_FROM_CLONE);
    result->winner = NULL;
    result->candidates = tg_grow(result->candidates, &result->capacity, result->count + 1, sizeof(tg_candidate));
    tg_candidate *added = &result->candidates[result->count++];
    *added = (tg_candidate){.name = tg_json_text_at(line, "name"),
                            .config = tg_slice_dup(config),
                            .lineage = (tg_lineage)lineage,
                            .categories = tg_alloc(result->tasks.categories.count, sizeof(tg_category_tally)),
                            .cost = NAN,
                            .cells = tg_alloc(result->tasks.count, sizeof(tg_cell))};
    tg_tally_init(&added->contended.tally, &result->gates);
    return true;
}

static bool on_sent(tg_result *result, tg_slice line) {
    tg_candidate *candidate = candidate_of(result, line);
    if (candidate) candidate->calls++;
    result->calls++;
    result->ledger->reservations++;
    result->ledger->reserved += fmax(tg_json_number_at(line, "reserved"), 0);
    return true;
}

/* A line without a reservation stands for no call of this experiment: its retrieval failed, it was rescored,
 * or an earlier line settled it. */
static void settle(tg_result *result, tg_slice line, const tg_record *record) {
    tg_ledger *ledger = result->ledger;
    double reserved = tg_json_number_at(line, "reserved");
    if (isnan(reserved)) return;
    ledger->reserved = --ledger->reservations > 0 ? ledger->reserved - reserved : 0;
    ledger->has_unpriced |= isnan(record->cost);
    if (isnan(record->cost)) return;
    ledger->is_priced = true;
    ledger->has_estimates |= record->cost_estimated;
    ledger->spent += record->cost;
    if (record->cost_estimated && record->outcome != TG_OK) ledger->unseen += fmax(reserved - record->cost, 0);
    ledger->overrun += fmax(record->cost - reserved, 0);
    tg_candidate *candidate = candidate_of(result, line);
    if (candidate) candidate->cost = fmax(candidate->cost, 0) + record->cost;
}

/* Takes the record, if it is true. */
static bool take_reply(tg_result *result, tg_slice line, tg_record *record) {
    tg_cell *cell = cell_of(result, line, TG_CELL_OPEN);
    if (!cell) return false;
    tg_candidate *candidate = candidate_of(result, line);
    candidate->was_served |= record->status / 100 == 2;
    *cell = (tg_cell){TG_CELL_REPLIED, TG_NEW(tg_outcome_so_far)};
    cell->so_far->record = record;
    for (size_t i = 0; i < TG_MAX_SCORERS; i++) cell->so_far->scores[i] = NAN;
    tg_json_add_text(tg_json_at(line, "reply"), &cell->so_far->reply);
    if (!result->terms.has_check || miss_of(record) != TG_MISS_WRONG) close_record(result, candidate, cell);
    return true;
}

static tg_level *level_of(const tg_result *result, tg_slice line) {
    tg_candidate *candidate = candidate_of(result, line);
    int64_t concurrency = tg_json_count_at(line, "concurrency");
    if (!candidate || concurrency < 1) return NULL;
    tg_level *level = tg_level_at(candidate, concurrency);
    if (level) return level;
    candidate->levels =
        tg_grow(candidate->levels, &candidate->level_capacity, candidate->level_count + 1, sizeof *level);
    level = &candidate->levels[candidate->level_count++];
    *level = (tg_level){.concurrency = concurrency};
    tg_tally_init(&level->timing.tally, &result->gates);
    return level;
}

static bool take_load(tg_result *result, tg_slice line, const tg_record *record) {
    tg_level *level = level_of(result, line);
    if (level) add_timing(&level->timing, record);
    return level;
}

static bool take_verdict(tg_result *result, tg_slice line, tg_purpose purpose) {
    int64_t scorer = tg_json_count_at(line, "scorer"), label = tg_json_count_at(line, "label");
    if (scorer < 0 || scorer >= TG_MAX_SCORERS) return false;
    tg_label_verdict verdict = {(size_t)scorer, (size_t)label, tg_json_at(line, "passes").len > 0,
                                tg_json_true_at(line, "passes")};
    if (purpose == TG_FOR_LABEL) {
        tg_ledger *ledger = result->ledger;
        ledger->verdicts =
            tg_grow(ledger->verdicts, &ledger->verdict_capacity, ledger->verdict_count + 1, sizeof verdict);
        ledger->verdicts[ledger->verdict_count++] = verdict;
        return label >= 0;
    }
    tg_cell *cell = cell_of(result, line, TG_CELL_CHECKED);
    if (!cell) return false;
    cell->so_far->scores[scorer] = verdict.passes;
    if (!verdict.is_clear) cell->so_far->miss = TG_MISS_NO_VERDICT;
    return true;
}

static bool on_call(tg_result *result, tg_slice line) {
    int purpose = tg_json_choice_at(line, "for", tg_purpose_names);
    tg_record *record = tg_record_new();
    bool valid = purpose >= 0 && tg_record_read(tg_json_at(line, "record"), record, &(tg_error){0});
    if (valid) settle(result, line, record);
    if (valid && purpose == TG_FOR_TASK) {
        if (take_reply(result, line, record)) return true;
        valid = false;
    }
    if (valid && purpose == TG_FOR_LOAD) valid = take_load(result, line, record);
    if (valid && purpose >= TG_FOR_JUDGE) valid = take_verdict(result, line, (tg_purpose)purpose);
    tg_record_free(record);
    return valid;
}

static bool on_check(tg_result *result, tg_slice line) {
    tg_cell *cell = cell_of(result, line, TG_CELL_REPLIED);
    double took_ms = tg_json_number_at(line, "took_ms");
    if (!cell || !(took_ms >= 0 && took_ms < 1e12)) return false;
    char *objection = tg_json_text_at(line, "objection");
    tg_record_add_check(cell->so_far->record, llround(took_ms * 1e6), tg_slice_of(objection));
    free(objection);
    if (tg_json_at(line, "reply").len) cell->so_far->reply.len = 0;
    tg_json_add_text(tg_json_at(line, "reply"), &cell->so_far->reply);
    close_record(result, candidate_of(result, line), cell);
    return true;
}

static bool on_score(tg_result *result, tg_slice line) {
    tg_cell *cell = cell_of(result, line, TG_CELL_CHECKED);
    double score = tg_json_number_at(line, "score");
    if (!cell || !(score >= 0 && score <= 1)) return false;
    tg_json json = tg_json_over(tg_json_at(line, "scores"));
    bool is_list = tg_json_array(&json);
    for (size_t i = 0; is_list && i < TG_MAX_SCORERS && tg_json_item(&json); i++)
        tg_json_number(&json, &cell->so_far->scores[i]);
    tg_json_add_text(tg_json_at(line, "expected"), &cell->so_far->expected);
    set_score(result, candidate_of(result, line), cell, score);
    return true;
}

static bool on_stop(tg_result *result, tg_slice line) {
    tg_candidate *candidate = candidate_of(result, line);
    if (!candidate) return false;
    candidate->stopped_by_user = tg_json_true_at(line, "by_user");
    candidate->ending.len = 0;
    tg_json_add_text(tg_json_at(line, "why"), &candidate->ending);
    return true;
}

static bool on_trial(tg_result *result, tg_slice line) {
    tg_level *level = level_of(result, line);
    if (level) tg_texts_add(&level->trials, tg_json_text_at(line, "folder"));
    return level;
}

static bool on_end(tg_result *result, tg_slice line) {
    int ending = tg_json_choice_at(line, "ending", tg_ending_names);
    result->ending = ending < 0 ? TG_ENDED_FAILED : (tg_ending)ending;
    return true;
}

static bool on_setup(tg_result *result, tg_slice line) {
    result->ledger->set_up = tg_json_count_at(line, "candidate");
    return result->ledger->set_up < (int64_t)result->count;
}

bool tg_journal_apply(tg_result *result, tg_slice line, tg_error *err) {
    static bool (*const takers[])(tg_result *, tg_slice) = {on_begin, on_calibration, on_candidate, on_sent,
                                                            on_call,  on_check,       on_score,     on_stop,
                                                            on_trial, on_end,         on_setup};
    static const char remedy[] = "restore the file from a copy, or remove this line and all after it";
    if (!tg_json_valid(line) || !tg_json_at(line, "event").len)
        return tg_fail(err, TG_ERR_USAGE, remedy, "this is no line of a journal");
    result->elapsed_ns = tg_max(result->elapsed_ns, tg_json_count_at(line, "elapsed_ms") % INT32_MAX * TG_MS);
    int event = tg_json_choice_at(line, "event", tg_event_names);
    if (event >= 0 && !takers[event](result, line))
        return tg_fail(err, TG_ERR_USAGE, remedy, "this \"%s\" does not fit the lines before it",
                       tg_event_names[event]);
    const tg_ledger *ledger = result->ledger;
    if (ledger->is_priced || ledger->spent + ledger->reserved > 0) result->cost = ledger->spent + ledger->reserved;
    return true;
}
