/* tg_experiment_preview: what --dry-run shows. */
#include <math.h>

#include "base/units.h"
#include "experiment/recommender.h"
#include "experiment/runner.h"
#include "format/json_members.h"
#include "report/terminal.h"

/* The most, where no candidate is stopped early. The cost is NaN where some model has no price. */
typedef struct {
    int64_t quality_calls, serving_calls, judge_calls;
    double cost;
} outlook;

/* The first hundred tasks stand for all, and every retrieval is taken to be as long as the one that was tried. */
static size_t sample_size(const tg_runner *runner) { return (size_t)tg_min((int64_t)runner->result.tasks.count, 100); }

static double mean_ceiling(const tg_runner *runner, const tg_entry *entry) {
    const tg_callee *callee = &entry->callee;
    if (!callee->price) return NAN;
    if (callee->server->recommender) return tg_recommender_ceiling(callee->server->recommender, callee->price);
    int64_t own_limit = tg_max(tg_json_count_at(tg_buf_slice(&entry->request), "max_tokens"),
                               tg_json_count_at(tg_buf_slice(&entry->request), "max_completion_tokens"));
    double sum = 0;
    for (size_t i = 0; i < sample_size(runner); i++) {
        tg_filled filled;
        tg_entry_fill(&runner->spec, entry, tg_slice_of(runner->result.tasks.items[i].json),
                      tg_buf_slice(&runner->retrieved), &filled, &(tg_error){0});
        sum += tg_request_ceiling(callee->price, &filled.request, own_limit < 0 ? runner->spec.max_tokens : own_limit);
        tg_filled_deinit(&filled);
    }
    return sum / (double)sample_size(runner);
}

static double judge_ceiling(const tg_runner *runner, size_t index) {
    const tg_scorer *judge = &runner->spec.scoring.items[index];
    const tg_price *price = runner->scorers[index].judge.price;
    if (!price) return NAN;
    tg_filled filled;
    tg_judge_fill(judge, tg_slice_of(runner->result.tasks.items[0].json), TG_LIT(""), &filled);
    double most = tg_request_ceiling(price, &filled.request, judge->judge.max_tokens) +
                  tg_price_of(price, (tg_usage){.input = runner->spec.max_tokens});
    tg_filled_deinit(&filled);
    return most;
}

/* Any value of `auto` may be dearer than all of the grid's. */
static double clone_ceiling(tg_runner *runner, const tg_entry *dearest) {
    const tg_grid *grid = &runner->spec.grid;
    double most = mean_ceiling(runner, dearest);
    for (size_t axis = 0; axis < grid->count; axis++)
        for (size_t i = 0; i < grid->axes[axis].count; i++) {
            if (!grid->axes[axis].choices[i].is_auto) continue;
            tg_variant variant = dearest->variant;
            variant.at[axis] = i;
            tg_entry clone;
            double each = tg_entry_init(runner, &clone, &variant, &(tg_error){0}) ? mean_ceiling(runner, &clone) : 0;
            tg_entry_deinit(&clone);
            if (isnan(each) || each > most) most = each;
        }
    return most;
}

static outlook look_ahead(tg_runner *runner) {
    const tg_terms *terms = &runner->spec.terms;
    int64_t tasks = (int64_t)runner->result.tasks.count;
    int64_t sweep = (int64_t)terms->sweep.count * terms->sweep.trials * terms->sweep.requests;
    outlook most = {terms->planned_count * tasks, .serving_calls = terms->planned_count * sweep};
    const tg_entry *dearest = runner->entries;
    double highest = 0;
    for (const tg_entry *entry = runner->entries; entry < runner->entries + runner->entry_count; entry++) {
        double each = mean_ceiling(runner, entry);
        most.cost += each * (double)(tasks + sweep);
        if (each >= highest) dearest = entry;
        highest = fmax(highest, each);
    }
    int64_t clones = terms->planned_count - (int64_t)runner->entry_count;
    most.cost += clone_ceiling(runner, dearest) * (double)(clones * (tasks + sweep));
    for (size_t i = 0; i < runner->spec.scoring.count; i++) {
        if (runner->spec.scoring.items[i].kind != TG_SCORE_JUDGE) continue;
        int64_t calls = most.quality_calls + (int64_t)runner->scorers[i].labels.count;
        most.judge_calls += calls;
        most.cost += (double)calls * judge_ceiling(runner, i);
    }
    return most;
}

static int64_t all_calls(outlook most) { return most.quality_calls + most.serving_calls + most.judge_calls; }

static void write_json(const tg_runner *runner, outlook most, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 2};
    tg_put_object(&writer, NULL);
    tg_put_array(&writer, "candidates");
    for (size_t i = 0; i < runner->entry_count; i++) {
        tg_put_object(&writer, NULL);
        tg_put_slice(&writer, "name", tg_buf_slice(&runner->entries[i].name));
        tg_put_raw(&writer, "config", tg_buf_slice(&runner->entries[i].config));
        tg_put_object_end(&writer);
    }
    tg_put_array_end(&writer);
    tg_put_int(&writer, "tasks", (int64_t)runner->result.tasks.count);
    tg_put_int(&writer, "shards", runner->spec.terms.shards);
    tg_put_int(&writer, "most_calls", all_calls(most));
    tg_put_number(&writer, "most_cost", most.cost);
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}

static void add_sample(const tg_runner *runner, tg_buf *out) {
    tg_filled filled;
    tg_entry_fill(&runner->spec, &runner->entries[0], tg_slice_of(runner->result.tasks.items[0].json),
                  tg_buf_slice(&runner->retrieved), &filled, &(tg_error){0});
    for (size_t i = 0; i < filled.request.message_count; i++) {
        tg_buf_printf(out, "\nThe baseline's first %s:\n",
                      filled.messages[i].role == TG_ROLE_SYSTEM ? "system prompt" : "prompt");
        for (tg_slice rest = filled.messages[i].text, line; rest.len;) {
            tg_slice_cut(&rest, '\n', &line);
            tg_buf_add_str(out, "  ");
            tg_add_folded(line, 2, out);
        }
    }
    tg_filled_deinit(&filled);
}

static void write_text(const tg_runner *runner, outlook most, tg_buf *out) {
    const tg_spec *spec = &runner->spec;
    tg_buf_printf(out, "%s tasks in %d shards, for these candidates:\n",
                  tg_show_count((int64_t)runner->result.tasks.count).text, (int)spec->terms.shards);
    for (size_t i = 0; i < runner->entry_count; i++)
        tg_buf_printf(out, "  %.*s%s\n", TG_SLICE_ARG(tg_buf_slice(&runner->entries[i].name)),
                      i ? "" : " (the baseline)");
    if (tg_auto_most_clones(&spec->grid))
        tg_buf_printf(out, "  and up to %zu from auto\n", tg_auto_most_clones(&spec->grid));
    add_sample(runner, out);
    tg_buf_printf(out, "\nIf none is stopped early: %s calls (%s on quality, %s under load, %s of a judge)",
                  tg_show_count(all_calls(most)).text, tg_show_count(most.quality_calls).text,
                  tg_show_count(most.serving_calls).text, tg_show_count(most.judge_calls).text);
    if (!isnan(most.cost)) {
        tg_buf_add_str(out, ",\nwhich cost up to about ");
        tg_add_cost(most.cost, out);
        tg_buf_add_str(out, " if every reply runs to max_tokens");
    }
    tg_buf_add_str(out, ".\n");
    if (spec->limits.calls && spec->limits.calls < all_calls(most))
        tg_buf_printf(out, "limits.calls ends it at %s.\n", tg_show_count(spec->limits.calls).text);
    if (spec->limits.spend > 0 && spec->limits.spend < most.cost)
        tg_buf_printf(out, "limits.spend ends it at %g.\n", spec->limits.spend);
}

void tg_experiment_preview(tg_experiment *experiment, bool as_json, tg_buf *out) {
    (as_json ? write_json : write_text)(experiment, look_ahead(experiment), out);
}
