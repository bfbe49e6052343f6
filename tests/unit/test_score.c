#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "experiment/judge.h"
#include "format/json_scan.h"
#include "sample_files.h"
#include "support.h"

typedef struct {
    tg_yaml yaml;
    tg_texts owned;
    tg_scoring scoring;
    tg_error err;
} setup;

static bool load(setup *self, const char *text) {
    static const tg_config_key key = {"score", tg_key_score, 0, .takes_parts = true};
    *self = (setup){0};
    assert_true(tg_yaml_load(&self->yaml, sample_file("score.yaml", text), &self->err));
    tg_config_reader reader = {&self->yaml, &self->owned, NULL, &self->err};
    return tg_key_score(&reader, &key, self->yaml.root, &self->scoring);
}

static void unload(setup *self) {
    tg_scoring_deinit(&self->scoring);
    for (size_t i = 0; i < self->owned.count; i++) free((char *)self->owned.items[i]);
    free((void *)self->owned.items);
    tg_yaml_deinit(&self->yaml);
}

static double score_of(const char *scorers, const char *task, tg_slice reply) {
    setup self;
    double scores[TG_MAX_SCORERS] = {0};
    bool fine = load(&self, scorers) && tg_scoring_check_task(&self.scoring, tg_slice_of(task), &self.err);
    for (size_t i = 0; fine && i < self.scoring.count; i++)
        fine = tg_scorer_score(&self.scoring.items[i], tg_slice_of(task), reply, &scores[i], &self.err);
    if (!fine) fail_msg("%s on %s: %s", scorers, task, self.err.message);
    double score = tg_scoring_combine(&self.scoring, scores);
    unload(&self);
    return score;
}

typedef struct {
    const char *scorers, *task, *reply;
    double score;
} example;

static void check(const example *examples, size_t count) {
    for (const example *each = examples; each < examples + count; each++) {
        double score = score_of(each->scorers, each->task, tg_slice_of(each->reply));
        if (!(fabs(score - each->score) < 1e-9))
            fail_msg("%s on %s gave %g for: %s", each->scorers, each->task, score, each->reply);
    }
}

#define A(value) "{\"a\":" value "}"

TEST(texts_are_compared_as_the_manual_says) {
    static const example examples[] = {
        {"exact: a", A("\"Paris\""), " Paris\n", 1},
        {"exact: a", A("\"Paris\""), "paris", 0},
        {"exact: a", A("\"Paris\""), "", 0},
        {"exact: a", A("4.0"), "4", 1},
        {"exact: a", A("\"007\""), "7", 0},
        {"exact: a", A("9007199254740993"), "9007199254740992", 0},
        {"exact: a", A("[\"UK\",\"Britain\"]"), "Britain", 1},
        {"exact: größe", "{\"gr\\u00f6\\u00dfe\":\"\\u00e9\"}", "é", 1},
        {"exact: /a/1", A("[\"x\",\"y\"]"), "y", 1},
        {"{exact: a, loose: true}", A("\"Émile Zola.\""), "**éMILE\n zola**!", 1},
        {"{exact: a, loose: true}", A("\"5\""), "-5", 0},
        {"{exact: a, loose: true}", A("\"\\fnew\\u000b york\\f\""), "New York", 1},
        {"{exact: a, loose: true}", A("\"a.c\""), "abc", 0},
        {"{exact: a, extract: 'Answer: (.*)'}", A("\"b\""), "Answer: a\nNo, wait.\nAnswer: b\nDone", 1},
        {"{exact: a, extract: 'Answer: (.*)'}", A("\"b\""), "b", 0},
        {"{exact: a, extract: '\\d*'}", A("12"), "3 and 12 more", 1},
        {"contains: a", A("\"refund (full)\""), "Two refund (full)s", 1},
        {"contains: a", A("4"), "It is 4.", 1},
        {"contains: a", A("4"), "$4.00, or 3-4", 1},
        {"contains: a", A("4"), "14, 41, 4.5, 0.4, 4.05, 4,000 or -4", 0},
        {"contains: a", A("4"), "**-4**, x=-4, (-4), [1,-4], \"-4\" or \u22124", 0},
        {"contains: a", A("4"), "model A-4", 1},
        {"contains: a", A("4"), "3%-4%", 1},
        {"contains: a", A("500"), "1,500", 0},
        {"contains: a", A("2"), "1,2,3", 1},
        {"contains: a", A("[\"x\",\"y\"]"), "y", 1},
        {"{contains: a, all: true}", A("[\"x\",\"y\"]"), "y", 0},
        {"regex: '^\\d+$'", "{}", "12\n", 1},
        {"regex: '\\[{{a}}\\]'", A("\"x.1\""), "see [x.1]", 1},
        {"regex: '\\[{{a}}\\]'", A("\"x.1\""), "see [xy1]", 0},
        {"regex: '{{a}}'", A("\"x.1\""), "xy1", 1},
        {"[{contains: a, weight: 3}, {regex: z}]", A("\"x\""), "x", 0.75},
        {"[{contains: a}, {regex: z, required: true}]", A("\"x\""), "x", 0},
    };
    check(examples, TG_COUNT(examples));
}

TEST(json_fields_are_found_inside_fences_and_prose) {
    static const example examples[] = {
        {"json: a", A("{\"x\":1,\"y\":[1,{\"z\":2}]}"),
         "Sure {so}:\n```json\n{\"y\": [1.0, {\"z\": 2}], \"x\": 2}\n```", 0.5},
        {"{json: a, all: true}", A("{\"x\":1,\"y\":2}"), "{\"x\":1}", 0},
        {"json: a", A("\"{\\\"x\\\":1}\""), "{\"x\":1}", 1},
        {"json: a", A("{\"\\u00e9\":1}"), "{\"é\":1}", 1},
        {"json: a", A("{\"x\":null}"), "no JSON", 0},
        {"json: a", A("{\"x\":1}"), "{\"draft\":{\"x\":1},\"x\":", 0},
        {"json: [a, b]", "{\"a\":\"4\",\"b\":\"true\"}", "{\"a\":4.0,\"b\":true}", 1},
        {"json: [a]", A("\"x\""), "{\"a\":\"X\"}", 0},
        {"{json: [a], loose: true}", A("\"x\""), "{\"a\":\"X\"}", 1},
    };
    check(examples, TG_COUNT(examples));
}

TEST(a_ranking_is_read_in_each_form_that_models_write) {
    static const example examples[] = {
        {"mrr: a", A("7"), "{\"scores\":[7],\"ranked_items\":[\"3\",7.0]}", 0.5},
        {"mrr: a", A("\"7\""), "The order: [3, 3, 7]", 0.5},
        {"mrr: a", A("[7]"), "[3] > [7] > [1]", 0.5},
        {"mrr: a", A("\"[\\\"b\\\"]\""), "1. a\n2) c\n- **b**", 1.0 / 3},
        {"mrr@2: a", A("\"b\""), "a, c, b", 0},
        {"recall: a", A("\"b;c;d;e\""), "a, c, b", 0.5},
        {"map: a", A("[\"b\",\"c\",\"z\"]"), "c, a, b", (1 + 2.0 / 3) / 3},
        {"{ndcg: a, k: 1}", A("{\"b\":4,\"c\":1,\"d\":0}"), "c, b", 0.25},
        {"ndcg@10: a", A("\"b\""), "a, c, b", 0.5},
        {"ndcg: a", A("\"b\""), "I cannot rank these.", 0},
    };
    check(examples, TG_COUNT(examples));
}

TEST(any_reply_scores_from_0_to_1) {
    static const char *const scorers[] = {"{exact: b, loose: true}", "{contains: a, extract: '(b|)'}", "json: c",
                                          "ndcg: a", "map@2: c"};
    static const char *const pieces[] = {
        "[", "]", "{", "}", "\"", "\\", ",", ":", "\n", "b", "1", ". ", "é", "\"ranked_items\":", "\"b\""};
    tg_random random = {8};
    tg_buf reply = {0};
    for (size_t round = 0; round < 1000; round++) {
        for (reply.len = 0; tg_random_below(&random, 12);)
            tg_buf_add_str(&reply, pieces[tg_random_below(&random, TG_COUNT(pieces))]);
        double score = score_of(scorers[round % TG_COUNT(scorers)], "{\"a\":[\"b\",1],\"b\":\"b\",\"c\":{\"b\":1}}",
                                tg_buf_slice(&reply));
        bool passes;
        tg_judge_verdict(tg_buf_slice(&reply), &passes);
        assert_true(score >= 0 && score <= 1);
    }
    tg_buf_deinit(&reply);
}

TEST(mistakes_are_refused_before_any_reply) {
    static const char *const cases[][3] = {
        {"exct: a", "{}", "score.yaml:1: score: it names no scorer"},
        {"{exact: a, contains: a}", "{}", "two scorers"},
        {"exact: a\nk: 3", "{}", "score.yaml:2: unknown key \"k\" in the exact scorer"},
        {"regex: '('", "{}", "the pattern is wrong"},
        {"{command: x, range: [5, 1]}", "{}", "lowest and the highest"},
        {"{judge: x, model: m}", "{}", "has no \"labels\""},
        {"{exact: a, weight: 0}", "{}", "any weight"},
        {"exact: a", A("null"), "the task has no \"a\""},
        {"contains: a", A("\" \""), "nothing in \"a\""},
        {"{contains: a, loose: true}", A("\"\\f\""), "nothing in \"a\""},
        {"contains: a", A("[]"), "nothing in \"a\""},
        {"regex: a", A("\"x\""), "could be a pattern or"},
        {"regex: '{{a}}'", A("\"(\""), "the pattern is wrong"},
        {"json: a", A("3"), "not a JSON object"},
        {"mrr: a", A("{\"b\":0}"), "no relevant item"},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        setup self;
        assert_false(load(&self, cases[i][0]) &&
                     tg_scoring_check_task(&self.scoring, tg_slice_of(cases[i][1]), &self.err));
        assert_contains(self.err.message, cases[i][2]);
        unload(&self);
    }
}

TEST(a_pattern_that_takes_too_long_gives_no_score) {
    setup self;
    double score;
    assert_true(load(&self, "regex: '^(a|a?)+$'"));
    assert_false(tg_scorer_score(self.scoring.items, TG_LIT("{}"), TG_LIT("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab"),
                                 &score, &self.err));
    unload(&self);
}

TEST(a_commands_score_is_scaled_from_its_declared_range) {
    setup self;
    double score;
    assert_true(load(&self, "{command: ./grade, range: [1, 5]}"));
    assert_true(tg_command_score(self.scoring.items, TG_LIT("{\"score\":4}"), &score, &self.err) && score == 0.75);
    assert_true(tg_command_score(self.scoring.items, TG_LIT("false"), &score, &self.err) && score == 0);
    assert_false(tg_command_score(self.scoring.items, TG_LIT("0"), &score, &self.err));
    assert_contains(self.err.message, "outside its range of 1 to 5");
    assert_false(tg_command_score(self.scoring.items, TG_LIT("{\"score\":null}"), &score, &self.err));
    unload(&self);
}

TEST(only_a_clear_verdict_counts) {
    static const struct {
        const char *answer;
        int verdict;
    } cases[] = {{"PASS", 1},
                 {"It would not PASS as is.\n**fail**", 0},
                 {"Verdict: Yes.", 1},
                 {"{\"verdict\": \"fail\"}", 0},
                 {"<think>PASS or FAIL?</think>FAIL", 0},
                 {"<think>Is it polite: yes", -1},
                 {"It is right, so PASS.", 1},
                 {"FAIL, since it is wrong", 0},
                 {"It does not pass", -1},
                 {"It does not PASS", -1},
                 {"PASS or FAIL?", -1},
                 {"", -1}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        bool passes;
        if ((tg_judge_verdict(tg_slice_of(cases[i].answer), &passes) ? passes : -1) != cases[i].verdict)
            fail_msg("%s", cases[i].answer);
    }
}

TEST(a_judge_gates_only_with_enough_agreement_beyond_chance) {
    tg_scorer judge = {.judge.least_kappa = 0.6};
    tg_agreement fair = tg_calibration_judge(&(tg_calibration){.counts = {{15, 10}, {5, 20}}}, &judge);
    assert_near(fair.agreement, 0.7, 1e-12);
    assert_near(fair.kappa, 0.4, 1e-12);
    assert_false(fair.may_gate);
    tg_agreement lenient = tg_calibration_judge(&(tg_calibration){.counts = {{0, 5}, {0, 95}}}, &judge);
    assert_true(lenient.agreement == 0.95 && lenient.kappa == 0 && !lenient.may_gate);
    assert_false(tg_calibration_judge(&(tg_calibration){.counts = {{4, 0}, {0, 40}}}, &judge).may_gate);
    tg_calibration good = {.counts = {{8, 2}, {2, 8}}};
    assert_true(tg_calibration_judge(&good, &judge).may_gate);
    tg_calibration_add(&good, true, NULL);
    assert_false(tg_calibration_judge(&good, &judge).may_gate);
}

TEST(labels_read_the_same_however_they_were_saved) {
    static const char *const files[][2] = {
        {"labels.csv", "question,reply,label\nWhy?,\"Caf\u00e9, \"\"no\"\"\",Pass\nHow?,,0\n"},
        {"labels.jsonl", "{\"reply\":\"Caf\u00e9, "
                         "\\\"no\\\"\",\"question\":\"Why?\",\"label\":true}\n{\"question\":\"How?\",\"reply\":\"\","
                         "\"label\":\"fail\"}\n"}};
    for (int form = 0; form < 2 * SAVED_FORMS; form++) {
        tg_scorer judge = {.kind = TG_SCORE_JUDGE, .subject = "It answers {{question}}"};
        judge.judge.labels = sample_saved_as(files[form % 2][0], files[form % 2][1], form / 2);
        tg_labels labels = {0};
        tg_error err;
        if (!tg_labels_load(&labels, &judge, &err)) fail_msg("%s", err.message);
        assert_true(labels.count == 2 && labels.items[0].passes && !labels.items[1].passes);
        tg_buf question = {0};
        tg_judge_question(&judge, tg_buf_slice(&labels.items[0].task), tg_buf_slice(&labels.items[0].reply), &question);
        assert_contains(tg_buf_str(&question), "It answers Why?\n\nReply: \"Caf\u00e9, \\\"no\\\"\"");
        tg_buf_deinit(&question);
        tg_labels_deinit(&labels);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_are_compared_as_the_manual_says),
        cmocka_unit_test(json_fields_are_found_inside_fences_and_prose),
        cmocka_unit_test(a_ranking_is_read_in_each_form_that_models_write),
        cmocka_unit_test(any_reply_scores_from_0_to_1),
        cmocka_unit_test(mistakes_are_refused_before_any_reply),
        cmocka_unit_test(a_pattern_that_takes_too_long_gives_no_score),
        cmocka_unit_test(a_commands_score_is_scaled_from_its_declared_range),
        cmocka_unit_test(only_a_clear_verdict_counts),
        cmocka_unit_test(a_judge_gates_only_with_enough_agreement_beyond_chance),
        cmocka_unit_test(labels_read_the_same_however_they_were_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
