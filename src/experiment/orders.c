/* `experiment stop` and `experiment clone`. An order is a line in the folder, and may be carried out any number of
 * times, so the runner and whoever gives one need no lock. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/path.h"
#include "base/write.h"
#include "experiment/recommender.h"
#include "experiment/runner.h"
#include "format/json_members.h"

static bool add_clone(tg_runner *runner, tg_slice config, tg_error *err) {
    tg_config_reader reader = tg_spec_reader(&runner->spec, err);
    tg_variant variant;
    size_t count = runner->entry_count;
    if (!tg_variant_from_config(&reader, &runner->spec.grid, config, &variant) ||
        !tg_check_prompts(&runner->spec, &variant, &runner->result.tasks, tg_buf_slice(&runner->retrieved), err) ||
        !tg_add_entry(runner, &variant, err))
        return false;
    if (runner->entry_count == count) return true;
    tg_runner_note(runner, "%s joins", tg_buf_str(&runner->entries[count].name));
    tg_announce(runner, TG_FROM_CLONE);
    return true;
}

typedef struct {
    tg_runner *runner;
    size_t count;
} reading;

static bool carry_out(void *user, tg_slice line, tg_error *err) {
    reading *self = user;
    tg_runner *runner = self->runner;
    if (++self->count <= runner->orders_seen || !tg_json_valid(line)) return true;
    runner->orders_seen = self->count;
    char *name = tg_json_text_at(line, "name");
    const tg_candidate *candidate = tg_candidate_named(&runner->result, name);
    tg_slice order = tg_json_at(line, "order");
    if (tg_slice_eq(order, TG_LIT("\"stop\"")) && candidate && !candidate->stopped_by_user)
        tg_stop_candidate(runner, (size_t)(candidate - runner->result.candidates), true, "You stopped it.");
    if (tg_slice_eq(order, TG_LIT("\"clone\"")) && !add_clone(runner, tg_json_at(line, "config"), err))
        tg_runner_note(runner, "%s cannot join: %s", name, err->message);
    free(name);
    return true;
}

void tg_take_orders(tg_runner *runner) {
    tg_error problem;
    if (!tg_store_read_lines(runner->store.path, TG_ORDERS_FILE, carry_out, &(reading){runner, 0}, &problem))
        tg_runner_note(runner, "%s", problem.message);
    tg_result_conclude(&runner->result);
}

char *tg_folder_file(const char *folder, tg_error *err) {
    tg_buf about = {0};
    char *file = tg_store_read_about(folder, &about, err) ? tg_json_text_at(tg_buf_slice(&about), "file") : NULL;
    tg_buf_deinit(&about);
    if (!file || access(file, R_OK) == 0) return file;
    tg_error_set(err, TG_ERR_USAGE, "name the file where it is now; a run with --resume remembers that",
                 "cannot read the experiment's file %s: %s", file, strerror(errno));
    free(file);
    return NULL;
}

/* The names of the candidates, and of the clones that have been ordered, with their configs. */
typedef struct {
    tg_result result;
    tg_texts names, configs;
} roll;

static bool add_ordered(void *user, tg_slice line, tg_error *err) {
    (void)err;
    roll *self = user;
    if (!tg_json_valid(line) || !tg_json_at(line, "config").len) return true;
    tg_texts_add(&self->names, tg_json_text_at(line, "name"));
    tg_texts_add(&self->configs, tg_json_text_at(line, "config"));
    return true;
}

static bool read_roll(roll *self, const char *folder, tg_error *err) {
    *self = (roll){0};
    if (!tg_result_load(&self->result, folder, err)) return false;
    for (size_t i = 0; i < self->result.count; i++) {
        tg_texts_add(&self->names, tg_strdup(self->result.candidates[i].name));
        tg_texts_add(&self->configs, tg_strdup(self->result.candidates[i].config));
    }
    return tg_store_read_lines(folder, TG_ORDERS_FILE, add_ordered, self, err);
}

static void deinit_roll(roll *self) {
    tg_result_deinit(&self->result);
    tg_texts_free_all(&self->names);
    tg_texts_free_all(&self->configs);
}

/* NULL if there is none of that name. */
static const char *config_of(const roll *self, const char *name, tg_error *err) {
    for (size_t i = 0; i < self->names.count; i++)
        if (strcmp(self->names.items[i], name) == 0) return self->configs.items[i];
    tg_buf all = {0};
    for (size_t i = 0; i < self->result.count; i++) tg_buf_printf(&all, " %s", self->names.items[i]);
    tg_error_set(err, TG_ERR_USAGE, NULL, "there is no candidate named \"%s\"", name);
    tg_error_advise(err, "%s%s", all.len ? "the candidates are" : "wait until the first shard has begun",
                    tg_buf_str(&all));
    tg_buf_deinit(&all);
    return NULL;
}

/* It starts with a line end, in case an earlier writer was killed halfway. */
static bool write_order(const char *folder, const char *order, const char *name, tg_slice config, tg_error *err) {
    tg_buf line = {0};
    tg_writer writer = {.out = &line};
    tg_buf_add_char(&line, '\n');
    tg_put_object(&writer, NULL);
    tg_put_text(&writer, "order", order);
    tg_put_text(&writer, "name", name);
    if (config.len) tg_put_raw(&writer, "config", config);
    tg_put_object_end(&writer);
    tg_buf_add_char(&line, '\n');
    int fd = open(tg_path_in(folder, TG_ORDERS_FILE).text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    bool written = (fd >= 0 && tg_write_all(fd, tg_buf_slice(&line))) ||
                   tg_fail(err, TG_ERR_RUN, NULL, "cannot write %s/" TG_ORDERS_FILE ": %s", folder, strerror(errno));
    if (fd >= 0) close(fd);
    tg_buf_deinit(&line);
    return written;
}

bool tg_order_stop(const char *folder, const char *name, tg_error *err) {
    roll known;
    bool given = read_roll(&known, folder, err) && config_of(&known, name, err) &&
                 write_order(folder, "stop", name, TG_LIT(""), err);
    deinit_roll(&known);
    return given;
}

/* What the runner would refuse, as far as that is known without its keys and commands. */
static bool check_clone(const tg_spec *spec, const tg_variant *variant, const tg_tasks *tasks, tg_error *err) {
    if (spec->recommend) {
        struct tg_trial *recommender = tg_recommender_start(spec, variant, err);
        bool starts = recommender;
        tg_recommender_stop(recommender);
        return starts;
    }
    const tg_choice *model = tg_choice_of(&spec->grid, variant, TG_AXIS_MODEL);
    if (tg_spec_needs_prices(spec) && !tg_spec_price(spec, model->variant, model->place.model))
        return tg_fail(err, TG_ERR_USAGE, "interrupt the run, add the price to the file and go on with --resume",
                       "%s has no price", model->text);
    return spec->retrieve.command || tg_check_prompts(spec, variant, tasks, TG_LIT(""), err);
}

static bool make_clone(tg_spec *spec, const char *config, const tg_texts *changes, tg_variant *variant, tg_error *err) {
    tg_config_reader reader = tg_spec_reader(spec, err);
    bool valid = (!spec->recommend || tg_recommender_baseline(spec, variant, err)) &&
                 tg_variant_from_config(&reader, &spec->grid, tg_slice_of(config), variant);
    for (size_t i = 0; valid && i < changes->count; i++)
        valid = tg_variant_change(&reader, &spec->grid, changes->items[i], variant);
    if (valid && spec->recommend) tg_recommender_settle(&spec->grid, variant);
    return valid;
}

static bool order_clone(const char *folder, const roll *known, const char *parent, const tg_texts *changes,
                        tg_buf *name, tg_error *err) {
    char *file = tg_folder_file(folder, err);
    if (!file) return false;
    tg_spec *spec = TG_NEW(tg_spec);
    tg_variant variant;
    tg_buf config = {0};
    bool valid = tg_spec_load(spec, file, err) && make_clone(spec, parent, changes, &variant, err) &&
                 check_clone(spec, &variant, &known->result.tasks, err);
    if (valid) {
        tg_variant_add_name(&spec->grid, &variant, name);
        tg_variant_add_config(&spec->grid, &variant, &config);
        valid = (!config_of(known, tg_buf_str(name), &(tg_error){0}) ||
                 tg_fail(err, TG_ERR_USAGE, "change another key, or to another value", "%s is a candidate already",
                         name->ptr)) &&
                write_order(folder, "clone", name->ptr, tg_buf_slice(&config), err);
    }
    tg_buf_deinit(&config);
    tg_spec_deinit(spec);
    free(spec);
    free(file);
    return valid;
}

bool tg_order_clone(const char *folder, const char *name, const tg_texts *changes, tg_buf *clone, tg_error *err) {
    roll known;
    const char *parent = read_roll(&known, folder, err) ? config_of(&known, name, err) : NULL;
    bool given = parent && order_clone(folder, &known, parent, changes, clone, err);
    deinit_roll(&known);
    return given;
}
