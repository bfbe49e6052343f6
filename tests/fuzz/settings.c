/* Targets for the configurations of bench, serve and experiment, for scorers, and for an experiment's folder. */
#include "fuzz.h"

#include "cli/commands.h"
#include "cli/config_file.h"
#include "experiment/judge.h"
#include "experiment/page.h"
#include "experiment/spec.h"
#include "experiment/store.h"
#include "format/json_scan.h"
#include "gateway/extension.h"
#include "recommend/settings.h"

static bool may_lead_out_of_the_folder(const char *text) { return text[0] == '/' || strstr(text, ".."); }

/* Writes it beside the one file that it may name. False if it might name another. */
static bool put_configuration(tg_slice content, tg_path *path) {
    fuzz_file("file", TG_LIT("{}\n"));
    *path = fuzz_file("settings.yaml", content);
    tg_yaml yaml = {0};
    tg_error err = {0};
    bool is_usable = fuzz_explained(tg_yaml_load(&yaml, path->text, &err), &err);
    for (size_t i = 0; is_usable && i < yaml.count; i++) is_usable = !may_lead_out_of_the_folder(yaml.nodes[i]->text);
    tg_buf json = {0};
    if (is_usable && yaml.root && tg_yaml_to_json(&yaml, yaml.root, &(tg_writer){.out = &json}, &err))
        fuzz_check_json(&json);
    tg_buf_deinit(&json);
    tg_yaml_deinit(&yaml);
    return is_usable;
}

/* The file of bench --config. */
void fuzz_flags(tg_slice input) {
    tg_path path;
    if (!put_configuration(input, &path)) return;
    const tg_command *bench = &tg_bench_command;
    void *settings = tg_alloc(1, bench->settings_size);
    tg_arguments arguments;
    tg_error err = {0};
    CHECK(tg_options_parse(bench->groups, settings, 0, NULL, &arguments, &err));
    fuzz_explained(tg_config_file_apply(path.text, bench->groups, settings, &arguments, &err), &err);
    tg_options_deinit(bench->groups, settings, &arguments);
    free(settings);
}

/* The recommender's own loader would go on to open an index. */
static void *read_recommend(tg_config_reader *reader, const tg_yaml_node *node) {
    tg_recommend_settings *settings = TG_NEW(tg_recommend_settings);
    if (tg_recommend_settings_read(settings, reader, node, NULL)) return settings;
    free(settings);
    return NULL;
}

static int64_t deadline_of(const void *settings) { return ((const tg_recommend_settings *)settings)->deadline_ns; }

void fuzz_serve(tg_slice input) {
    static const tg_extension extension = {"recommend",    "{index: file}", "/recommend",
                                           read_recommend, .unload = free,  .deadline_ns = deadline_of};
    tg_path path;
    if (!put_configuration(input, &path)) return;
    tg_error err = {0};
    tg_gateway_config *config =
        tg_gateway_config_load(&(tg_gateway_flags){.path = path.text, .extension = &extension}, &err);
    if (!fuzz_explained(config, &err)) return;
    for (size_t i = 0; i < config->route_count; i++) {
        const tg_route *route = &config->routes[i];
        CHECK(route->target_count && tg_route_find(config, tg_slice_of(route->name)) == route);
    }
    tg_gateway_config_release(config);
}

/* A resumed run finds each candidate again by the config in its journal. */
static void check_candidates(tg_spec *spec) {
    enum { MOST_CHECKED = 16 };
    tg_error err = {0};
    tg_config_reader reader = tg_spec_reader(spec, &err);
    size_t count = tg_grid_size(&spec->grid);
    for (size_t i = 0; i < count && i < MOST_CHECKED; i++) {
        tg_variant variant = tg_grid_variant(&spec->grid, i), found;
        tg_buf config = {0}, again = {0};
        tg_variant_add_config(&spec->grid, &variant, &config);
        CHECK_ON(tg_buf_slice(&config), tg_json_valid(tg_buf_slice(&config)));
        CHECK_ON(tg_slice_of(err.message), tg_variant_from_config(&reader, &spec->grid, tg_buf_slice(&config), &found));
        tg_variant_add_config(&spec->grid, &found, &again);
        tg_variant_add_name(&spec->grid, &variant, &config);
        tg_variant_add_name(&spec->grid, &found, &again);
        fuzz_check_same(&config, &again);
    }
}

void fuzz_experiment(tg_slice input) {
    tg_path path;
    if (!put_configuration(input, &path)) return;
    tg_spec spec;
    tg_error err = {0};
    if (fuzz_explained(tg_spec_load(&spec, path.text, &err), &err)) {
        tg_texts names = {0};
        tg_spec_add_placeholders(&spec, &names);
        free(names.items);
        tg_buf description = {0};
        tg_scoring_describe(&spec.scoring, &description);
        tg_buf_deinit(&description);
        check_candidates(&spec);
    }
    tg_spec_deinit(&spec);
}

static void check_scorer(const tg_scorer *scorer, tg_slice task, tg_slice reply) {
    tg_buf out = {0};
    tg_error err;
    double score = 0;
    bool is_scored = false, passes;
    if (tg_scorer_is_built_in(scorer)) {
        is_scored = tg_scorer_score(scorer, task, reply, &score, &err);
        tg_scorer_add_expected(scorer, task, &out);
    } else if (scorer->kind == TG_SCORE_COMMAND) {
        is_scored = tg_command_score(scorer, reply, &score, &err);
    } else {
        tg_judge_question(scorer, task, reply, &out);
        tg_judge_verdict(reply, &passes);
    }
    CHECK(!is_scored || (score >= 0 && score <= 1));
    tg_buf_deinit(&out);
}

static void score_tasks(const tg_scoring *scoring, tg_slice dataset, tg_slice reply) {
    tg_tasks tasks = {0};
    tg_texts wanted = {0};
    tg_notes notes = {0};
    tg_error err = {0};
    for (size_t i = 0; i < scoring->count; i++) tg_scorer_add_field_names(&scoring->items[i], &wanted);
    bool is_read = fuzz_explained(tg_tasks_load(&tasks, fuzz_file("tasks", dataset).text, &wanted, &notes, &err), &err);
    for (size_t i = 0; is_read && i < tasks.count; i++) {
        tg_slice task = tg_slice_of(tasks.items[i].json);
        CHECK_ON(task, tg_json_valid(task) && !strpbrk(task.ptr, "\r\n"));
        if (!fuzz_explained(tg_scoring_check_task(scoring, task, &err), &err)) continue;
        for (size_t j = 0; j < scoring->count; j++) check_scorer(&scoring->items[j], task, reply);
    }
    tg_notes_deinit(&notes);
    tg_texts_free_all(&wanted);
    tg_tasks_deinit(&tasks);
}

/* The key `score`, the tasks, and a reply. */
void fuzz_score(tg_slice input) {
    static const tg_config_key keys[] = {{"score", tg_key_score, 0, .example = "{exact: answer}", .takes_parts = true},
                                         {0}};
    tg_path path;
    if (!put_configuration(fuzz_take_part(&input), &path)) return;
    tg_slice dataset = fuzz_take_part(&input);
    tg_yaml yaml = {0};
    tg_texts owned = {0};
    tg_scoring scoring = {0};
    tg_error err = {0};
    tg_config_reader reader = {&yaml, &owned, &scoring, &err};
    if (tg_yaml_load(&yaml, path.text, &err) && yaml.root &&
        fuzz_explained(tg_keys_read(&reader, keys, "the experiment", yaml.root, &scoring), &err))
        score_tasks(&scoring, dataset, input);
    tg_scoring_deinit(&scoring);
    tg_texts_free_all(&owned);
    tg_yaml_deinit(&yaml);
}

void fuzz_labels(tg_slice input) {
    tg_path path = fuzz_file("labels", input);
    tg_scorer judge = {
        .kind = TG_SCORE_JUDGE, .name = "judge", .subject = "Is it {{answer}}?", .judge.labels = path.text};
    tg_labels labels = {0};
    tg_error err = {0};
    bool is_read = fuzz_explained(tg_labels_load(&labels, &judge, &err), &err);
    for (size_t i = 0; is_read && i < labels.count; i++) {
        const tg_label *label = &labels.items[i];
        CHECK_ON(tg_buf_slice(&label->task), tg_json_valid(tg_buf_slice(&label->task)));
        tg_buf question = {0};
        tg_judge_question(&judge, tg_buf_slice(&label->task), tg_buf_slice(&label->reply), &question);
        CHECK_ON(tg_buf_slice(&question), fuzz_is_utf8(tg_buf_slice(&question)));
        tg_buf_deinit(&question);
    }
    tg_labels_deinit(&labels);
}

/* The terms, the tasks, and the journal. */
void fuzz_journal(tg_slice input) {
    fuzz_file(TG_TERMS_FILE, fuzz_take_part(&input));
    fuzz_file(TG_TASKS_FILE, fuzz_take_part(&input));
    fuzz_file(TG_JOURNAL_FILE, input);
    tg_result result;
    tg_error err = {0};
    if (fuzz_explained(tg_result_load(&result, fuzz_folder(), &err), &err)) {
        tg_buf out = {0};
        tg_result_write_json(&result, &out);
        fuzz_check_json(&out);
        tg_result_write_text(&result, &fuzz_style, 80, &out);
        fuzz_check_terminal(&out);
        tg_result_write_html(&result, &out);
        fuzz_check_markup(&out);
    }
    tg_result_deinit(&result);
}
