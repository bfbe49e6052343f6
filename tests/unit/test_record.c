#include <jansson.h>
#include <math.h>

#include "base/alloc.h"
#include "base/random.h"
#include "run/record_json.h"
#include "support.h"

/* Every member that is stored, by kind. The lists are written out here so that a slip in the table of fields shows. */
#define AT(member) offsetof(tg_record, member)
static const size_t numbers[] = {AT(id),
                                 AT(start_us),
                                 AT(round),
                                 AT(status),
                                 AT(lag_ns),
                                 AT(cap_wait_ns),
                                 AT(connect_ns),
                                 AT(dns_ns),
                                 AT(tcp_ns),
                                 AT(tls_ns),
                                 AT(ttft_ns),
                                 AT(ttfa_ns),
                                 AT(e2e_ns),
                                 AT(tpot_ns),
                                 AT(blur_ns),
                                 AT(restart_ns),
                                 AT(shared_stamps),
                                 AT(max_tokens),
                                 AT(chars),
                                 AT(first_chars),
                                 AT(prefix_tokens),
                                 AT(tokens.input),
                                 AT(tokens.output),
                                 AT(tokens.cache_write),
                                 AT(tokens.cached),
                                 AT(tokens.reasoning),
                                 AT(prompt_bytes),
                                 AT(target_input_tokens),
                                 AT(step_ns[TG_RETRIEVE]),
                                 AT(step_ns[TG_ASSEMBLE]),
                                 AT(step_ns[TG_INFER]),
                                 AT(step_ns[TG_VALIDATE])};
static const size_t flags[] = {AT(warmup), AT(streamed),   AT(simulated),    AT(closed_loop),     AT(resent),
                               AT(http2),  AT(cold_start), AT(client_fault), AT(repeated_prompt), AT(cost_estimated)};
static const size_t texts[] = {AT(finish_reason), AT(error_message), AT(model),     AT(trace_id),
                               AT(route),         AT(upstream),      AT(served_why)};
static const size_t objects[] = {AT(labels), AT(server), AT(milestones)};
static const size_t arrays[] = {AT(attempts), AT(prefix_hashes)};

static void *member(tg_record *record, size_t offset) { return (char *)record + offset; }

/* Of any size from 1 to 2^50, which as nanoseconds is 13 days. */
static int64_t any_number(tg_random *random) {
    return 1 + (int64_t)tg_random_below(random, (uint64_t)1 << tg_random_below(random, 51));
}

static void add_any_text(tg_buf *text, tg_random *random) {
    const tg_slice pieces[] = {TG_LIT("a"),    TG_LIT("\""), TG_LIT("\\"), TG_LIT("\n"),  TG_LIT("\0"),
                               TG_LIT("\033"), TG_LIT("é"),  TG_LIT("😀"),  TG_LIT("null")};
    for (uint64_t left = tg_random_below(random, 6); left > 0; left--)
        tg_buf_add(text, pieces[tg_random_below(random, TG_COUNT(pieces))]);
}

static void make_any_record(tg_record *record, tg_random *random) {
    tg_record_reset(record);
    record->outcome = (tg_outcome)tg_random_below(random, TG_OUTCOME_COUNT);
    record->error = (tg_fault)tg_random_below(random, TG_FAULT_COUNT);
    record->phase = (tg_phase)tg_random_below(random, TG_PHASE_COUNT);
    record->token_source = (tg_token_source)tg_random_below(random, TG_TOKEN_SOURCE_COUNT);
    record->served_by = (tg_served_by)tg_random_below(random, TG_SERVED_COUNT);
    if (record->outcome == TG_OK) record->e2e_ns = 0;
    if (tg_random_below(random, 2)) record->cost = (double)tg_random_below(random, 1000000) / 1e8;
    for (size_t i = 0; i < TG_COUNT(numbers); i++)
        if (tg_random_below(random, 4)) *(int64_t *)member(record, numbers[i]) = any_number(random);
    for (size_t i = 0; i < TG_COUNT(flags); i++) *(bool *)member(record, flags[i]) = tg_random_below(random, 2);
    for (size_t i = 0; i < TG_COUNT(texts); i++) add_any_text(member(record, texts[i]), random);
    for (size_t i = 0; i < TG_COUNT(objects); i++)
        tg_buf_printf(member(record, objects[i]), "{\"id\":%d,\"b\":{\"c\":null}}", (int)tg_random_below(random, 99));
    for (size_t i = 0; i < TG_COUNT(arrays); i++)
        if (tg_random_below(random, 2)) tg_buf_printf(member(record, arrays[i]), "[%zu,{\"a\":[]}]", i);
    for (uint64_t left = tg_random_below(random, 5); left > 0; left--)
        tg_record_add_gap(record, any_number(random) - 1);
}

static void assert_same_buffers(tg_record *a, tg_record *b, const size_t *offsets, size_t count) {
    for (size_t i = 0; i < count; i++)
        assert_true(tg_slice_eq(tg_buf_slice(member(a, offsets[i])), tg_buf_slice(member(b, offsets[i]))));
}

static void assert_same(tg_record *a, tg_record *b) {
    assert_true(a->outcome == b->outcome && a->error == b->error && a->phase == b->phase);
    assert_int_equal(a->served_by, b->served_by);
    assert_int_equal(a->token_source, b->token_source);
    assert_true(a->cost == b->cost || (isnan(a->cost) && isnan(b->cost)));
    for (size_t i = 0; i < TG_COUNT(numbers); i++)
        assert_int_equal(*(int64_t *)member(a, numbers[i]), *(int64_t *)member(b, numbers[i]));
    for (size_t i = 0; i < TG_COUNT(flags); i++)
        assert_int_equal(*(bool *)member(a, flags[i]), *(bool *)member(b, flags[i]));
    assert_same_buffers(a, b, texts, TG_COUNT(texts));
    assert_same_buffers(a, b, objects, TG_COUNT(objects));
    assert_same_buffers(a, b, arrays, TG_COUNT(arrays));
    assert_int_equal(a->gap_count, b->gap_count);
    for (size_t i = 0; i < a->gap_count; i++) assert_int_equal(a->gaps_us[i], b->gaps_us[i]);
}

/* With jansson, which has no part in writing or reading records. */
static json_t *parse_line(const tg_buf *line) {
    assert_ptr_equal(memchr(line->ptr, '\n', line->len), line->ptr + line->len - 1);
    json_t *object = json_loadb(line->ptr, line->len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    assert_true(json_is_object(object));
    return object;
}

TEST(any_record_is_one_line_of_json_that_reads_back_the_same) {
    tg_record *written = tg_record_new(), *read = tg_record_new();
    tg_random random = {1};
    tg_buf line = {0};
    for (int round = 0; round < 1500; round++, line.len = 0) {
        tg_error err;
        make_any_record(written, &random);
        tg_record_write(written, &line);
        json_decref(parse_line(&line));
        assert_true(tg_record_read(tg_buf_slice(&line), read, &err));
        assert_same(written, read);
    }
    tg_buf_deinit(&line);
    tg_record_free(written);
    tg_record_free(read);
}

TEST(what_is_not_known_is_null_and_zero_is_zero) {
    static const char *const unknown[] = {
        "id",           "start_us", "error",         "status",        "connect_ms", "ttft_ms",
        "ttfa_ms",      "tpot_ms",  "input_tokens",  "output_tokens", "max_tokens", "cache_write_tokens",
        "token_source", "chars",    "finish_reason", "model",         "trace_id",   "reasoning_tokens"};
    tg_record *record = tg_record_new();
    record->e2e_ns = 1234567;
    record->lag_ns = record->tokens.cached = 0;
    tg_buf_add_str(&record->answer, "private");
    tg_buf line = {0};
    tg_record_write(record, &line);
    json_t *object = parse_line(&line);
    for (size_t i = 0; i < TG_COUNT(unknown); i++) assert_true(json_is_null(json_object_get(object, unknown[i])));
    assert_contains(tg_buf_str(&line), "\"e2e_ms\":1.234567,");
    assert_contains(line.ptr, "\"lag_ms\":0,");
    assert_contains(line.ptr, "\"cached_tokens\":0,");
    assert_null(strstr(line.ptr, "private"));
    json_decref(object);
    tg_buf_deinit(&line);
    tg_record_free(record);
}

TEST(a_line_that_is_cut_short_anywhere_is_refused) {
    tg_record *record = tg_record_new();
    tg_buf line = {0};
    tg_error err;
    make_any_record(record, &(tg_random){2});
    tg_record_write(record, &line);
    for (size_t length = 0; length < line.len - 1; length++)
        assert_false(tg_record_read((tg_slice){line.ptr, length}, record, &err));
    tg_buf_deinit(&line);
    tg_record_free(record);
}

TEST(another_tools_line_may_have_any_order_spacing_and_further_members) {
    tg_record *record = tg_record_new();
    tg_error err;
    tg_slice line = TG_LIT("{ \"ttft_ms\": 5e1, \"new\": [{\"id\": 1}], \"e2e_ms\": 80.0, \"outcome\": \"ok\" }\r\n");
    assert_true(tg_record_read(line, record, &err));
    assert_int_equal(record->ttft_ns, 50000000);
    assert_int_equal(record->id, TG_UNKNOWN);
    assert_true(record->streamed);
    tg_record_free(record);
}

TEST(a_value_that_no_record_can_have_is_named) {
    static const char *const cases[][2] = {
        {"[]", "not a JSON object"},
        {"{\"outcome\":\"error\"} x", "not a JSON object"},
        {"{}", "no \"outcome\""},
        {"{\"outcome\":\"fine\"}", "\"outcome\""},
        {"{\"outcome\":\"ok\"}", "\"e2e_ms\""},
        {"{\"outcome\":\"ok\",\"e2e_ms\":-1}", "\"e2e_ms\""},
        {"{\"outcome\":\"ok\",\"e2e_ms\":1e300}", "\"e2e_ms\""},
        {"{\"outcome\":\"ok\",\"e2e_ms\":\"12\"}", "\"e2e_ms\""},
        {"{\"outcome\":\"error\",\"gaps_us\":[1,null]}", "\"gaps_us\""},
        {"{\"outcome\":\"error\",\"labels\":[]}", "\"labels\""},
        {"{\"outcome\":\"error\",\"warmup\":1}", "\"warmup\""},
    };
    tg_record *record = tg_record_new();
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_error err;
        assert_false(tg_record_read(tg_slice_of(cases[i][0]), record, &err));
        assert_contains(err.message, cases[i][1]);
    }
    tg_record_free(record);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_record_is_one_line_of_json_that_reads_back_the_same),
        cmocka_unit_test(what_is_not_known_is_null_and_zero_is_zero),
        cmocka_unit_test(a_line_that_is_cut_short_anywhere_is_refused),
        cmocka_unit_test(another_tools_line_may_have_any_order_spacing_and_further_members),
        cmocka_unit_test(a_value_that_no_record_can_have_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
