#include "support.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/secret.h"

#define KEY "sk-0123456789abcdefghijklmnopqrstuv"

static void assert_safe_copy(const char *text, const char *expected) {
    char out[96];
    tg_safe_copy(tg_slice_of(text), out, sizeof out);
    assert_string_equal(out, expected);
}

TEST(a_key_is_hidden_wherever_it_stands) {
    assert_safe_copy("no key here", "no key here");
    assert_safe_copy(KEY, TG_REDACTED);
    assert_safe_copy("bad key x" KEY KEY "y", "bad key x" TG_REDACTED TG_REDACTED "y");
}

TEST(a_key_that_was_cut_off_is_still_hidden) {
    assert_safe_copy("got sk-0123456789abcdefg...", "got " TG_REDACTED "...");
    assert_safe_copy("got ...3456789abcdefghijklmnopqrstuv", "got ..." TG_REDACTED);
    assert_safe_copy("keys start with sk-", "keys start with sk-");
}

TEST(a_short_key_does_not_blot_out_ordinary_words) {
    assert_safe_copy("the latest tests", "the latest tests");
    assert_safe_copy("key 'test' is wrong", "key '" TG_REDACTED "' is wrong");
    assert_safe_copy("x marks it", "x marks it");
}

TEST(control_codes_do_not_bring_a_key_through) {
    assert_safe_copy("sk-01234\033[1m56789abc\adefghijklmnopqrstuv", TG_REDACTED);
    assert_safe_copy("\033[" KEY, TG_REDACTED); /* The unfinished sequence takes the key's first letter. */
}

TEST(shortening_leaves_no_part_of_a_key_or_of_a_character) {
    for (size_t size = sizeof "..."; size < 64; size++) {
        char *out = tg_alloc(size, 1);
        tg_safe_copy(TG_LIT("€€€ " KEY " €€€€€€€€€€€€€€€€"), out, size);
        assert_null(strstr(out, "sk-"));
        assert_true(tg_slice_ends(tg_slice_of(out), TG_LIT("...")));
        size_t wide_bytes = 0;
        for (const char *at = out; *at; at++) wide_bytes += (*at & 0x80) != 0;
        assert_int_equal(wide_bytes % strlen("€"), 0);
        free(out);
    }
}

TEST(json_stays_valid_whatever_a_key_looks_like) {
    static const char *const keys[] = {"null", "1000", "314159265358", "nine-lives", "ab\",\"cdefgh"};
    static const char *const cases[][2] = {
        {"{\"a\":null, \"b\":[1000,\"1000\"]}", "{\"a\":null, \"b\":[1000,\"[redacted]\"]}"},
        {"\"a\":-314159265358.5,\"b\":1", "\"a\":\"[redacted]\",\"b\":1"},
        {"\"\\\"\\nine-lives\\u00e9\"", "\"\\\"[redacted]\\u00e9\""},
        {"[\"ab\",\"cdefgh\"]", "[\"[redacted]\",\"cdefgh\"]"},
        {"[\"" KEY KEY " x\\\\\"]", "[\"[redacted][redacted] x\\\\\"]"},
    };
    for (size_t i = 0; i < TG_COUNT(keys); i++) tg_secret_register(tg_slice_of(keys[i]));
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_buf out = {0};
        tg_secret_add_redacted_json(&out, tg_slice_of(cases[i][0]));
        assert_string_equal(tg_buf_str(&out), cases[i][1]);
        tg_buf_deinit(&out);
    }
}

TEST(names_of_keys_are_told_from_other_names) {
    const char *secret[] = {"Authorization", "x-api-key",       "api_key", "access_token",
                            "Cookie",        "X-Amz-Signature", "sig"};
    const char *plain[] = {"", "Content-Type", "max_tokens", "keyword", "api-version"};
    for (size_t i = 0; i < TG_COUNT(secret); i++) assert_true(tg_secret_is_name(tg_slice_of(secret[i])));
    for (size_t i = 0; i < TG_COUNT(plain); i++) assert_false(tg_secret_is_name(tg_slice_of(plain[i])));
}

int main(void) {
    tg_secret_register(TG_LIT(KEY "\n"));
    tg_secret_register(TG_LIT("test"));
    tg_secret_register(TG_LIT("x"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_is_hidden_wherever_it_stands),
        cmocka_unit_test(a_key_that_was_cut_off_is_still_hidden),
        cmocka_unit_test(a_short_key_does_not_blot_out_ordinary_words),
        cmocka_unit_test(control_codes_do_not_bring_a_key_through),
        cmocka_unit_test(shortening_leaves_no_part_of_a_key_or_of_a_character),
        cmocka_unit_test(names_of_keys_are_told_from_other_names),
        cmocka_unit_test(json_stays_valid_whatever_a_key_looks_like),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
