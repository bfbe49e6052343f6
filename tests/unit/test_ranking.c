/* The recommender's pure parts: reading a model's reply, blending, the cache and the choice to skip. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "recommend/blend.h"
#include "recommend/prompt.h"
#include "recommend/result_cache.h"
#include "recommend/timing.h"
#include "support.h"

enum { SHOWN = 20 };

static const char *labels_of(const tg_opinion *opinion) {
    static char labels[TG_MOST_SHOWN + 1];
    for (size_t i = 0; i < opinion->count; i++) labels[i] = tg_label_at(opinion->picks[i].place);
    labels[opinion->count] = '\0';
    return labels;
}

/* From a copy of exactly that size, so that the sanitizer sees a read past its end. The reasons are not kept. */
static tg_opinion read_with(void (*read)(tg_opinion *, tg_slice, size_t), tg_slice text) {
    tg_opinion opinion;
    char *copy = tg_alloc(text.len + !text.len, 1);
    memcpy(copy, text.ptr, text.len);
    read(&opinion, (tg_slice){copy, text.len}, SHOWN);
    free(copy);
    return opinion;
}

TEST(a_ranking_is_found_in_fences_and_talk_and_never_in_prose) {
    static const char *const cases[][2] = {
        {"{\"ranked_items\":[\"B\",\"A\"]}", "BA"},
        {"Here {you} go:\n```json\n{ \"scores\": [3], \"ranked_items\" :\n [\" C \"] }\n```\nAlso [\"D\"].", "C"},
        {"```\n[\"D\", \"E\"]\n```", "DE"},
        {"The form is {\"ranked_items\": [...]}, so: {\"ranked_items\": [\"F\"]}", "F"},
        {"<think>{\"ranked_items\": [\"A\"]}?</think>{\"ranked_items\": [\"G\"]}", "G"},
        {"<think>{\"ranked_items\": [\"A\"]}", ""},
        {"{\"reasons\": [\"\\\"ranked_items\\\": [\\\"A\\\"]\"], \"ranked_items\": [\"H\"]}", "H"},
        {"{\"ranked_items\": [0, -1, 1, \"1\", \"U\", \"u\", \"AB\", \"\", null, [\"A\"], \"T\"]}", "T"},
        {"{\"ranked_items\": [\"b\", \"C)\", \"(D)\", \"[E]\", \"F.\", \"G) title: x\", \"A mug\", \"T-shirt\"]}",
         "BCDEFG"},
        {"{'ranked_items': ['C', 'B'], 'scores': [9, 8]}", "CB"},
        {"{ranked_items: [C, B,]}", "CB"},
        {"{\"ranked_items\": [A list of labels]}", ""},
        {"{\"ranked_items\": [{\"label\": \"C\", \"score\": 9}, {\"id\": \"B\"}, {\"id\": 1}]}", "CB"},
        {"Here it is: ```json [\"D\", \"E\"]```", "DE"},
        {"I would pick [\"A\"], then B, then 3.", ""},
        {"{\"ranked_items\": \"A\"}", ""},
        {"", ""},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_opinion opinion = read_with(tg_opinion_from_text, tg_slice_of(cases[i][0]));
        assert_string_equal(labels_of(&opinion), cases[i][1]);
        assert_false(opinion.count && opinion.cut_short);
    }
}

TEST(a_reply_cut_at_any_byte_gives_its_finished_part_and_says_so) {
    const char *whole =
        "{\"ranked_items\": [\"C\", \"A\", \"T\"], \"scores\": [10, 10, 10], \"reasons\": [\"a\", \"b\", \"c\"]}";
    size_t first_at = (size_t)(strchr(whole, 'C') - whole), list_end = (size_t)(strchr(whole, ']') - whole);
    for (size_t cut = 0; cut <= strlen(whole); cut++) {
        tg_opinion opinion = read_with(tg_opinion_from_text, (tg_slice){whole, cut});
        size_t finished = 0;
        while (finished < 3 && cut >= first_at + strlen("\"C\", ") * finished + 2) finished++;
        assert_slice((tg_slice_first(TG_LIT("CAT"), finished)), labels_of(&opinion));
        assert_int_equal(opinion.list_ended, cut > list_end);
        assert_int_equal(opinion.invented, 0);
        if (finished) assert_int_equal(opinion.cut_short, cut < strlen(whole));
        for (size_t i = 0; i < finished; i++) assert_true(opinion.picks[i].score == 0 || opinion.picks[i].score == 10);
    }
}

static void fill_found(tg_retrieved *found, size_t count) {
    for (size_t i = 0; i < count; i++) found[i] = (tg_retrieved){.item = (uint32_t)i, .score = 1 / (1 + (float)i)};
}

static void check_blend(const tg_opinion *opinion, double weight) {
    enum { COUNT = SHOWN + 5 };
    tg_retrieved found[COUNT];
    tg_ranked ranked[COUNT];
    uint32_t seen = 0;
    fill_found(found, COUNT);
    tg_blend(found, COUNT, opinion, weight, 10, ranked);
    for (size_t i = 0; i < COUNT; i++) {
        uint32_t item = ranked[i].found->item;
        seen |= 1U << item;
        assert_in_range(ranked[i].score, 1, i ? ranked[i - 1].score : 10);
        if (weight == 0 || i >= SHOWN) assert_int_equal(item, i);
        if (weight == 1 && i < opinion->count) assert_int_equal(item, opinion->picks[i].place);
    }
    assert_int_equal(seen, (1U << COUNT) - 1);
}

TEST(whatever_a_model_sends_the_list_holds_each_item_once) {
    static const struct {
        void (*read)(tg_opinion *, tg_slice, size_t);
        const char *text;
    } seeds[] = {
        {tg_opinion_from_text,
         "{\"ranked_items\":[\"C\",\"A\",\"T\",\"B\"],\"scores\":[10,7,3,1],\"reasons\":[\"a\"]}"},
        {tg_opinion_from_logprobs, "{\"choices\":[{\"logprobs\":{\"content\":[{\"top_logprobs\":[{\"token\":\"B\","
                                   "\"logprob\":-1},{\"token\":\"C\",\"logprob\":-900}]}]}}]}"},
        {tg_opinion_from_rerank,
         "[{\"index\":3,\"score\":1e308},{\"index\":19,\"score\":-1e308},{\"index\":1,\"score\":0}]"},
    };
    static const char alphabet[] = "\"[]{},:\\ABTU019-e. `<\xFF";
    tg_random random = tg_random_for(7, 0);
    size_t with_picks = 0;
    for (size_t round = 0; round < 9000; round++) {
        char text[256];
        size_t length = strlen(seeds[round % 3].text);
        memcpy(text, seeds[round % 3].text, length);
        for (uint64_t edits = tg_random_below(&random, 4); edits; edits--)
            text[tg_random_below(&random, length)] = alphabet[tg_random_below(&random, sizeof alphabet)];
        if (round % 5 == 0) length = tg_random_below(&random, length);
        tg_opinion opinion = read_with(seeds[round % 3].read, (tg_slice){text, length});
        with_picks += opinion.count > 0;
        check_blend(&opinion, (double)tg_random_below(&random, 5) / 4);
    }
    assert_in_range(with_picks, 2000, 8000);
}

TEST(an_even_blend_lifts_the_models_pick_and_keeps_retrievals_best) {
    tg_retrieved found[SHOWN];
    tg_ranked ranked[SHOWN];
    fill_found(found, SHOWN);
    tg_opinion opinion = read_with(tg_opinion_from_text, TG_LIT("[\"T\", \"S\", \"R\", \"Q\", \"P\", \"O\"]"));
    for (; opinion.count; opinion.count--) {
        tg_blend(found, SHOWN, &opinion, 0.5, opinion.count + 1, ranked);
        assert_int_equal(ranked[0].found->item, 0);
        assert_int_equal(ranked[1].found->item, 19);
    }
    opinion.count = 1;
    tg_blend(found, SHOWN, &opinion, 0.5, 1, ranked);
    assert_int_equal(ranked[0].found->item, 19);
    opinion = read_with(tg_opinion_from_logprobs, TG_LIT("{\"choices\":[{\"logprobs\":{\"content\":[{\"top_logprobs\":"
                                                         "[{\"token\":\"I\",\"logprob\":-6}]}]}}]}"));
    tg_blend(found, SHOWN, &opinion, 0.5, 1, ranked);
    assert_int_equal(opinion.count, 1);
    assert_int_equal(ranked[0].found->item, 0);
}

TEST(a_small_letter_is_a_label_of_its_own_only_past_26) {
    assert_int_equal(tg_label_place(TG_LIT(" b"), 26), 1);
    assert_int_equal(tg_label_place(TG_LIT(" b"), 28), 27);
    assert_int_equal(tg_label_place(TG_LIT("\u2581B"), 28), 1);
    assert_int_equal(tg_label_place(TG_LIT("\\u0120B"), 28), 1);
}

static int count_calls(tg_concessions *known, const char *message, int64_t status, int64_t now_ns) {
    tg_recommend_settings settings = {.mode = TG_MODE_JSON, .format = TG_FORMAT_AUTO, .stream = true};
    int calls = 0;
    for (unsigned conceded = known->conceded, next = 1; next; conceded |= next, calls++)
        next = tg_concessions_next(known, &settings, conceded, status, tg_slice_of(message), now_ns);
    return calls;
}

TEST(a_server_that_refuses_everything_is_rarely_asked_again_and_teaches_nothing) {
    tg_concessions known = {0};
    assert_int_equal(count_calls(&known, "upstream a answered 500", 500, 0), 1);
    assert_int_equal(count_calls(&known, "no", 400, 0), 5);
    assert_int_equal(count_calls(&known, "no", 400, TG_SECOND), 1);
    assert_int_equal(count_calls(&known, "no", 400, 2 * TG_SECOND), 5);
    tg_concessions_keep(&known, 0);
    assert_int_equal(count_calls(&known, "upstream a answered 400", 400, 9 * TG_SECOND), 1);
    assert_int_equal(count_calls(&known, "flagged: \"temperature probe\"", 400, 9 * TG_SECOND), 2);
    assert_int_equal(known.conceded, 0);
}

TEST(the_cache_is_bounded_and_forgets) {
    tg_result_cache *cache = tg_result_cache_new(8, TG_SECOND);
    unsigned char digest[TG_SESSION_DIGEST_BYTES] = {0};
    tg_buf out = {0};
    assert_false(tg_result_cache_get(cache, digest, 1, &out));
    for (digest[0] = 0; digest[0] < 100; digest[0]++) tg_result_cache_put(cache, digest, TG_LIT("x"), digest[0]);
    for (digest[0] = 0; digest[0] < 100; digest[0]++)
        assert_int_equal(tg_result_cache_get(cache, digest, 100, &out), digest[0] >= 92);
    assert_slice(tg_buf_slice(&out), "xxxxxxxx");
    digest[0] = 99;
    assert_true(tg_result_cache_get(cache, digest, TG_SECOND + 98, &out));
    assert_false(tg_result_cache_get(cache, digest, TG_SECOND + 99, &out));
    tg_buf_deinit(&out);
    tg_result_cache_free(cache);
}

TEST(the_margin_grows_with_the_crowd_and_with_lateness_and_leaves_half_the_time) {
    tg_crowding crowding = {0};
    assert_int_equal(tg_margin_ns(&crowding, 300 * TG_MS, 0, 0), 20 * TG_MS);
    assert_int_equal(tg_margin_ns(&crowding, 300 * TG_MS, 50 * TG_MS, 0), 50 * TG_MS);
    assert_int_equal(tg_margin_ns(&crowding, 20 * TG_MS, 0, 0), 4 * TG_MS);
    crowding.open_requests = 200;
    assert_int_equal(tg_margin_ns(&crowding, 300 * TG_MS, 0, 0), 40 * TG_MS);
    tg_crowding_note_late(&crowding, 32 * TG_MS, TG_SECOND);
    tg_crowding_note_late(&crowding, TG_MS, 2 * TG_SECOND);
    assert_int_equal(tg_margin_ns(&crowding, 300 * TG_MS, 0, 2 * TG_SECOND), 72 * TG_MS);
    assert_int_equal(tg_margin_ns(&crowding, 300 * TG_MS, 0, 5 * TG_SECOND), 48 * TG_MS);
    assert_int_equal(tg_margin_ns(&crowding, 300 * TG_MS, 0, 3600 * TG_SECOND), 40 * TG_MS);
    assert_int_equal(tg_margin_ns(&crowding, 60 * TG_MS, 0, 0), 30 * TG_MS);
}

/* A model that takes `cold_ns` until one call has run to its end, and `warm_ns` from then on. */
typedef struct {
    tg_forecast forecast;
    int64_t now_ns, cold_ns, warm_ns;
    int calls, served;
} traffic;

static void offer(traffic *self, int count, int64_t gap_ns, int64_t time_ns) {
    self->calls = self->served = 0;
    for (int i = 0; i < count; i++) {
        tg_call_plan plan = tg_forecast_plan(&self->forecast, time_ns, self->now_ns += gap_ns);
        if (plan.skips) continue;
        int64_t takes_ns = self->cold_ns ? self->cold_ns : self->warm_ns;
        bool answered = takes_ns <= plan.patience_ns;
        tg_forecast_note(&self->forecast, &plan, answered ? takes_ns : plan.patience_ns, answered);
        self->cold_ns *= !answered;
        self->calls++;
        self->served += takes_ns <= time_ns;
    }
}

TEST(a_model_that_cannot_fit_is_only_probed_and_is_back_within_a_second) {
    traffic model = {.warm_ns = 3600 * TG_SECOND};
    offer(&model, 6000, 10 * TG_MS, 280 * TG_MS);
    assert_in_range(model.calls, 60, 70);
    model.warm_ns = 100 * TG_MS;
    offer(&model, 1000, 10 * TG_MS, 280 * TG_MS);
    assert_in_range(model.served, 900, 1000);
}

TEST(short_deadlines_are_skipped_by_what_long_ones_measured_and_do_not_shut_those_out) {
    traffic model = {.warm_ns = 200 * TG_MS};
    offer(&model, 5, 10 * TG_MS, 280 * TG_MS);
    offer(&model, 10, 10 * TG_MS, 100 * TG_MS);
    assert_int_equal(model.calls, 0);
    offer(&model, 6000, 10 * TG_MS, 100 * TG_MS);
    offer(&model, 10, 10 * TG_MS, 280 * TG_MS);
    assert_int_equal(model.served, 10);
}

TEST(the_few_calls_of_a_burst_that_hang_and_so_end_last_skip_nothing) {
    tg_forecast forecast = {0};
    tg_call_plan plans[200];
    for (int i = 0; i < 200; i++) plans[i] = tg_forecast_plan(&forecast, 280 * TG_MS, i * TG_US);
    for (int i = 0; i < 200; i++)
        if (i % 5) tg_forecast_note(&forecast, &plans[i], 100 * TG_MS, true);
    for (int i = 0; i < 200; i += 5) tg_forecast_note(&forecast, &plans[i], 280 * TG_MS, false);
    tg_call_plan next = tg_forecast_plan(&forecast, 280 * TG_MS, 300 * TG_MS);
    assert_false(next.skips || next.probes);
}

TEST(a_patient_probe_lets_a_cold_server_warm_up) {
    traffic model = {.cold_ns = 3 * TG_SECOND, .warm_ns = 100 * TG_MS};
    offer(&model, 500, 10 * TG_MS, 280 * TG_MS);
    offer(&model, 100, 10 * TG_MS, 280 * TG_MS);
    assert_int_equal(model.served, 100);
}

TEST(on_a_quiet_route_most_requests_still_skip) {
    traffic model = {.warm_ns = 3600 * TG_SECOND};
    offer(&model, 105, 2 * TG_SECOND, 280 * TG_MS);
    assert_int_equal(model.calls, 5 + 25);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ranking_is_found_in_fences_and_talk_and_never_in_prose),
        cmocka_unit_test(a_reply_cut_at_any_byte_gives_its_finished_part_and_says_so),
        cmocka_unit_test(whatever_a_model_sends_the_list_holds_each_item_once),
        cmocka_unit_test(an_even_blend_lifts_the_models_pick_and_keeps_retrievals_best),
        cmocka_unit_test(a_small_letter_is_a_label_of_its_own_only_past_26),
        cmocka_unit_test(a_server_that_refuses_everything_is_rarely_asked_again_and_teaches_nothing),
        cmocka_unit_test(the_cache_is_bounded_and_forgets),
        cmocka_unit_test(the_margin_grows_with_the_crowd_and_with_lateness_and_leaves_half_the_time),
        cmocka_unit_test(a_model_that_cannot_fit_is_only_probed_and_is_back_within_a_second),
        cmocka_unit_test(short_deadlines_are_skipped_by_what_long_ones_measured_and_do_not_shut_those_out),
        cmocka_unit_test(the_few_calls_of_a_burst_that_hang_and_so_end_last_skip_nothing),
        cmocka_unit_test(a_patient_probe_lets_a_cold_server_warm_up),
        cmocka_unit_test(on_a_quiet_route_most_requests_still_skip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
