/* How a reply is measured, in the shapes of Chat Completions. */
#include "replies.h"

#include "base/limits.h"
#include "base/random.h"
#include "base/secret.h"
#include "llm/reply.h"
#include "run/record_json.h"
#include "sample_files.h"

#define DELTA(members)                                                                                                 \
    DATA("{\"choices\":[{\"index\":0,\"delta\":{" members "},\"finish_reason\":null}],\"usage\":null}")
#define TEXT(text) DELTA("\"content\":\"" text "\"")
#define ROLE DELTA("\"role\":\"assistant\",\"content\":\"\"")
#define FINISH(reason) DATA("{\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"" reason "\"}]}")
#define USAGE(members) DATA("{\"choices\":[],\"usage\":{" members "}}")
#define COUNTS(input, output) USAGE("\"prompt_tokens\":" #input ",\"completion_tokens\":" #output)
#define CALL(members) DELTA("\"tool_calls\":[{" members "}]")
#define WHOLE(message, reason) "{\"choices\":[{\"message\":{" message "},\"finish_reason\":\"" reason "\"}]}"

static const scene chat = {.content_type = "text/event-stream"};

TEST(a_stream_gives_each_metric_by_its_definition) {
    tg_record *record = play(chat, ARRIVALS({10, ROLE}, {100, TEXT("One")}, {120, TEXT(" two")}, {150, TEXT(" three")},
                                            {155, FINISH("stop")}, {158, COUNTS(9, 3)}, {160, DONE}, {900, ""}));
    assert_outcome(record, "ok");
    assert_ms(record->ttft_ns, 100);
    assert_ms(record->ttfa_ns, 100);
    assert_ms(record->e2e_ns, 160);
    assert_ms(record->tpot_ns, 30);
    assert_gaps(record, "20 30");
    assert_tokens(record, "usage in=9 out=3");
    assert_int_equal(record->chars, 13);
    assert_int_equal(record->first_chars, 3);
    assert_int_equal(record->max_tokens, ASKED_MAX_TOKENS);
    assert_text(record->answer, "One two three");
    assert_text(record->finish_reason, "stop");
}

TEST(chunks_without_output_keep_the_first_token_clock_running) {
    static const char *const silent[] = {
        ROLE,
        DELTA("\"role\":\"assistant\",\"content\":null"),
        DELTA(""),
        DELTA(
            "\"reasoning\":\"\",\"reasoning_content\":null,\"refusal\":\"\",\"tool_calls\":[],\"function_call\":null"),
        CALL("\"index\":0,\"id\":\"\",\"function\":{\"name\":\"\",\"arguments\":\"\"}"),
        DATA("{\"id\":\"\",\"model\":\"\",\"choices\":[],\"prompt_filter_results\":[{\"prompt_index\":0}]}"),
        DATA("{\"choices\":[{\"index\":0,\"finish_reason\":null,\"content_filter_offsets\":{\"check_offset\":3}}]}"),
        DATA("{\"choices\":null,\"error\":null,\"text\":\"not here\"}"),
        COUNTS(0, 0),
        ": keep-alive\n\n",
        "data:\n\n",
        EVENT("ping", "hello"),
    };
    for (size_t i = 0; i < TG_COUNT(silent); i++) {
        tg_record *record =
            play(chat, ARRIVALS({5, silent[i]}, {80, TEXT("a")}, {85, silent[i]},
                                {90, TEXT("b") FINISH("stop") COUNTS(4, 2)}, {95, silent[i]}, {100, DONE}));
        assert_outcome(record, "ok");
        assert_ms(record->ttft_ns, 80);
        assert_gaps(record, "10");
        assert_tokens(record, "usage in=4 out=2");
        assert_text(record->finish_reason, "stop");
    }
}

TEST(output_that_is_no_answer_starts_the_first_token_clock_only) {
    static const char *const outputs[] = {
        DELTA("\"reasoning\":\"hm\""),
        DELTA("\"reasoning_content\":\"hm\""),
        DELTA("\"reasoning\":\"hm\",\"reasoning_content\":\"hm\""),
        DELTA("\"content\":[{\"type\":\"thinking\",\"thinking\":[{\"type\":\"text\",\"text\":\"hm\"}]}]"),
        DELTA("\"refusal\":\"no\""),
        DELTA("\"function_call\":{\"name\":\"go\"}"),
        CALL("\"index\":0,\"id\":\"c1\",\"type\":\"function\",\"function\":{\"name\":\"go\",\"arguments\":\"\"}"),
        CALL("\"index\":0,\"function\":{\"arguments\":\"{}\"}"),
    };
    for (size_t i = 0; i < TG_COUNT(outputs); i++) {
        tg_record *record = play(chat, ARRIVALS({5, ROLE}, {40, outputs[i]}, {70, TEXT("a")}, {70, DONE}));
        assert_ms(record->ttft_ns, 40);
        assert_ms(record->ttfa_ns, 70);
        assert_gaps(record, "30");
        assert_int_equal(record->chars, 3);
        assert_text(record->answer, "a");

        record = play(chat, ARRIVALS({40, outputs[i]}, {45, DONE}));
        assert_outcome(record, "ok");
        assert_unknown(record->ttfa_ns);
    }
}

TEST(the_role_and_the_finish_reason_can_share_a_chunk_with_text) {
    tg_record *record =
        play(chat, ARRIVALS({30, DELTA("\"role\":\"assistant\",\"content\":\"a\"")},
                            {50, DATA("{\"choices\":[{\"finish_reason\":\"length\",\"delta\":{\"content\":\"b\"}}],"
                                      "\"usage\":{\"prompt_tokens\":4,\"completion_tokens\":2}}")}));
    assert_outcome(record, "ok");
    assert_ms(record->ttft_ns, 30);
    assert_ms(record->tpot_ns, 20);
    assert_tokens(record, "usage in=4 out=2");
}

TEST(a_message_that_repeats_the_stream_is_not_output) {
    tg_record *record = play(
        chat, ARRIVALS({30, TEXT("a")},
                       {50, DATA("{\"choices\":[{\"delta\":{\"content\":\"b\"},\"message\":{\"content\":\"ab\"}}]}")},
                       {60, DATA(WHOLE("\"content\":\"ab\"", "stop"))}));
    assert_text(record->answer, "ab");
    assert_gaps(record, "20");
}

TEST(time_per_token_leaves_out_the_first_wait_and_divides_by_tokens) {
    tg_record *record = play(
        chat, ARRIVALS({900, TEXT("a")}, {950, TEXT(" b c d e f")}, {1000, TEXT(" g h i j k") COUNTS(5, 11) DONE}));
    assert_ms(record->tpot_ns, 10);
    assert_gaps(record, "50 50");
}

TEST(time_per_token_is_unknown_when_all_output_came_in_one_event) {
    tg_record *record = play(chat, ARRIVALS({100, TEXT("a b c")}, {200, COUNTS(5, 3) DONE}));
    assert_unknown(record->tpot_ns);
    assert_gaps(record, "");
}

TEST(time_per_token_leaves_out_reasoning_only_if_it_was_not_streamed) {
    const char *usage = USAGE("\"prompt_tokens\":5,\"completion_tokens\":11,"
                              "\"completion_tokens_details\":{\"reasoning_tokens\":8}") DONE;
    tg_record *record = play(chat, ARRIVALS({100, TEXT("a")}, {200, TEXT(" b c")}, {200, usage}));
    assert_ms(record->tpot_ns, 50);
    assert_tokens(record, "usage in=5 out=11 reasoning=8");
    record = play(chat, ARRIVALS({100, DELTA("\"reasoning\":\"hm\"")}, {200, TEXT("a b c")}, {200, usage}));
    assert_ms(record->tpot_ns, 10);
}

TEST(reasoning_that_a_server_counts_apart_is_added_to_the_output) {
    const char *usage = USAGE("\"prompt_tokens\":5,\"completion_tokens\":3,\"total_tokens\":16,"
                              "\"completion_tokens_details\":{\"reasoning_tokens\":8}");
    tg_record *record =
        play(chat, ARRIVALS({100, TEXT("a")}, {200, TEXT(" b c")}, {200, usage}, {200, usage}, {200, DONE}));
    assert_tokens(record, "usage in=5 out=11 reasoning=8");
    assert_ms(record->tpot_ns, 50);
}

TEST(the_last_usage_wins_whichever_chunk_carries_it) {
    tg_record *record = play(
        chat, ARRIVALS({1, COUNTS(20, 0) TEXT("a") COUNTS(20, 1) TEXT("b") FINISH("stop")},
                       {2, USAGE("\"prompt_tokens\":20,\"completion_tokens\":2,"
                                 "\"prompt_tokens_details\":{\"cached_tokens\":16,\"cache_write_tokens\":3}") DONE}));
    assert_tokens(record, "usage in=20 out=2 cached=16 written=3");
    record = play(
        chat,
        ARRIVALS({1,
                  TEXT("a") DATA(
                      "{\"choices\":[{\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":1,\"cached_tokens\":0}}]}")
                      DONE}));
    assert_tokens(record, "usage in=7 out=1 cached=0");
}

TEST(timings_stand_in_for_usage_and_for_its_cached_count) {
    const char *timings =
        DATA("{\"timings\":{\"cache_n\":6,\"prompt_n\":4,\"predicted_n\":2,\"prompt_ms\":1.5,\"x\":\"y\"}}");
    tg_record *record = play(chat, ARRIVALS({1, TEXT("a")}, {2, timings}, {3, DONE}));
    assert_tokens(record, "timings in=10 out=2 cached=6");
    assert_text(record->server, "{\"timings\":{\"cache_n\":6,\"prompt_n\":4,\"predicted_n\":2,\"prompt_ms\":1.5}}");
    assert_tokens(play(chat, ARRIVALS({1, TEXT("a") COUNTS(10, 3)}, {2, timings}, {3, DONE})),
                  "usage in=10 out=3 cached=6");
}

TEST(without_usage_the_counts_are_estimates_and_never_the_length_asked_for) {
    tg_record *record = play(chat, ARRIVALS({10, TEXT("one two")}, {40, TEXT(" three.") DONE}));
    assert_tokens(record, "estimated in=77 out=4");
    assert_ms(record->tpot_ns, 10);
    assert_tokens(play(chat, ARRIVALS({1, TEXT("a") TEXT("b") TEXT("c") DONE})), "estimated in=77 out=3");
    assert_tokens(play(chat, ARRIVALS({1, TEXT("a") COUNTS(-1, 1e99) DONE})), "estimated in=77 out=1");
}

TEST(events_in_one_read_have_gaps_of_zero) {
    tg_record *record = play(chat, ARRIVALS({10, TEXT("a") ": ping\n\n" TEXT("b") TEXT("c")}, {15, TEXT("d") DONE}));
    assert_gaps(record, "0 0 5");
    assert_int_equal(record->shared_stamps, 2);
}

TEST(an_event_is_timed_by_its_last_byte) {
    tg_record *record = play(chat, ARRIVALS({1, "\xEF\xBB\xBF"}, {10, "data:{\"choices\":[{\"delta\":"},
                                            {25, "{\"content\":\"a\"}}]}\r\n\r"}, {40, "\n" DONE}));
    assert_ms(record->ttft_ns, 25);
}

TEST(characters_are_code_points_however_they_are_written) {
    tg_record *record =
        play(chat, ARRIVALS({1, TEXT("\xC3\xA9\\u20ac\\n\\ud83d\\ude00") TEXT("\\ud83d") TEXT("\\ude00") DONE}));
    assert_int_equal(record->chars, 5);
}

TEST(an_error_inside_a_200_is_an_error_with_the_servers_message) {
    static const char *const errors[] = {
        DATA("{\"error\":{\"message\":\"out of memory\",\"code\":500}}"),
        DATA("{\"error\":\"out of memory\"}"),
        "error: {\"code\":500,\"message\":\"out of memory\"}\n\n",
        EVENT("error", "out of memory"),
        DATA("{\"error\":{\"message\":\"out of memory\"},\"choices\":[{\"finish_reason\":\"error\"}]}"),
    };
    for (size_t i = 0; i < TG_COUNT(errors); i++) {
        tg_record *record = play(chat, ARRIVALS({5, ROLE}, {20, errors[i]}, {30, DONE}));
        assert_outcome(record, "stream: out of memory");
        assert_unknown(record->ttft_ns);
        assert_ms(record->e2e_ns, 20);

        record = play(chat, ARRIVALS({5, TEXT("a")}, {9, TEXT("b") FINISH("stop")}, {20, errors[i]}, {30, DONE}));
        assert_outcome(record, "stream: out of memory");
        assert_ms(record->ttft_ns, 5);
        assert_unknown(record->tpot_ns);
        assert_tokens(record, "");
    }
    assert_outcome(play(chat, ARRIVALS({5, TEXT("a") FINISH("abort") DONE})),
                   "stream: the server gave up on the reply");
    assert_outcome(play(chat, ARRIVALS({5, "{\"error\":{\"message\":\"busy\"}}"})), "stream: busy");
}

TEST(a_stream_needs_a_finish_reason_or_an_end_marker) {
    assert_outcome(play(chat, ARRIVALS({5, TEXT("a") COUNTS(1, 1)})),
                   "truncated: the stream ended with neither a finish reason nor an end marker");
    assert_outcome(play(chat, ARRIVALS({5, TEXT("a") DONE})), "ok");
    scene cut = {.ending = CONNECTION_GOES};
    assert_outcome(play(cut, ARRIVALS({5, TEXT("a")})), "truncated: the reply was cut off: reset");
    assert_outcome(play(cut, ARRIVALS({5, TEXT("a") FINISH("stop")})), "ok");
    assert_never_ok_when_cut(chat, ARRIVALS({5, ROLE TEXT("a") TEXT("b") FINISH("stop") DONE}), strlen(DONE));
    assert_never_ok_when_cut(chat, ARRIVALS({5, WHOLE("\"content\":\"a\"", "stop")}), 0);
}

TEST(a_200_without_output_is_an_error_without_a_first_token) {
    static const char *const replies[] = {ROLE FINISH("stop") COUNTS(5, 1) DONE, DONE, "", "{}",
                                          WHOLE("\"content\":null", "stop")};
    for (size_t i = 0; i < TG_COUNT(replies); i++) {
        tg_record *record = play(chat, ARRIVALS({5, replies[i]}));
        assert_outcome(record, "empty: the reply holds no output");
        assert_unknown(record->ttft_ns);
    }
    assert_outcome(play(chat, ARRIVALS({5, ROLE FINISH("length") DONE})),
                   "empty: the token limit was reached before any output; raise --output-tokens");
}

TEST(a_whole_reply_has_no_first_token_even_if_a_stream_was_asked_for) {
    for (int unstreamed = 0; unstreamed < 2; unstreamed++) {
        scene setting = {.unstreamed = unstreamed, .content_type = "text/event-stream"};
        tg_record *record = play(setting, ARRIVALS({10, "\n "}, {70, WHOLE("\"content\":\"a b\"", "stop")}));
        assert_outcome(record, "ok");
        assert_false(record->streamed);
        assert_unknown(record->ttft_ns);
        assert_unknown(record->ttfa_ns);
        assert_unknown(record->tpot_ns);
        assert_ms(record->e2e_ns, 70);
    }
}

TEST(a_timeout_keeps_what_was_measured_and_guesses_no_count) {
    tg_record *record = play((scene){.ending = TIME_RUNS_OUT}, ARRIVALS({10, TEXT("a")}, {30, TEXT("b")}));
    assert_outcome(record, "timeout");
    assert_ms(record->ttft_ns, 10);
    assert_ms(record->e2e_ns, 1000);
    assert_unknown(record->tpot_ns);
    assert_tokens(record, "");
    assert_int_equal(record->phase, TG_PHASE_OUTPUT);
}

TEST(garbage_is_malformed) {
    assert_outcome(play(chat, ARRIVALS({1, TEXT("a") DATA("{\"choices\":[") DONE})),
                   "malformed: an event is not valid JSON");
    assert_outcome(play((scene){0}, ARRIVALS({1, "<html>hi</html>"})),
                   "malformed: the reply is neither JSON nor an event stream");
    assert_outcome(play((scene){.unstreamed = true}, ARRIVALS({1, "hi"})), "malformed: the reply is not valid JSON");
}

TEST(an_event_beyond_a_limit_is_too_large) {
    tg_limit_set usual = tg_limits;
    tg_limits.event_bytes = 16;
    assert_contains(describe_outcome(play(chat, ARRIVALS({1, "data: a line that never ends"}))),
                    "too_large: an event passes");
    tg_limits = usual;
    tg_limits.nesting = 3;
    assert_outcome(play(chat, ARRIVALS({1, TEXT("a")})), "too_large: an event nests deeper than 3 (--max-nesting)");
    tg_limits = usual;
}

TEST(a_refusal_has_the_message_from_a_body_of_any_shape) {
    static const char *const bodies[] = {"{\"error\":{\"message\":\"too busy\",\"type\":\"x\"}}",
                                         "{\"error\":\"too busy\"}",
                                         "{\"detail\":\"too busy\"}",
                                         "{\"error\":true,\"message\":\"too busy\"}",
                                         "<html><h1>too\n busy</h1></html>",
                                         "too \033[31mbusy\n"};
    for (size_t i = 0; i < TG_COUNT(bodies); i++)
        assert_outcome(play((scene){.status = 503}, ARRIVALS({1, bodies[i]})), "http: too busy");
    assert_outcome(play((scene){.status = 429, .ending = TIME_RUNS_OUT}, ARRIVALS({1, "slow down"})),
                   "rate_limited: slow down");
    assert_outcome(play((scene){.status = 307, .headers = "location:/v2?token=abc\n"}, ARRIVALS({1, ""})),
                   "http: redirected to /v2");
}

TEST(no_text_that_a_server_echoes_holds_a_key) {
    tg_secret_register(TG_LIT("sk-0123456789abcdefghij"));
    tg_record *record =
        play((scene){.headers = "x-request-id:sk-0123456789abcdefghij\n"},
             ARRIVALS({1, DATA("{\"model\":\"sk-0123456789abcdefghij\"}") FINISH("sk-0123456789abcdefghij")
                              DATA("{\"error\":\"bad \\u0073k-0123456789abcdefghij\"}")}));
    assert_outcome(record, "stream: bad [redacted]");
    assert_text(record->finish_reason, "[redacted]");
    assert_text(record->server, "{\"model\":\"[redacted]\",\"request_id\":\"[redacted]\"}");
}

static const scene json_expected = {.settings.expect = "json"};

TEST(an_answer_that_is_not_the_json_expected_is_invalid) {
    assert_outcome(play(json_expected, ARRIVALS({1, TEXT("\\n[1,") TEXT("2] ") DONE})), "ok");
    tg_record *record =
        play(json_expected, ARRIVALS({10, TEXT("[1]")}, {20, TEXT(" secret") COUNTS(3, 2)}, {25, DONE}));
    assert_outcome(record, "invalid: the answer is not valid JSON");
    assert_ms(record->ttft_ns, 10);
    assert_ms(record->e2e_ns, 25);
    assert_tokens(record, "usage in=3 out=2");
    assert_text(record->answer, "");
    assert_outcome(play(json_expected, ARRIVALS({1, TEXT("[1,") FINISH("length")})),
                   "invalid: the answer is not valid JSON: it stops at the token limit; raise --output-tokens");
    assert_outcome(play(json_expected, ARRIVALS({1, TEXT("```json\\n[]\\n```") DONE})),
                   "invalid: the answer is not valid JSON: it stands in a Markdown code block");
    assert_outcome(play(json_expected, ARRIVALS({1, DELTA("\"reasoning\":\"[]\"") DONE})),
                   "invalid: the reply holds no answer");
    assert_outcome(play(json_expected, ARRIVALS({1, DELTA("\"refusal\":\"no\"") DONE})),
                   "invalid: the model refused to answer");
}

TEST(a_check_does_not_put_the_answer_in_the_record) {
    tg_record *record =
        play((scene){.settings.expect = "json", .answer_not_kept = true}, ARRIVALS({1, TEXT("[]") DONE}));
    assert_outcome(record, "ok");
    assert_text(record->answer, "");
}

#define OPEN(index, start) CALL("\"function\":{\"arguments\":\"" start "\",\"name\":\"f\"},\"index\":" #index)
#define MORE(index, fragment) CALL("\"index\":" #index ",\"function\":{\"arguments\":\"" fragment "\"}")

TEST(each_tool_calls_arguments_are_checked_where_there_is_no_answer) {
    static const char invalid[] = "invalid: a tool call's input is not valid JSON";
    assert_outcome(
        play(json_expected, ARRIVALS({1, TEXT("\\n") OPEN(0, "[1") OPEN(1, "{") MORE(0, "]") MORE(1, "}") DONE})),
        "ok");
    assert_outcome(play(json_expected, ARRIVALS({1, OPEN(0, "[1]") OPEN(0, "[2]") OPEN(1, "") DONE})), "ok");
    assert_outcome(play(json_expected, ARRIVALS({1, OPEN(0, "[1]") OPEN(1, "[2") DONE})), invalid);
    assert_outcome(play(json_expected, ARRIVALS({1, OPEN(0, "[1]") MORE(0, "[2]") DONE})), invalid);
    assert_outcome(play(json_expected, ARRIVALS({1, TEXT("Calling") OPEN(0, "[1]") DONE})),
                   "invalid: the answer is not valid JSON");
}

TEST(a_schema_judges_the_answer_or_each_tool_call) {
    scene setting = {.settings.schema =
                         sample_file("list.json", "{\"type\":\"array\",\"items\":{\"type\":\"integer\"}}")};
    assert_outcome(play(setting, ARRIVALS({1, TEXT("[1,") TEXT("2]") DONE})), "ok");
    assert_outcome(play(setting, ARRIVALS({1, TEXT("[1,") DONE})), "invalid: the answer is not valid JSON");
    assert_contains(describe_outcome(play(setting, ARRIVALS({1, TEXT("[1,true]") DONE}))),
                    "invalid: the answer does not fit the schema: /1:");
    assert_outcome(play(setting, ARRIVALS({1, OPEN(0, "[1]") OPEN(1, "[2]") DONE})), "ok");
    assert_contains(describe_outcome(play(setting, ARRIVALS({1, OPEN(0, "[1]") OPEN(1, "") DONE}))),
                    "invalid: a tool call's input does not fit the schema");
}

static void read_in_chat(tg_slice stream, bool forgets, tg_buf *line) {
    tg_record *record = tg_record_new();
    tg_reply reply;
    tg_reply_init(&reply, &tg_chat_dialect, &(tg_asked){.model = "m", .stream = true, .keep_answer = true}, record);
    tg_sse_event event;
    for (int64_t at_ns = TG_MS;
         tg_reply_has_events(&reply, &stream) && tg_reply_next_event(&reply, &stream, at_ns, &event); at_ns += TG_MS)
        if (forgets) tg_stencil_clear(&reply.stencil);
    tg_reply_end(&reply, TG_SECOND);
    line->len = 0;
    tg_record_write(record, line);
    tg_buf_add(line, tg_buf_slice(&record->answer));
    tg_reply_deinit(&reply);
    tg_record_free(record);
}

TEST(events_that_look_alike_give_the_record_that_reading_each_in_full_does) {
    static const char *const shapes[] = {
        TEXT("%s"),
        DELTA("\"reasoning\":\"%s\",\"reasoning_content\":\"a\""),
        DELTA("\"refusal\":\"%s\""),
        DELTA("\"content\":\"%s\",\"reasoning\":\"b\""),
        CALL("\"function\":{\"name\":\"%s\"}"),
        DATA("{\"choices\":[{\"delta\":{\"content\":\"%s\"},\"finish_reason\":\"stop\"}]}"),
        DATA(
            "{\"choices\":[{\"delta\":{\"content\":\"%s\"}}],\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":7}}"),
        DATA("{\"model\":\"%s\",\"choices\":[],\"usage\":{\"prompt_tokens\":6,\"completion_tokens\":8}}")};
    /* The last three are not one valid string. */
    static const char *const texts[] = {"a",  " two", "", "\\n", "caf\\u00e9", "\\\"", "x\",\"refusal\":\"y",
                                        "\\", "\t"};
    tg_random random = {1};
    tg_buf stream = {0}, quick = {0}, full = {0};
    for (int round = 0; round < 3000; round++, stream.len = 0) {
        const char *shape = shapes[0];
        for (int i = 0; i < 8; i++) {
            if (!tg_random_below(&random, 3)) shape = shapes[tg_random_below(&random, TG_COUNT(shapes))];
            tg_buf_printf(&stream, shape, texts[tg_random_below(&random, TG_COUNT(texts) - (round % 2 ? 0 : 2))]);
        }
        tg_buf_add_str(&stream, DONE);
        read_in_chat(tg_buf_slice(&stream), false, &quick);
        read_in_chat(tg_buf_slice(&stream), true, &full);
        assert_string_equal(tg_buf_str(&quick), tg_buf_str(&full));
    }
    tg_buf_deinit(&stream);
    tg_buf_deinit(&quick);
    tg_buf_deinit(&full);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_gives_each_metric_by_its_definition),
        cmocka_unit_test(chunks_without_output_keep_the_first_token_clock_running),
        cmocka_unit_test(output_that_is_no_answer_starts_the_first_token_clock_only),
        cmocka_unit_test(the_role_and_the_finish_reason_can_share_a_chunk_with_text),
        cmocka_unit_test(a_message_that_repeats_the_stream_is_not_output),
        cmocka_unit_test(time_per_token_leaves_out_the_first_wait_and_divides_by_tokens),
        cmocka_unit_test(time_per_token_is_unknown_when_all_output_came_in_one_event),
        cmocka_unit_test(time_per_token_leaves_out_reasoning_only_if_it_was_not_streamed),
        cmocka_unit_test(reasoning_that_a_server_counts_apart_is_added_to_the_output),
        cmocka_unit_test(the_last_usage_wins_whichever_chunk_carries_it),
        cmocka_unit_test(timings_stand_in_for_usage_and_for_its_cached_count),
        cmocka_unit_test(without_usage_the_counts_are_estimates_and_never_the_length_asked_for),
        cmocka_unit_test(events_in_one_read_have_gaps_of_zero),
        cmocka_unit_test(an_event_is_timed_by_its_last_byte),
        cmocka_unit_test(characters_are_code_points_however_they_are_written),
        cmocka_unit_test(an_error_inside_a_200_is_an_error_with_the_servers_message),
        cmocka_unit_test(a_stream_needs_a_finish_reason_or_an_end_marker),
        cmocka_unit_test(a_200_without_output_is_an_error_without_a_first_token),
        cmocka_unit_test(a_whole_reply_has_no_first_token_even_if_a_stream_was_asked_for),
        cmocka_unit_test(a_timeout_keeps_what_was_measured_and_guesses_no_count),
        cmocka_unit_test(events_that_look_alike_give_the_record_that_reading_each_in_full_does),
        cmocka_unit_test(garbage_is_malformed),
        cmocka_unit_test(an_event_beyond_a_limit_is_too_large),
        cmocka_unit_test(a_refusal_has_the_message_from_a_body_of_any_shape),
        cmocka_unit_test(no_text_that_a_server_echoes_holds_a_key),
        cmocka_unit_test(an_answer_that_is_not_the_json_expected_is_invalid),
        cmocka_unit_test(a_check_does_not_put_the_answer_in_the_record),
        cmocka_unit_test(each_tool_calls_arguments_are_checked_where_there_is_no_answer),
        cmocka_unit_test(a_schema_judges_the_answer_or_each_tool_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
