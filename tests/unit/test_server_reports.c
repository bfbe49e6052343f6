/* What servers say of themselves: Prometheus pages and the Server-Timing header. */
#include "support.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "diagnose/server_view.h"
#include "format/prometheus.h"
#include "llm/server_timing.h"

static const char page[] = "# HELP a_total Not a sample 1\r\n\r\n"
                           "a_total 1e3\r\n"
                           "  b:c {path=\"x} 9\",quote=\"\\\"}\\\\\", }\t2.5 1700000000000\n"
                           "no_value\nbad 1x\nopen{a=\"b\" 3\n<html> 4\n"
                           "d{le=\"+Inf\"} +Inf # {trace_id=\"e\"} 1";

TEST(a_page_gives_its_samples_and_nothing_else) {
    tg_buf seen = {0};
    tg_slice rest = tg_slice_of(page);
    for (tg_prometheus_sample sample; tg_prometheus_next(&rest, &sample);)
        tg_buf_printf(&seen, "%.*s=%g ", TG_SLICE_ARG(sample.name), sample.value);
    assert_string_equal(tg_buf_str(&seen), "a_total=1000 b:c=2.5 d=inf ");
    tg_buf_deinit(&seen);
}

TEST(a_damaged_page_is_never_read_beyond_its_end) {
    tg_random random = {3};
    for (int round = 0; round < 5000; round++) {
        size_t length = 1 + tg_random_below(&random, sizeof page - 1);
        char *text = malloc(length);
        memcpy(text, page, length);
        text[tg_random_below(&random, length)] = (char)tg_random_next(&random);
        tg_slice rest = {text, length};
        for (tg_prometheus_sample sample; tg_prometheus_next(&rest, &sample);)
            assert_true(sample.name.len && sample.name.ptr + sample.name.len < text + length);
        free(text);
    }
}

TEST(counts_add_up_over_label_sets_and_shares_do_not) {
    tg_server_reading vllm = tg_server_reading_of(TG_LIT("vllm:num_requests_waiting{engine=\"0\"} 3.0\n"
                                                         "vllm:num_requests_waiting{engine=\"1\"} 4.0\n"
                                                         "vllm:num_requests_waiting_by_reason{reason=\"x\"} 7.0\n"
                                                         "vllm:kv_cache_usage_perc{engine=\"0\"} 0.9\n"
                                                         "vllm:kv_cache_usage_perc{engine=\"1\"} 0.6\n"
                                                         "vllm:num_preemptions_total NaN\n"));
    assert_string_equal(vllm.server, "vllm");
    assert_near(vllm.values[TG_SERVER_WAITING], 7, 0);
    assert_near(vllm.values[TG_SERVER_KV_CACHE], 0.9, 0);
    assert_true(isnan(vllm.values[TG_SERVER_PREEMPTIONS]) && isnan(vllm.values[TG_SERVER_RUNNING]));
}

TEST(each_server_is_known_by_its_names) {
    assert_near(tg_server_reading_of(TG_LIT("sglang:num_queue_reqs{tp_rank=\"0\"} 2")).values[TG_SERVER_WAITING], 2, 0);
    assert_near(tg_server_reading_of(TG_LIT("sglang_token_usage 0.5")).values[TG_SERVER_KV_CACHE], 0.5, 0);
    assert_near(tg_server_reading_of(TG_LIT("llamacpp:requests_deferred 5")).values[TG_SERVER_WAITING], 5, 0);
    assert_near(tg_server_reading_of(TG_LIT("DCGM_FI_DEV_GPU_UTIL{gpu=\"0\"} 85")).values[TG_SERVER_GPU], 0.85, 0);
    assert_null(tg_server_reading_of(TG_LIT("process_open_fds 12")).server);
}

static void check_timing(const char *fields, const char *expected) {
    tg_http_head head = {0};
    tg_buf json = {0};
    tg_buf_add_str(&head.fields, fields);
    tg_server_timing_read(&head, &json);
    assert_slice(tg_buf_slice(&json), expected);
    tg_buf_deinit(&json);
    tg_http_head_deinit(&head);
}

TEST(server_timing_is_kept_by_name) {
    check_timing("content-type:text/plain\n", "");
    check_timing("server-timing:a;dur=0.125, b-c;dur=12,a;dur=1,d;dur=1e3,e;dur=2;desc=x\n",
                 "{\"a\":1.125,\"b-c\":12,\"d\":1000,\"e\":2}");
    check_timing(
        "Server-Timing: db;desc=\"a, b;dur=9 \\\"\";DUR=\"1.5\", miss\nx:y\nserver-timing:db;dur=2,app; dur = 7\n",
        "{\"db\":3.5,\"miss\":null,\"app\":7}");
    check_timing("server-timing:\"<b>\";dur=1,,a;dur=soon,b;desc=\"open\n", "{\"a\":null,\"b\":null}");
}

TEST(a_name_that_comes_again_adds_up_even_when_no_new_one_is_taken) {
    tg_buf fields = {0}, expected = {0};
    tg_buf_add_str(&fields, "server-timing:db;dur=1");
    tg_buf_add_str(&expected, "{\"db\":3");
    for (int i = 1; i < 30; i++) tg_buf_printf(&fields, ",n%d", i);
    for (int i = 1; i < 24; i++) tg_buf_printf(&expected, ",\"n%d\":null", i);
    tg_buf_add_str(&fields, ",db;dur=2\n");
    tg_buf_add_char(&expected, '}');
    check_timing(tg_buf_str(&fields), tg_buf_str(&expected));
    tg_buf_deinit(&fields);
    tg_buf_deinit(&expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_page_gives_its_samples_and_nothing_else),
        cmocka_unit_test(a_damaged_page_is_never_read_beyond_its_end),
        cmocka_unit_test(counts_add_up_over_label_sets_and_shares_do_not),
        cmocka_unit_test(each_server_is_known_by_its_names),
        cmocka_unit_test(server_timing_is_kept_by_name),
        cmocka_unit_test(a_name_that_comes_again_adds_up_even_when_no_new_one_is_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
