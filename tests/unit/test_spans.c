/* The parts of tracing and of the monitor that need no server. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/random.h"
#include "format/protobuf.h"
#include "load/monitor_spend.h"
#include "support.h"
#include "telemetry/span_context.h"
#include "telemetry/span_log.h"
#include "telemetry/span_shapes.h"
#include "telemetry/spans.h"

#define TRACE "7d1f00c2a94b4e0f8c3355aa10e6b2d9"
#define IDS "-" TRACE "-31c0ffee5a7b9d02-"

static void begin(tg_record *record, tg_sampler sampler, const char *traceparent, const char *tracestate) {
    tg_trace_begin(&sampler, record, tg_slice_of(traceparent), tg_slice_of(tracestate));
}

TEST(only_a_valid_traceparent_is_continued) {
    static const struct {
        const char *header;
        bool continues, sampled;
    } cases[] = {
        {"00" IDS "01", true, true},
        {"00" IDS "02", true, false},
        {"00" IDS "0b", true, true},
        {"cc" IDS "00-more", true, false},
        {"cc" IDS "00more", false, true},
        {"00" IDS "00-more", false, true},
        {"ff" IDS "00", false, true},
        {"00" IDS "0", false, true},
        {"00" IDS "0A", false, true},
        {"00-" TRACE "-0000000000000000-00", false, true},
        {"00-00000000000000000000000000000000-31c0ffee5a7b9d02-00", false, true},
        {"", false, true},
    };
    tg_record *record = tg_record_new();
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        begin(record, (tg_sampler){0}, cases[i].header, "a=1");
        assert_int_equal(tg_slice_eq(tg_buf_slice(&record->trace_id), TG_LIT(TRACE)), cases[i].continues);
        assert_int_equal(record->span.parent_id, cases[i].continues ? 0x31c0ffee5a7b9d02 : 0);
        assert_slice(tg_buf_slice(&record->trace_state), cases[i].continues ? "a=1" : "");
        assert_int_equal(record->span.sampled, cases[i].sampled);
    }
    tg_record_free(record);
}

TEST(a_long_tracestate_loses_whole_entries_and_a_broken_one_all) {
    tg_record *record = tg_record_new();
    tg_buf entries = {0};
    for (int i = 0; i < 30; i++) tg_buf_printf(&entries, "key%02d=%013d,", i, i);
    begin(record, (tg_sampler){0}, "00" IDS "01", tg_buf_str(&entries));
    assert_int_equal(record->trace_state.len, 25 * 20 - 1);
    begin(record, (tg_sampler){0}, "00" IDS "01", "a=1\r\nb: 2");
    assert_int_equal(record->trace_state.len, 0);
    tg_buf_deinit(&entries);
    tg_record_free(record);
}

TEST(a_sampler_keeps_its_share_by_the_trace_id) {
    tg_record *record = tg_record_new();
    int kept = 0;
    for (int i = 0; i < 10000; i++) {
        begin(record, (tg_sampler){0.9, false}, "", "");
        kept += record->span.sampled;
    }
    assert_in_range(kept, 800, 1200);
    /* The id's last 56 bits are 0.2005 of their range. */
    begin(record, (tg_sampler){0.2, true}, "00" IDS "00", "");
    assert_true(record->span.sampled);
    begin(record, (tg_sampler){0.201, true}, "00" IDS "01", "");
    assert_false(record->span.sampled);
    begin(record, (tg_sampler){1, false}, "00" IDS "01", "");
    assert_true(record->span.sampled);
    tg_record_free(record);
}

typedef struct {
    tg_buf outline;
    uint64_t infer_id;
} seen_spans;

static void note_span(void *user, const tg_otlp_span *span) {
    seen_spans *seen = user;
    tg_buf_printf(&seen->outline, "%.*s %d %d-%d;", TG_SLICE_ARG(span->name), span->kind, (int)span->start_unix_ns,
                  (int)span->end_unix_ns);
    if (tg_slice_eq(span->name, TG_LIT("infer"))) seen->infer_id = span->id;
}

TEST(a_recommenders_steps_follow_each_other_and_its_model_call_is_under_infer) {
    tg_record *job = tg_record_new(), *call = tg_record_new();
    begin(job, (tg_sampler){0}, "00" IDS "01", "a=1");
    job->start_us = 1;
    job->e2e_ns = 100;
    memcpy(job->step_ns, (int64_t[]){10, TG_UNKNOWN, 70, 5}, sizeof job->step_ns);
    seen_spans seen = {0};
    tg_spans_of_request(&(tg_lanes){0}, &(tg_lane){.facts.recommends = true}, job, note_span, &seen);
    assert_string_equal(tg_buf_str(&seen.outline),
                        "POST /v1/recommend 2 1000-1100;retrieve 1 1000-1010;infer 1 1010-1080;validate 1 1080-1085;");
    tg_span_begin_within(call, job, TG_INFER);
    assert_int_equal(call->span.parent_id, seen.infer_id);
    assert_slice(tg_buf_slice(&call->trace_id), TRACE);
    assert_slice(tg_buf_slice(&call->trace_state), "a=1");
    assert_true(call->span.sampled && call->span.nested);
    tg_buf_deinit(&seen.outline);
    tg_record_free(job);
    tg_record_free(call);
}

TEST(protobuf_finds_what_was_written_at_any_size_and_nothing_in_a_cut_message) {
    static const char filler[20000];
    tg_random random = {7};
    for (int round = 0; round < 300; round++) {
        size_t size = tg_random_below(&random, round % 2 ? 200 : sizeof filler);
        uint64_t number = tg_random_next(&random) >> round % 64;
        tg_buf out = {0};
        tg_proto_add_double(&out, 1, 0.5);
        size_t opened = tg_proto_open(&out, 20);
        tg_proto_add_bytes(&out, 2, (tg_slice){filler, size});
        tg_proto_add_varint(&out, 3, number);
        tg_proto_close(&out, opened);
        tg_slice inner = tg_proto_find(tg_buf_slice(&out), 20).bytes;
        assert_int_equal(tg_proto_find(inner, 2).bytes.len, size);
        assert_int_equal(tg_proto_find(inner, 3).varint, number);
        assert_int_equal(tg_proto_find((tg_slice){out.ptr, tg_random_below(&random, out.len)}, 20).bytes.len, 0);
        tg_buf_deinit(&out);
    }
}

static int64_t size_of(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : TG_UNKNOWN;
}

TEST(a_full_span_file_is_set_aside_and_a_deleted_one_is_made_again) {
    char folder[] = "/tmp/tailgate-spans-XXXXXX";
    assert_non_null(mkdtemp(folder));
    const tg_slice line = TG_LIT(TG_OTLP_JSON_START "[]}\n");
    tg_path path = tg_path_in(folder, "spans"), older = tg_path_in(folder, "spans.1");
    tg_span_log log = {path.text, 3 * (int64_t)line.len, -1};
    tg_error err;
    for (int i = 0; i < 8; i++) assert_true(tg_span_log_append(&log, line, &err));
    assert_int_equal(size_of(path.text), 2 * line.len);
    assert_int_equal(size_of(older.text), 3 * line.len);
    unlink(path.text);
    assert_true(tg_span_log_append(&log, line, &err));
    assert_int_equal(size_of(path.text), line.len);
    tg_span_log_close(&log);
    assert_int_equal(unlink(path.text) | unlink(older.text) | rmdir(folder), 0);
}

TEST(the_daily_cost_starts_again_at_midnight_and_a_late_bill_belongs_to_its_own_day) {
    tg_daily_spend spend;
    assert_true(tg_daily_spend_init(&spend, 1, NULL, &(tg_error){0}));
    const tg_reservation monday = {100, 0.6}, tuesday = {101, 0.6};
    assert_true(tg_daily_spend_reserve(&spend, monday));
    assert_false(tg_daily_spend_reserve(&spend, monday));
    tg_daily_spend_settle(&spend, monday, 0.4);
    assert_true(tg_daily_spend_reserve(&spend, monday));
    assert_true(tg_daily_spend_reserve(&spend, tuesday));
    tg_daily_spend_settle(&spend, monday, 0);
    assert_false(tg_daily_spend_reserve(&spend, monday));
    assert_near(tg_daily_spend_on(&spend, 101), 0.6, 1e-12);
    tg_daily_spend_deinit(&spend);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_valid_traceparent_is_continued),
        cmocka_unit_test(a_long_tracestate_loses_whole_entries_and_a_broken_one_all),
        cmocka_unit_test(a_sampler_keeps_its_share_by_the_trace_id),
        cmocka_unit_test(a_recommenders_steps_follow_each_other_and_its_model_call_is_under_infer),
        cmocka_unit_test(protobuf_finds_what_was_written_at_any_size_and_nothing_in_a_cut_message),
        cmocka_unit_test(a_full_span_file_is_set_aside_and_a_deleted_one_is_made_again),
        cmocka_unit_test(the_daily_cost_starts_again_at_midnight_and_a_late_bill_belongs_to_its_own_day),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
