/* The gateway's readers of what callers and upstreams send. */
#include <jansson.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/search.h"
#include "gateway/errors.h"
#include "gateway/inquiry.h"
#include "net/retry_after.h"
#include "support.h"

static tg_inquiry inquiry_of(const tg_dialect *dialect, const char *body) {
    tg_inquiry inquiry;
    assert_true(tg_inquiry_read(&inquiry, dialect, tg_slice_of(body), &(tg_error){0}));
    return inquiry;
}

/* Jansson is the witness: the new body is the old one with that model. */
static void check_renaming(tg_slice body) {
    json_t *expected = json_loadb(body.ptr, body.len, 0, NULL);
    tg_inquiry inquiry;
    if (tg_inquiry_read(&inquiry, &tg_chat_dialect, body, &(tg_error){0})) {
        tg_buf storage = {0}, renamed = {0};
        tg_changed_body parts = tg_inquiry_change(&inquiry, "a\"b", false, &storage);
        tg_buf_add(&renamed, parts.before);
        tg_buf_add(&renamed, parts.change);
        tg_buf_add(&renamed, parts.after);
        tg_buf_deinit(&storage);
        json_t *actual = json_loadb(renamed.ptr, renamed.len, 0, NULL);
        assert_int_equal(json_object_set_new(expected, "model", json_string("a\"b")), 0);
        assert_true(json_equal(actual, expected));
        json_decref(actual);
        tg_buf_deinit(&renamed);
    }
    json_decref(expected);
}

static json_t *changed(const char *body, const char *model) {
    tg_inquiry inquiry = inquiry_of(&tg_chat_dialect, body);
    assert_true(tg_inquiry_lacks_usage(&inquiry));
    tg_buf storage = {0}, whole = {0};
    tg_changed_body parts = tg_inquiry_change(&inquiry, model, true, &storage);
    tg_buf_printf(&whole, "%.*s%.*s%.*s", TG_SLICE_ARG(parts.before), TG_SLICE_ARG(parts.change),
                  TG_SLICE_ARG(parts.after));
    json_t *result = json_loadb(whole.ptr, whole.len, JSON_REJECT_DUPLICATES, NULL);
    tg_buf_deinit(&storage);
    tg_buf_deinit(&whole);
    return result;
}

static void check_asking_for_usage(const char *body, const char *model) {
    json_t *expected = json_loads(body, 0, NULL), *actual = changed(body, model);
    if (model) json_object_set_new(expected, "model", json_string(model));
    if (!json_is_object(json_object_get(expected, "stream_options")))
        json_object_set_new(expected, "stream_options", json_object());
    json_object_set_new(json_object_get(expected, "stream_options"), "include_usage", json_true());
    assert_true(json_equal(actual, expected));
    json_decref(expected);
    json_decref(actual);
}

TEST(usage_is_asked_for_wherever_the_model_and_the_options_stand) {
    static const char *const models[] = {"", "\"model\" : \"m\","};
    static const char *const options[] = {"", "\"stream_options\":null,", "\"stream_options\": { },",
                                          "\"stream_options\":{\"a\\\"\":[1],\"include_usage\":false,\"b\":{}},"};
    for (size_t i = 0; i < 4 * TG_COUNT(models) * TG_COUNT(options); i++) {
        const char *model = models[i / 4 % 2], *option = options[i / 8];
        char body[256];
        snprintf(body, sizeof body, " {%s\"x\":1,%s\"stream\":true}", i % 2 ? model : option, i % 2 ? option : model);
        check_asking_for_usage(body, i / 2 % 2 ? "other" : NULL);
    }
}

TEST(usage_is_not_asked_for_twice_or_where_it_comes_anyway) {
    static const char *const bodies[] = {"{}", "{\"stream\":true,\"stream_options\":{\"include_usage\":true}}",
                                         "{\"stream\":true,\"stream_options\":7}"};
    for (size_t i = 0; i < TG_COUNT(bodies); i++) {
        tg_inquiry inquiry = inquiry_of(&tg_chat_dialect, bodies[i]);
        assert_false(tg_inquiry_lacks_usage(&inquiry));
    }
    tg_inquiry inquiry = inquiry_of(&tg_messages_dialect, "{\"stream\":true}");
    assert_false(tg_inquiry_lacks_usage(&inquiry));
    assert_true(tg_holds_only_usage(TG_LIT("{\"choices\":[ ],\"usage\":{}}")));
    assert_false(tg_holds_only_usage(TG_LIT("{\"choices\":[],\"usage\":null}")));
    assert_false(tg_holds_only_usage(TG_LIT("{\"choices\":[{\"finish_reason\":\"stop\"}],\"usage\":{}}")));
}

TEST(a_damaged_body_is_refused_or_keeps_all_but_its_model) {
    static const char *const bodies[] = {" { } ",
                                         "{\"n\":2, \"model\" : \"m\",\"x\":{\"model\":[\"{\"]},\"stream\":true}"};
    static const char marks[] = "{}[]\",: m1";
    tg_random random = {1};
    for (size_t i = 0; i < 20000; i++) {
        const char *whole = bodies[i % TG_COUNT(bodies)];
        size_t length = i % 5 ? strlen(whole) : 1 + tg_random_below(&random, strlen(whole));
        char *body = memcpy(tg_alloc(length, 1), whole, length); /* No NUL follows, so a read too far shows. */
        for (size_t damage = i % 3; damage > 0; damage--)
            body[tg_random_below(&random, length)] = marks[tg_random_below(&random, strlen(marks))];
        check_renaming((tg_slice){body, length});
        free(body);
    }
}

TEST(choices_follow_from_n_and_the_prompts) {
    assert_int_equal(inquiry_of(&tg_chat_dialect, "{\"n\":null}").choices, 1);
    assert_int_equal(inquiry_of(&tg_completions_dialect, "{\"prompt\":[\"a\",\"b\"],\"n\":3}").choices, 6);
    assert_int_equal(inquiry_of(&tg_completions_dialect, "{\"prompt\":[[1,2],[3]]}").choices, 2);
    assert_int_equal(inquiry_of(&tg_completions_dialect, "{\"prompt\":[1,2,3]}").choices, 1);
}

TEST(an_encoded_image_is_not_counted_as_text) {
    tg_inquiry text = inquiry_of(&tg_completions_dialect, "{\"prompt\":\"eighteen more bytes\"}");
    tg_inquiry image = inquiry_of(&tg_chat_dialect, "{\"messages\":[\"data:image/png;base64,AAAA\"]}");
    assert_int_equal(tg_inquiry_estimate_tokens(&text), 6);
    assert_int_equal(tg_inquiry_estimate_tokens(&image), TG_UNKNOWN);
}

TEST(retry_after_is_read_in_each_spelling) {
    static const struct {
        const char *fields;
        int64_t ms;
    } cases[] = {
        {"Retry-After: 1.5\n", 1500},
        {"retry-after:9\nretry-after-ms:20\n", 20},
        {"retry-after:Thu, 01 Jan 1970 00:01:00 GMT\n", 50000},
        {"retry-after:Thu, 01 Jan 1970 00:00:01 GMT\n", 0},
        {"retry-after:1e300\n", 1000000000},
        {"retry-after:-1\n", 0},
        {"retry-after:soon\n", 0},
        {"", 0},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_http_head head = {0};
        tg_buf_add_str(&head.fields, cases[i].fields);
        assert_int_equal(tg_http_retry_after_ns(&head, 10 * TG_SECOND), cases[i].ms * TG_MS);
        tg_http_head_deinit(&head);
    }
}

TEST(the_quick_estimate_agrees_with_the_plain_one) {
    tg_random random = {2};
    tg_estimate quick = {0}, plain = {0};
    for (int i = 0; i < 20000; i++) {
        char text[200];
        size_t length = tg_random_below(&random, sizeof text), plain_length = 0;
        for (size_t at = 0; at < length; at++)
            text[at] = (char)(tg_random_below(&random, 1 + (uint64_t)i % 30) ? 'a' : tg_random_below(&random, 130));
        while (plain_length < length && !(text[plain_length] & 0x80) && text[plain_length] != '\\')
            tg_estimate_add(&plain, (uint32_t)text[plain_length++]);
        assert_int_equal(tg_estimate_add_ascii(&quick, (tg_slice){text, length}), plain_length);
        assert_true(quick.tokens == plain.tokens && quick.word_length == plain.word_length);
    }
}

TEST(the_quick_search_agrees_with_memmem) {
    tg_random random = {3};
    for (int i = 0; i < 20000; i++) {
        size_t length = tg_random_below(&random, 400), part_length = 1 + tg_random_below(&random, 20);
        char *bytes = tg_alloc(part_length + length, 1), *text = bytes + part_length;
        for (size_t at = 0; at < part_length + length; at++) bytes[at] = (char)tg_random_below(&random, i % 2 ? 2 : 12);
        if (i % 3 && length > part_length)
            memcpy(text + tg_random_below(&random, length - part_length + 1), bytes, part_length);
        assert_ptr_equal(tg_search((tg_slice){text, length}, (tg_slice){bytes, part_length}),
                         memmem(text, length, bytes, part_length));
        free(bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_damaged_body_is_refused_or_keeps_all_but_its_model),
        cmocka_unit_test(usage_is_asked_for_wherever_the_model_and_the_options_stand),
        cmocka_unit_test(usage_is_not_asked_for_twice_or_where_it_comes_anyway),
        cmocka_unit_test(choices_follow_from_n_and_the_prompts),
        cmocka_unit_test(an_encoded_image_is_not_counted_as_text),
        cmocka_unit_test(retry_after_is_read_in_each_spelling),
        cmocka_unit_test(the_quick_estimate_agrees_with_the_plain_one),
        cmocka_unit_test(the_quick_search_agrees_with_memmem),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
