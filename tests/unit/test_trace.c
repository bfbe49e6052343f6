#include "base/alloc.h"
#include "base/clock.h"
#include "sample_files.h"
#include "support.h"
#include "workload/trace.h"

static tg_buf shown, noted;
static tg_trace_facts facts;

/* Each row as "MS:INPUT:OUTPUT[IDS]/BLOCK=TEXT|", or the error. */
static const char *rows_at(const char *path) {
    tg_error err = {0};
    tg_notes notes = {0};
    tg_trace_row row = {0};
    shown.len = noted.len = 0;
    tg_trace *trace = tg_trace_open(path, &notes, &err);
    if (trace) facts = *tg_trace_describe(trace);
    for (int64_t i = 0; trace && i < tg_trace_count(trace); i++) {
        assert_true(tg_trace_read(trace, i, &row, &err));
        tg_buf_printf(&shown, "%.13g:%d:%d", tg_ns_to_ms(row.offset_ns), (int)row.input_tokens, (int)row.output_tokens);
        for (size_t id = 0; id < row.hash_id_count; id++)
            tg_buf_printf(&shown, " %llu", (unsigned long long)row.hash_ids[id]);
        if (row.hash_id_count) tg_buf_printf(&shown, "/%d", (int)row.block_tokens);
        tg_buf_printf(&shown, "%s%.*s|", row.text.len ? "=" : "", TG_SLICE_ARG(row.text));
    }
    for (size_t i = 0; i < notes.count; i++) tg_buf_printf(&noted, "%s\n", notes.items[i]);
    assert_int_equal(err.kind, trace ? TG_ERR_NONE : TG_ERR_USAGE);
    tg_buf_add_str(&shown, err.message);
    tg_trace_row_deinit(&row);
    tg_trace_free(trace);
    tg_notes_deinit(&notes);
    return tg_buf_str(&shown);
}

static const char *rows_in(const char *content) { return rows_at(sample_file("t", content)); }

#define AZURE "TIMESTAMP,ContextTokens,GeneratedTokens\n"
#define BURST "Timestamp;Request tokens;Response tokens\n"

TEST(each_format_and_spelling_gives_the_same_rows) {
    static const char *const files[][2] = {
        {"azure", AZURE "2023-11-16 23:59:59.7500000,4808,10\n2023-11-17 00:00:01.0000000,110,27\n"},
        {"azure", AZURE "2024-05-10 00:00:06.750000+00:00,4808,10\n2024-05-10 02:00:08+02:00,110,27\n"},
        {"azure", "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\n2024-10-15T12:00:09.125Z,0,4808,10\n2024-10-"
                  "15T12:00:10.375Z,1,110,27\n"},
        {"azure", AZURE "11/16/2023 11:59:59.75 PM,\"4,808\",10.0\n11/17/2023 12:00:01 AM,1.1e2,27\n"},
        {"azure", AZURE "01/02/2024 10:00:00.5,4808,10\n01/02/2024 10:00:01.75,110,27\n"},
        {"azure", "sep=;\nTrace of a café;;\n\n Generated Tokens ;context_tokens;Timestamp;\n10;4.808;16.11.2023 "
                  "18:00:00,5;\n;;;\n27;110;16.11.2023 18:00:01,75;\n"},
        {"azure", "\"TIMESTAMP\", \"ContextTokens\", \"GeneratedTokens\"\n\"2024-01-01 00:00\", \"4808\", "
                  "10\n2024-01-01 00:00:01.25, 110, 27\n"},
        {"burstgpt", "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log "
                     "Type\n5.125,GPT-4,4808,10,4818,API log\n6.375,ChatGPT,110,27,137,API log\n"},
        {"burstgpt", "Timestamp\tSession ID\tElapsed time\tRequest tokens\tResponse "
                     "tokens\n5\t\t1\t4808\t10\n6.25\ta\t2\t110\t27\n"},
        {"burstgpt", BURST "1.001,25;110;27\n1.000;4 808;10\n"},
        {"csv", "timestamp (us),prompt_tokens,completion_tokens\n1700000000000001,4808,10\n1700000001250001,110,27\n"},
        {"mooncake", "{\"timestamp\":2500,\"input_length\":4808,\"output_length\":10}\n{\"output_length\":\"27\","
                     "\"input_length\":110,\"timestamp\":\"3750\"}\n"},
        {"mooncake", "[{\"timestamp\":0,\"input_length\":4808,\n\"output_length\":10},\n{\"timestamp\":1250,\"input_"
                     "length\":110,\"output_length\":27}]\n"},
    };
    for (size_t i = 0; i < TG_COUNT(files); i++) {
        for (int form = 0; form < SAVED_FORMS; form++) {
            assert_string_equal(rows_at(sample_saved_as("t", files[i][1], form)), "0:4808:10|1250:110:27|");
            assert_string_equal(facts.format, files[i][0]);
        }
    }
    assert_int_equal(facts.span_ns, 1250 * TG_MS);
    assert_int_equal(facts.input_tokens, 4918);
}

TEST(a_later_row_settles_the_order_of_day_and_month) {
    assert_string_equal(rows_in(AZURE "1/11/2024,1,1\n1/12/2024,2,1\n1/13/2024,3,1\n"),
                        "0:1:1|86400000:2:1|172800000:3:1|");
    assert_contains(tg_buf_str(&noted), "no seconds");
}

TEST(rows_are_put_in_time_order_and_ties_keep_theirs) {
    assert_string_equal(rows_in(BURST "7;1;1\n5;2;0\n" BURST "7;3;\n5;4;1\n"), "0:2:0|0:4:1|2000:1:1|2000:3:-1|");
    assert_contains(tg_buf_str(&noted), "put in time order: 2 (the first on line 3)");
    assert_contains(tg_buf_str(&noted), "repeats of the header, passed over: 1 (on line 4)");
    assert_contains(tg_buf_str(&noted), "rows without an output length: 1 (on line 5)");
    assert_int_equal(facts.rows_without_output, 2);
}

TEST(hash_ids_give_their_block_size_away) {
    assert_string_equal(rows_in("{\"timestamp\":0,\"input_length\":1100,\"output_length\":6,\"hash_ids\":[0,41,42]}\n"
                                "{\"timestamp\":1,\"text_input\":\"Name a\\nfruit.\",\"output_length\":4}"),
                        "0:1100:6 0 41 42/512|1:5:4=Name a\nfruit.|");
    assert_int_equal(noted.len, 0);
    assert_string_equal(
        rows_in("{\"timestamp\":0.5,\"input_length\":40,\"output_length\":6,\"hash_ids\":[1,2,9007199254740993]}"),
        "0:40:6 1 2 9007199254740993/16|");
    assert_contains(tg_buf_str(&noted), "if they are seconds");
}

TEST(a_hash_id_in_quotes_may_start_with_any_letter) {
    assert_contains(rows_in("{\"timestamp\":0,\"input_length\":1100,\"hash_ids\":[\"7\",\"f3\",\"null\"]}"),
                    "0:1100:-1 7 ");
}

TEST(what_is_ambiguous_or_broken_is_refused_with_its_line) {
    static const char *const files[][2] = {
        {"", "t: the file is empty"},
        {AZURE, "t: it holds no requests"},
        {"a,b\n1,2\n", "t:1: found no header with a timestamp column; the file starts with: a,b"},
        {AZURE "01/02/2024 10:00,1,1\n02/02/2024 10:00,1,1\n",
         "t:3: the times up to \"02/02/2024 10:00\" are ambiguous"},
        {AZURE "13/02/2024,1,1\n02/14/2024,1,1\n",
         "t:3: TIMESTAMP: \"02/14/2024\" and the rows above differ in the order"},
        {AZURE "2024-01-01 10:00Z,1,1\n2024-01-01 11:00,1,1\n", "having a time zone"},
        {AZURE "2024-01-01,1,1\nTotal,1,1\n", "t:3: TIMESTAMP: \"Total\" is not a time"},
        {AZURE "45246.76,1,1\n", "t:2: TIMESTAMP: 45246.76 has no unit"},
        {"timestamps,input_tokens\n5,1\n", "5 has no unit"},
        {AZURE "2024-01-01,n/a,1\n", "t:2: ContextTokens: \"n/a\" is not a count"},
        {AZURE "2024-01-01,-5,1\n", "\"-5\" is not a count"},
        {AZURE "2024-01-01,4.808,1\n", "\"4.808\" is not a count"},
        {AZURE "2024-01-01,4,808,1\n",
         "t:2: the header has 3 columns, but the row that starts with \"2024-01-01\" has 4"},
        {AZURE "2024-01-01,4\n", "has 2"},
        {AZURE ",4,1\n", "t:2: this row has no timestamp"},
        {AZURE "1970-01-01,4,1\n2024-01-01,4,1\n", "more than ten years"},
        {"timestamp,input_length,Input Length\n", "t:1: \"Input Length\" is there twice"},
        {BURST "1.250;1;1\n2.500;1;1\n", "t:3: the times up to \"2.500\" are ambiguous"},
        {BURST "1,5;1;1\n2.5;1;1\n", "their decimal mark"},
        {BURST "1;1.000;2.000\n", "t:2: \"1.000\" is ambiguous"},
        {"{\"timestamp\":0,\"input_length\":1}\n{\"timestamp\":null}\n", "t:2: this row has no timestamp"},
        {"{\"timestamp\":0,\"input_length\":1,\"hash_ids\":[[1]]}", "hash_ids: [[1]] is not a list of ids"},
        {"{\"timestamp\":0,\"input_length\":1,\"hash_ids\":[1,2,3]}", "t:1: there are too many hash_ids"},
        {"{\"timestamp\":0,\"messages\":[]}", "a trace cannot replay \"messages\""},
    };
    for (size_t i = 0; i < TG_COUNT(files); i++) assert_contains(rows_in(files[i][0]), files[i][1]);
}

TEST(a_run_is_replayed_in_the_order_of_starting) {
    static const char records[] =
        "{\"id\":0,\"start_us\":1000,\"warmup\":true,\"outcome\":\"ok\",\"e2e_ms\":1}\n"
        "{\"id\":3,\"start_us\":9000,\"outcome\":\"ok\",\"e2e_ms\":1,\"input_tokens\":3,\"output_tokens\":30}\n"
        "{\"id\":2,\"start_us\":9000,\"outcome\":\"ok\",\"e2e_ms\":2,\"input_tokens\":2,\"output_tokens\":20}\n"
        "{\"id\":1,\"start_us\":5000,\"outcome\":\"timeout\",\"e2e_ms\":9,\"input_tokens\":1,\"output_tokens\":4}\n"
        "{\"id\":4,\"start_us\":9500,\"model\":\"caf\xC3";
    static const char expected[] = "0:1:-1|4:2:20|4:3:30|";
    assert_string_equal(rows_at(sample_file("requests.jsonl", records)), expected);
    assert_contains(rows_at(sample_path(".")), "is not a run folder");
    sample_saved_as("run.json", "{\"format\":1}\n", SAVED_FORMS - 1);
    assert_string_equal(rows_at(sample_path(".")), expected);
    assert_string_equal(facts.format, "tailgate");
    assert_contains(tg_buf_str(&noted), "warm-up requests, left out: 1");
    assert_contains(tg_buf_str(&noted), "is incomplete and is left out");
    assert_contains(rows_in("{\"start_us\":1,\"outcome\":\"error\"}\n{\"start_us\":\n{}\n"), "t:2: ");
}

static void assert_public_trace(const char *name, int64_t rows, int64_t input_tokens, int64_t span_ns) {
    tg_buf content = {0};
    read_test_data(name, &content);
    rows_in(tg_buf_str(&content));
    tg_buf_deinit(&content);
    assert_string_equal(tg_buf_str(&noted), "");
    assert_int_equal(facts.rows, rows);
    assert_int_equal(facts.input_tokens, input_tokens);
    assert_int_equal(facts.span_ns, span_ns);
}

TEST(the_public_traces_give_their_totals) {
    assert_public_trace("data/arrivals/azure_code.csv", 2000, 3973157, 853079347 * TG_US);
    assert_public_trace("data/arrivals/mooncake_conversation.jsonl", 2000, 27441774, 669000 * TG_MS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_and_spelling_gives_the_same_rows),
        cmocka_unit_test(a_later_row_settles_the_order_of_day_and_month),
        cmocka_unit_test(rows_are_put_in_time_order_and_ties_keep_theirs),
        cmocka_unit_test(hash_ids_give_their_block_size_away),
        cmocka_unit_test(a_hash_id_in_quotes_may_start_with_any_letter),
        cmocka_unit_test(what_is_ambiguous_or_broken_is_refused_with_its_line),
        cmocka_unit_test(a_run_is_replayed_in_the_order_of_starting),
        cmocka_unit_test(the_public_traces_give_their_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
