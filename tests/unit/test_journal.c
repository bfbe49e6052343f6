#include "base/random.h"
#include "experiment/journal.h"
#include "experiment/prompt.h"
#include "format/json_scan.h"
#include "support.h"

enum { TASKS = 23 };

static bool apply(tg_result *result, const char *line) {
    return tg_journal_apply(result, tg_slice_of(line), &(tg_error){0});
}

static void begin(tg_result *result, int64_t shards) {
    *result = (tg_result){.terms = {.confidence = 0.95, .shards = shards, .planned_count = 1}};
    result->tasks = (tg_tasks){tg_alloc(TASKS, sizeof(tg_task)), .count = TASKS};
    tg_texts_add(&result->tasks.categories, tg_strdup(""));
    tg_journal_begin(result);
    assert_true(apply(result, "{\"event\":\"candidate\",\"name\":\"a\",\"config\":{},\"from\":\"grid\"}"));
}

static void add_task_lines(size_t task, tg_texts *lines) {
    tg_buf call = {0}, score = {0};
    tg_buf_printf(&call,
                  "{\"event\":\"call\",\"candidate\":0,\"for\":\"task\",\"task\":%zu,\"reserved\":2,\"reply\":\"r\","
                  "\"record\":{\"outcome\":\"ok\",\"e2e_ms\":1,\"cost\":1}}",
                  task);
    tg_buf_printf(&score, "{\"event\":\"score\",\"candidate\":0,\"task\":%zu,\"score\":%zu,\"scores\":[0]}", task,
                  task % 2);
    tg_texts_add(lines, tg_strdup("{\"event\":\"sent\",\"candidate\":0,\"reserved\":2}"));
    tg_texts_add(lines, tg_buf_str(&call));
    tg_texts_add(lines, tg_buf_str(&score));
}

static void finish_task(tg_result *result, size_t task) {
    tg_texts lines = {0};
    add_task_lines(task, &lines);
    for (size_t i = 0; i < lines.count; i++) assert_true(apply(result, lines.items[i]));
    tg_texts_free_all(&lines);
}

TEST(only_the_tasks_before_the_first_gap_count_in_whatever_order_they_end) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        tg_random random = {seed};
        tg_result result;
        begin(&result, 1 + (int64_t)tg_random_below(&random, TASKS));
        bool is_done[TASKS + 1] = {0};
        for (size_t gap = 0; gap < TASKS;) {
            size_t task = tg_random_below(&random, TASKS);
            if (!is_done[task]) finish_task(&result, task);
            for (is_done[task] = true; is_done[gap];) gap++;
            tg_result_conclude(&result);
            const tg_candidate *only = result.candidates;
            assert_int_equal(only->standing.quality.n, gap);
            assert_int_equal(only->misses[TG_MISS_WRONG], (gap + 1) / 2);
            int64_t shards = tg_shards_done(&result, only);
            assert_true(tg_shard_start(&result, shards) <= gap && gap < tg_shard_start(&result, shards + 1));
        }
        assert_near(result.cost, TASKS, 1e-9);
        tg_result_deinit(&result);
    }
}

TEST(a_call_that_a_crash_lost_keeps_its_greatest_cost) {
    tg_result result;
    begin(&result, 1);
    assert_true(apply(&result, "{\"event\":\"sent\",\"candidate\":0,\"reserved\":5}"));
    assert_true(apply(&result, "{\"event\":\"begin\"}"));
    finish_task(&result, 0);
    assert_int_equal(result.calls, 2);
    assert_near(result.cost, 6, 1e-9);
    tg_result_deinit(&result);
}

TEST(damaged_lines_are_refused_or_give_a_result_that_can_be_written) {
    tg_texts lines = {0};
    for (size_t task = 0; task < 4; task++) add_task_lines(task, &lines);
    tg_random random = {1};
    int refused = 0;
    for (int round = 0; round < 300; round++) {
        tg_result result;
        begin(&result, 2);
        for (size_t i = 0; i < lines.count; i++) {
            char *line =
                tg_strdup(lines.items[tg_random_below(&random, 8) ? i : tg_random_below(&random, lines.count)]);
            if (!tg_random_below(&random, 3))
                line[tg_random_below(&random, strlen(line))] = "9-\"x{"[tg_random_below(&random, 5)];
            refused += !apply(&result, line);
            free(line);
        }
        tg_result_conclude(&result);
        tg_buf text = {0};
        tg_result_write_json(&result, &text);
        assert_true(tg_json_valid(tg_buf_slice(&text)));
        tg_buf_deinit(&text);
        tg_result_deinit(&result);
    }
    assert_true(refused > 300);
    tg_texts_free_all(&lines);
}

TEST(braces_around_what_is_no_name_stay_in_a_prompt) {
    static const char *const cases[][2] = {{"{{a}}{{ b }}", "{{b}}[1]"},
                                           {"{{{a}}}", "{{{b}}}"},
                                           {"{{}}{{a", "{{}}{{a"},
                                           {"{{\"a\":1}}", "{{\"a\":1}}"},
                                           {"{a}}{{a}", "{a}}{{a}"}};
    const tg_slice values[] = {TG_LIT("{\"a\":\"{{b}}\",\"b\":null}"), TG_LIT("{\"a\":0,\"b\":[1]}")};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_buf text = {0};
        assert_true(tg_fill_prompt(cases[i][0], values, 2, &text, &(tg_slice){0}));
        assert_slice(tg_buf_slice(&text), cases[i][1]);
        tg_buf_deinit(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_tasks_before_the_first_gap_count_in_whatever_order_they_end),
        cmocka_unit_test(a_call_that_a_crash_lost_keeps_its_greatest_cost),
        cmocka_unit_test(damaged_lines_are_refused_or_give_a_result_that_can_be_written),
        cmocka_unit_test(braces_around_what_is_no_name_stay_in_a_prompt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
