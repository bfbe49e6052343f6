#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "format/json_scan.h"
#include "sample_files.h"
#include "support.h"
#include "workload/dataset.h"

static tg_buf shown, noted;
static tg_dataset_facts facts;

static void show_turn(const tg_turn *turn) {
    assert_true(turn->message_count > 0);
    for (const tg_message *message = turn->messages; message < turn->messages + turn->message_count; message++) {
        tg_buf_printf(&shown, "%c(%.*s)", "usa"[message->role], TG_SLICE_ARG(message->text));
        for (size_t i = 0; i < message->image_count; i++)
            tg_buf_printf(&shown, "<%.*s>", TG_SLICE_ARG(message->images[i]));
    }
    if (turn->max_tokens >= 0) tg_buf_printf(&shown, "#%d%s", (int)turn->max_tokens, turn->limit_is_in_body ? "!" : "");
    if (turn->delay_ns >= 0) tg_buf_printf(&shown, "+%g", tg_ns_to_ms(turn->delay_ns));
    assert_true(!turn->own_body.len || tg_json_valid(turn->own_body));
    tg_buf_add(&shown, turn->own_body);
}

/* Turns are joined by ">" and samples end with "|". Or the error. */
static const char *samples_at(const char *path, uint64_t shuffle_seed) {
    tg_error err = {0};
    tg_notes notes = {0};
    tg_sample sample = {0};
    shown.len = noted.len = 0;
    tg_dataset *dataset = tg_dataset_open(path, shuffle_seed > 0, shuffle_seed, &notes, &err);
    if (dataset) facts = *tg_dataset_describe(dataset);
    if (dataset && facts.api_path) tg_buf_printf(&shown, "%s ", facts.api_path);
    for (int64_t i = 0; dataset && i < tg_dataset_count(dataset); i++) {
        assert_true(tg_dataset_read(dataset, i, &sample, &err));
        for (size_t turn = 0; turn < sample.turn_count; turn++) {
            if (turn) tg_buf_add_char(&shown, '>');
            show_turn(&sample.turns[turn]);
        }
        tg_buf_printf(&shown, "%s%.*s|", sample.model.len ? "@" : "", TG_SLICE_ARG(sample.model));
    }
    for (size_t i = 0; i < notes.count; i++) tg_buf_printf(&noted, "%s\n", notes.items[i]);
    assert_int_equal(err.kind, dataset ? TG_ERR_NONE : TG_ERR_USAGE);
    tg_buf_add_str(&shown, err.message);
    tg_sample_deinit(&sample);
    tg_dataset_free(dataset);
    tg_notes_deinit(&notes);
    return tg_buf_str(&shown);
}

/* A backquote stands for a double quote. */
static const char *with_quotes(const char *text, tg_buf *out) {
    for (out->len = 0; *text; text++) tg_buf_add(out, *text == '`' ? TG_LIT("\"") : (tg_slice){text, 1});
    return tg_buf_str(out);
}

static const char *samples_in(const char *name, const char *content) {
    static tg_buf quoted;
    return samples_at(sample_file(name, with_quotes(content, &quoted)), 0);
}

static void assert_samples(const char *content, const char *expected) {
    static tg_buf quoted;
    assert_string_equal(samples_in("d", content), with_quotes(expected, &quoted));
}

static const char *const same_prompts[][2] = {
    {"text", " Café, `x`; =1 \n\nb\n"},
    {"csv", "prompt\n` Café, ``x``; =1 `\nb\n"},
    {"csv", "Prompt\n Café, `x`; =1 \nb\n"},
    {"csv", "My prompts\n\nid; PROMPT ;\n1; ` Café, ``x``; =1 `;\n;;\n2; b;\n"},
    {"csv", "prompt\tid\n Café, `x`; =1 \t1\nb\t2\n"},
    {"jsonl", "{`prompt`:` Caf\\u00e9, \\`x\\`; =1 `}\n{`text`:`b`,`image`:null}\n"},
    {"json", "[{`messages`:[{`role`:`user`,`content`:` Café, \\`x\\`; =1 `}]},\n {`texts`:[{`contents`:[`b`]}]}]\n"},
    {"sharegpt", "[{`conversations`:[{`from`:`human`,`value`:` Café, \\`x\\`; =1 "
                 "`},{`from`:`gpt`,`value`:``}]},{`conversations`:[{`role`:`user`,`content`:`b`}]}]\n"},
};

TEST(every_format_in_every_saved_form_gives_the_text_as_written) {
    tg_buf content = {0};
    for (size_t i = 0; i < TG_COUNT(same_prompts); i++) {
        for (int form = 0; form < SAVED_FORMS; form++) {
            assert_string_equal(samples_at(sample_saved_as("d", with_quotes(same_prompts[i][1], &content), form), 0),
                                "u( Café, \"x\"; =1 )|u(b)|");
            assert_string_equal(facts.format, same_prompts[i][0]);
        }
    }
    tg_buf_deinit(&content);
}

TEST(prose_is_not_taken_for_a_table_or_json) {
    assert_samples("Be kind, prompt, and brief\nNext\n", "u(Be kind, prompt, and brief)|u(Next)|");
    assert_samples("[INST] Hi\nprompt\n{name} is\n", "u([INST] Hi)|u(prompt)|u({name} is)|");
    assert_samples("id\tprompt\n1\t`To be` is from?\n", "u(`To be` is from?)|");
}

TEST(a_tab_inside_a_quoted_name_is_no_separator) {
    assert_samples("`prompt`,`a\ttext\tb`\nHi,x\n", "u(Hi)|");
    assert_samples("`a`,b\tprompt\nx\tHi, you\n", "u(Hi, you)|");
}

TEST(a_row_repeats_the_header_only_cell_for_cell) {
    assert_samples("id,prompt\ni,dprompt\nid,prompt, \n2,b\n", "u(dprompt)|u(b)|");
    assert_contains(tg_buf_str(&noted), "repeats of the header, passed over: 1 (on line 3)");
    assert_samples("`row\r\nid`,prompt\r\n1,a\r\n`row\r\nid`,prompt\r\n2,b\r\n", "u(a)|u(b)|");
}

TEST(a_conversation_keeps_its_questions_and_says_what_it_left_out) {
    assert_samples("[{`id`:1,`conversations`:[{`from`:`system`,`value`:`s`},{`from`:`human`,`value`:`a "
                   "b`},{`from`:`gpt`,`value`:`x`},"
                   "{`from`:`human`,`value`:`c`},{`from`:`human`,`value`:`d`},{`from`:`gpt`,`value`:`x`},{`from`:`user`"
                   ",`value`:`e`}]},\n"
                   "{`conversations`:[]},\n"
                   "{`conversations`:[{`from`:`gpt`,`value`:`x`},{`from`:`human`,`value`:`f`},{`from`:`function_call`,`"
                   "value`:`x`},"
                   "{`from`:`human`,`value`:`g`}]}]",
                   "s(s)u(a b)#1>u(c)u(d)#1>u(e)|u(f)|");
    assert_int_equal(facts.turns, 4);
    assert_int_equal(facts.input_tokens, 3 + 5 + 6 + 1);
    assert_int_equal(facts.replies_resent, 3);
    assert_contains(tg_buf_str(&noted), "empty prompt, left out: 1 (on line 2)");
    assert_contains(tg_buf_str(&noted), "open with a reply, which is left out: 1 (on line 3)");
    assert_contains(tg_buf_str(&noted), "developer speaks: 1 (on line 3)");
    assert_samples("{`conversations`:[{`from`:`human`},{`from`:`human`,`value`:`a`},{`from`:`gpt`,`value`:`b c.`}]}",
                   "u(a)#3|");
    assert_contains(tg_buf_str(&noted), "empty questions in conversations, left out: 1");
}

TEST(turns_have_their_own_limits_delays_and_extras) {
    assert_samples("{`session_id`:`c`,`top_p`:1,`turns`:[{`text`:`a`,`output_length`:40,`extra`:{`k`:2}},"
                   "{`text`:`b`,`delay`:800.5,`images`:[`data:1`,`https://h/2`]},`c`]}",
                   "u(a)#40{`top_p`:1,`k`:2}>u(b)<data:1><https://h/2>+800.5{`top_p`:1}>u(c){`top_p`:1}|");
    assert_contains(tg_buf_str(&noted), "not used: \"session_id\"\n");
    assert_samples("system,prompt,Output Tokens,model,topic\ns,a,\"1,200\",m,t\n,b,,,t\n", "s(s)u(a)#1200@m|u(b)|");
    assert_int_equal(facts.limited_turns, 1);
    assert_int_equal(facts.output_tokens, 1200);
    assert_samples("{`\\ufeffprompt`:`a`,`max\\u00a0tokens`:7,`m\\u006fdel`:`m`}", "u(a)#7@m|");
}

TEST(messages_are_one_request_and_special_ones_go_out_as_written) {
    assert_samples(
        "{`messages`:[{`role`:`user`,`content`:`a`},{`role`:`assistant`,`content`:`b`},{`role`:`user`,`content`:`c`}],"
        "`max_tokens`:9,`model`:`m`,`temperature`:0.50,`topic`:1}",
        "u(a)a(b)u(c)#9{`temperature`:0.50}@m|");
    assert_samples("{`messages`:[{`role`:`tool`,`content`:`a`}],`tools`:[1]}\n{`messages`:[{`role`:`user`,`content`:`b`"
                   ",`name`:`n`}]}\n"
                   "{`prompt`:[{`role`:`user`,`content`:[{`type`:`text`,`text`:`c`}]}]}",
                   "u(a){`tools`:[1],`messages`:[{`role`:`tool`,`content`:`a`}]}|u(b){`messages`:[{`role`:`user`,`"
                   "content`:`b`,`name`:`n`}]}|"
                   "u(c){`messages`:[{`role`:`user`,`content`:[{`type`:`text`,`text`:`c`}]}]}|");
    assert_int_equal(facts.own_bodies, 3);
}

TEST(a_batch_body_loses_only_what_the_run_decides) {
    assert_samples(
        "{`custom_id`:`q`,`method`:`POST`,`url`:`/v1/responses`,`body`:{`model`:`m`,`stream`:false,`input`:`a`,"
        "`stream_options`:{},`max_output_tokens`:7,`o\\`dd`:null}}",
        "/v1/responses u(a)#7!{`input`:`a`,`max_output_tokens`:7,`o\\`dd`:null}@m|");
    assert_string_equal(facts.format, "batch");
    assert_int_equal(noted.len, 0);
}

TEST(what_is_broken_is_refused_with_its_line) {
    static const char *const files[][3] = {
        {"d", " \n", "d: the file is empty"},
        {"d", "[]", "d: it holds no prompts"},
        {"d.csv", "id,question\n1,a\n", "d.csv:1: found no header with a prompt column"},
        {"d", "id,prompt,\n1,a,\n2,Hello, world\n",
         "d:3: the header has 2 columns, but the row that starts with \"2\" has 3"},
        {"d", "id,prompt\n1,a\n2,`b\n3,c\n", "d:3: a quote in this row is never closed"},
        {"d", "id,prompt\n1,`a` b\n", "d:2: a quoted cell in this row goes on"},
        {"d", "prompt,max_tokens\na,0\n", "d:2: max_tokens: a reply cannot have 0 tokens"},
        {"d", "{`prompt`:`a`}\n{`prompt`:`b\n{`prompt`:`c`}\n", "d:2: invalid JSON on line 2 at: the end of the line"},
        {"d", "// prompts\n{`prompt`:`a`}\n", "d:1: invalid JSON on line 1 at: // prompts"},
        {"d", "{'prompt':'a'}\n", "invalid JSON"},
        {"d", "{`prompt`:`a`}\n{`prompt`:`b", "d:2: the file ends inside"},
        {"d", "[{`prompt`:`a`},\n", "the file ends before its closing ]"},
        {"d", "[{`prompt`:`a`}\n{`prompt`:`a`}]", "d:2: a comma is missing"},
        {"d", "[{`prompt`:`a`}]\n[]", "d:2: more follows the closing ]"},
        {"d", "{`prompt`:`a`}\n{`question`:`b`}\n", "d:2: this object has no \"prompt\""},
        {"d", "{`prompt`:`a`,`prompt`:`b`}", "\"prompt\" is there twice"},
        {"d", "{`prompt`:5}", "d:1: prompt: 5 is not text"},
        {"d", "{`messages`:`a`}", "messages: \"a\" is not a list"},
        {"d", "{`messages`:[{`content`:`a`}]}", "does not say who speaks"},
        {"d", "{`messages`:[{`role`:`usr`,`content`:`a`}]}", "the role \"usr\" is unknown"},
        {"d", "{`body`:{`input`:`a`,`max_tokens`:`5`}}", "d:1: body: its limit on output tokens is not a count"},
        {"d", "{`turns`:[{`text`:`a`},{}]}", "turn 2: it has no text"},
        {"d", "{`text`:`a`,`delay`:-1}", "delay: \"-1\" is not a clear delay"},
        {"d", "{`text`:`a`,`image`:`cat.png`}", "image: \"cat.png\" is not a URL"},
        {"d", "{`text`:`a`,`audio`:`data:1`}", "\"audio\" is not supported"},
        {"d", "{`url`:`/a`,`body`:{`input`:`a`}}\n{`url`:`/b`,`body`:{`input`:`a`}}", "d:2: this line is for /b"},
    };
    for (size_t i = 0; i < TG_COUNT(files); i++) assert_contains(samples_in(files[i][0], files[i][1]), files[i][2]);
    assert_contains(samples_at(sample_file("d", "```json\n{}\n```\n"), 0), "code fence");
}

TEST(a_shuffle_is_a_seeded_permutation_and_repeats_are_counted) {
    enum { LINES = 3000, DISTINCT = 1000 };
    tg_buf content = {0}, first = {0};
    for (int i = 0; i < LINES; i++) tg_buf_printf(&content, "%03d\n", i % DISTINCT);
    const char *path = sample_file("d.txt", tg_buf_str(&content));
    tg_buf_add_str(&first, samples_at(path, 1));
    assert_int_equal(facts.repeats, LINES - DISTINCT);
    int seen[DISTINCT] = {0}, in_place = 0;
    for (int i = 0; i < LINES; i++) {
        const char *digits = first.ptr + (size_t)i * strlen("u(000)|") + 2;
        int number = (digits[0] - '0') * 100 + (digits[1] - '0') * 10 + digits[2] - '0';
        assert_in_range(++seen[number], 1, LINES / DISTINCT);
        in_place += number == i % DISTINCT;
    }
    assert_in_range(in_place, 0, 15);
    assert_string_equal(samples_at(path, 1), tg_buf_str(&first));
    assert_string_not_equal(samples_at(path, 2), tg_buf_str(&first));
    tg_buf_deinit(&content);
    tg_buf_deinit(&first);
}

TEST(a_damaged_file_is_read_or_refused_by_name) {
    tg_random random = {3};
    tg_buf content = {0};
    for (size_t round = 0; round < 1600; round++) {
        with_quotes(same_prompts[round % TG_COUNT(same_prompts)][1], &content);
        content.ptr[tg_random_below(&random, content.len)] = "\",[]{}:\\\n\t0 "[tg_random_below(&random, 12)];
        if (round % 3 == 0) content.len = tg_random_below(&random, content.len);
        const char *path = sample_bytes("d", tg_buf_slice(&content));
        samples_at(path, 0);
        assert_true(tg_slice_ends(tg_buf_slice(&shown), TG_LIT("|")) ||
                    tg_slice_starts(tg_buf_slice(&shown), tg_slice_of(path)));
    }
    tg_buf_deinit(&content);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_in_every_saved_form_gives_the_text_as_written),
        cmocka_unit_test(prose_is_not_taken_for_a_table_or_json),
        cmocka_unit_test(a_tab_inside_a_quoted_name_is_no_separator),
        cmocka_unit_test(a_row_repeats_the_header_only_cell_for_cell),
        cmocka_unit_test(a_conversation_keeps_its_questions_and_says_what_it_left_out),
        cmocka_unit_test(turns_have_their_own_limits_delays_and_extras),
        cmocka_unit_test(messages_are_one_request_and_special_ones_go_out_as_written),
        cmocka_unit_test(a_batch_body_loses_only_what_the_run_decides),
        cmocka_unit_test(what_is_broken_is_refused_with_its_line),
        cmocka_unit_test(a_shuffle_is_a_seeded_permutation_and_repeats_are_counted),
        cmocka_unit_test(a_damaged_file_is_read_or_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
