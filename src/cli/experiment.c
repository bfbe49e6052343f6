#include "experiment/experiment.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/path.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/experiment_view.h"
#include "cli/output.h"
#include "experiment/mlflow.h"
#include "experiment/page.h"
#include "experiment/store.h"
#include "net/address.h"
#include "run/folder_read.h"
#include "run/folder_write.h"

typedef struct {
    const char *out;
    bool resume, dry_run, check, json;
    tg_limit_set limits;
} experiment_settings;

#define AT(member) .offset = offsetof(experiment_settings, member)
static const tg_option options[] = {
    {"out", TG_OPT_TEXT, AT(out), .value_name = "FOLDER",
     .help = "The experiment's folder; by default a new one under runs/, or for rescore inside DIR"},
    {"resume", TG_OPT_FLAG, AT(resume), .help = "Go on with the experiment in --out, repeating no finished call"},
    {"dry-run", TG_OPT_FLAG, AT(dry_run),
     .help = "Check everything, show the candidates and the most calls and cost, and call no model"},
    {"check", TG_OPT_FLAG, AT(check), .help = "The same as --dry-run"},
    {"json", TG_OPT_FLAG, AT(json), .help = "Print the result as JSON"},
    {0},
};

static const tg_option_group groups[] = {
    {"Experiment", options, 0}, {"Limits", tg_limit_options, offsetof(experiment_settings, limits)}, {0}};

/* Whoever follows a run. */
typedef struct {
    tg_experiment_view view;
    tg_mlflow *mlflow;
} audience;

static void on_tick(void *user, const tg_result *result, const char *activity) {
    tg_experiment_view_tick(&((audience *)user)->view, result, activity);
}

static void on_step(void *user, const tg_result *result, const char *activity) {
    tg_experiment_view_step(&((audience *)user)->view, result, activity);
    tg_mlflow_log(((audience *)user)->mlflow, result);
}

static void on_note(void *user, const char *text) {
    tg_experiment_view_clear(&((audience *)user)->view);
    tg_output_remark("note", "%s", text);
}

/* The files that follow from the journal. */
static bool store_result(const tg_result *result, const char *folder, tg_error *err) {
    tg_buf text = {0};
    tg_result_write_json(result, &text);
    bool stored = tg_folder_put_file(folder, TG_RESULT_FILE, tg_buf_slice(&text), err);
    text.len = 0;
    tg_result_write_html(result, &text);
    stored = stored && tg_folder_put_file(folder, TG_REPORT_FILE, tg_buf_slice(&text), err);
    tg_buf_deinit(&text);
    return stored;
}

static void show_result(const tg_result *result, bool json) {
    tg_buf text = {0};
    tg_style style = tg_style_of(STDOUT_FILENO);
    if (json)
        tg_result_write_json(result, &text);
    else
        tg_result_write_text(result, &style, style.is_terminal ? tg_terminal_columns(STDOUT_FILENO) : 200, &text);
    tg_output_result(&text);
    for (size_t i = 0; i < result->warnings.count; i++) tg_output_remark("warning", "%s", result->warnings.items[i]);
}

static tg_exit exit_for_result(const tg_result *result) {
    tg_verdict verdict = tg_result_verdict(result);
    return verdict == TG_PASS ? TG_EXIT_OK : verdict == TG_FAIL ? TG_EXIT_GATE_FAILED : TG_EXIT_INCONCLUSIVE;
}

static void warn_of(tg_notes *notes) {
    tg_output_notes("warning", notes);
    tg_notes_deinit(notes);
    *notes = (tg_notes){0};
}

/* Whatever went wrong, what was found is shown. */
static tg_exit conclude(const tg_result *result, const char *folder, bool json, tg_error *err) {
    tg_error not_stored;
    if (!store_result(result, folder, &not_stored) && !err->kind) *err = not_stored;
    if (json || !err->kind || (result->count && result->candidates[0].counted)) show_result(result, json);
    tg_output_remark("experiment folder", "%s", folder);
    return err->kind ? TG_EXIT_RUN_FAILED : exit_for_result(result);
}

static tg_exit run_to_the_end(tg_experiment *experiment, const tg_experiment_order *order, bool json, tg_error *err) {
    audience *following = order->watcher.user;
    tg_notes notes = {0};
    following->mlflow = tg_mlflow_start(order->out, &notes);
    warn_of(&notes);
    tg_experiment_run(experiment, err);
    tg_experiment_view_clear(&following->view);
    const tg_result *result = tg_experiment_result(experiment);
    tg_exit code = result ? conclude(result, order->out, json, err) : tg_exit_for(err);
    tg_mlflow_finish(following->mlflow, result, &notes);
    warn_of(&notes);
    return code;
}

static tg_exit conduct(tg_experiment_order order, const experiment_settings *settings, tg_error *err) {
    audience following = {0};
    order.watcher = (tg_experiment_watcher){on_tick, on_step, on_note, &following};
    tg_raise_file_limit();
    tg_catch_interrupts();
    tg_experiment *experiment = tg_experiment_open(&order, err);
    tg_exit code = experiment ? TG_EXIT_OK : tg_exit_for(err);
    if (experiment && (settings->dry_run || settings->check)) {
        tg_buf text = {0};
        tg_experiment_preview(experiment, settings->json, &text);
        tg_output_result(&text);
    } else if (experiment) {
        code = run_to_the_end(experiment, &order, settings->json, err);
    }
    tg_experiment_close(experiment);
    return tg_interrupted() ? TG_EXIT_INTERRUPTED : code;
}

static tg_exit refuse(const char *remedy, const char *message, tg_error *err) {
    tg_error_set(err, TG_ERR_USAGE, remedy, "%s", message);
    return TG_EXIT_USAGE;
}

static tg_exit run_file(const experiment_settings *settings, const char *file, tg_error *err) {
    tg_experiment_order order = {file, settings->out, .resumes = settings->resume};
    if (file && tg_store_holds_experiment(file) && !settings->out) {
        if (!settings->resume)
            return refuse("add --resume to go on with it, or put show before it", "that is an experiment's folder",
                          err);
        order = (tg_experiment_order){.out = file, .resumes = true};
    }
    if (order.resumes && !order.out) return refuse("name its folder with --out", "--resume needs a folder", err);
    if (!order.file && !order.resumes)
        return refuse("the form is: tailgate experiment FILE.yaml --out DIR", "the experiment's file is missing", err);
    char *new_path = order.out ? NULL : tg_folder_new_path();
    if (new_path) order.out = new_path;
    tg_exit code = conduct(order, settings, err);
    free(new_path);
    return code;
}

static tg_exit rescore(const experiment_settings *settings, const tg_texts *words, tg_error *err) {
    tg_experiment_order order = {words->count > 1 ? words->items[1] : NULL, settings->out, .rescored = words->items[0]};
    tg_buf path = {0};
    for (int number = 1; !order.out; number++, path.len = 0) {
        tg_buf_printf(&path, "%s/rescored-%d", order.rescored, number);
        if (access(tg_buf_str(&path), F_OK) != 0) order.out = path.ptr;
    }
    tg_exit code = conduct(order, settings, err);
    tg_buf_deinit(&path);
    return code;
}

/* A folder that cannot be written can still be shown. A run that has it, or ends meanwhile, writes newer files. */
static tg_exit show(const experiment_settings *settings, const tg_texts *words, tg_error *err) {
    tg_result result;
    const char *folder = words->items[0];
    bool was_idle = !tg_store_is_locked(folder), is_read = tg_result_load(&result, folder, err);
    if (is_read && was_idle && !tg_store_is_locked(folder)) store_result(&result, folder, &(tg_error){0});
    if (is_read) show_result(&result, settings->json);
    tg_exit code = is_read ? exit_for_result(&result) : tg_exit_for(err);
    tg_result_deinit(&result);
    return code;
}

static void confirm(const experiment_settings *settings, const char *folder, const char *name, const char *deed) {
    bool is_running = tg_store_is_locked(folder);
    tg_buf text = {0};
    tg_writer writer = {.out = &text};
    if (settings->json) {
        tg_put_object(&writer, NULL);
        tg_put_text(&writer, "name", name);
        tg_put_bool(&writer, "running", is_running);
        tg_put_object_end(&writer);
    } else {
        tg_text_add_printable(&text, tg_slice_of(name));
        tg_buf_printf(&text, " %s %s.", deed,
                      is_running ? "at the next shard" : "when the experiment goes on with --resume");
    }
    tg_buf_add_char(&text, '\n');
    tg_output_result(&text);
}

static tg_exit stop(const experiment_settings *settings, const tg_texts *words, tg_error *err) {
    if (!tg_order_stop(words->items[0], words->items[1], err)) return tg_exit_for(err);
    confirm(settings, words->items[0], words->items[1], "stops");
    return TG_EXIT_OK;
}

static tg_exit clone_candidate(const experiment_settings *settings, const tg_texts *words, tg_error *err) {
    tg_buf name = {0};
    tg_texts changes = {words->items + 2, .count = words->count - 2};
    bool is_given = tg_order_clone(words->items[0], words->items[1], &changes, &name, err);
    if (is_given) confirm(settings, words->items[0], name.ptr, "joins");
    tg_buf_deinit(&name);
    return is_given ? TG_EXIT_OK : tg_exit_for(err);
}

static const struct {
    const char *name, *form;
    size_t fewest, most;
    tg_exit (*run)(const experiment_settings *settings, const tg_texts *words, tg_error *err);
} verbs[] = {
    {"show", "DIR", 1, 1, show},
    {"stop", "DIR NAME", 2, 2, stop},
    {"clone", "DIR NAME KEY=VALUE...", 3, SIZE_MAX, clone_candidate},
    {"rescore", "DIR [FILE.yaml] [--out NEW]", 1, 2, rescore},
};

static tg_exit run_verb(size_t index, const experiment_settings *settings, const tg_texts *words, tg_error *err) {
    bool has_odd_flag =
        settings->resume || settings->dry_run || settings->check || (settings->out && verbs[index].run != rescore);
    if (words->count >= verbs[index].fewest && words->count <= verbs[index].most && !has_odd_flag)
        return verbs[index].run(settings, words, err);
    tg_error_set(err, TG_ERR_USAGE, NULL, "experiment %s takes other arguments", verbs[index].name);
    tg_error_advise(err, "the form is: tailgate experiment %s %s", verbs[index].name, verbs[index].form);
    return TG_EXIT_USAGE;
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    const experiment_settings *settings = untyped;
    const tg_texts *operands = &arguments->operands;
    tg_limits = settings->limits;
    for (size_t i = 0; operands->count && i < TG_COUNT(verbs); i++)
        if (strcmp(operands->items[0], verbs[i].name) == 0)
            return run_verb(i, settings, &(tg_texts){operands->items + 1, .count = operands->count - 1}, err);
    if (operands->count <= 1) return run_file(settings, operands->count ? operands->items[0] : NULL, err);
    tg_error_set(err, TG_ERR_USAGE, "give one file, or start with show, stop, clone or rescore",
                 "unexpected argument \"%s\"", operands->items[1]);
    return TG_EXIT_USAGE;
}

const tg_command tg_experiment_command = {
    .name = "experiment",
    .summary = "Find the fastest configuration that is still good enough",
    .usage = "FILE.yaml [flags] | show DIR | stop DIR NAME | clone DIR NAME KEY=VALUE... | rescore DIR [FILE.yaml]",
    .examples = "tailgate experiment grid.yaml --dry-run\n"
                "tailgate experiment grid.yaml --out found --resume\n"
                "tailgate experiment clone found small,terse depth=5\n",
    .groups = groups,
    .settings_size = sizeof(experiment_settings),
    .most_operands = SIZE_MAX,
    .takes_yaml_operand = true,
    .run = run,
};
