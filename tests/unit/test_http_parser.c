#include "support.h"

#include "base/limits.h"
#include "net/http_parser.h"

static bool describe_steps(tg_http_parser *parser, tg_slice bytes, tg_buf *out) {
    static const char *const problems[] = {[TG_HTTP_MALFORMED] = "<malformed>",
                                           [TG_HTTP_HEAD_TOO_LARGE] = "<head too large>",
                                           [TG_HTTP_BODY_TOO_LARGE] = "<body too large>"};
    for (;;) {
        tg_http_step step = tg_http_parser_next(parser, &bytes);
        switch (step) {
        case TG_HTTP_MORE: return true;
        case TG_HTTP_HEAD:
            tg_buf_printf(out, "<%d%s x=%.*s>", parser->head.status, tg_buf_str(&parser->head.target),
                          TG_SLICE_ARG(tg_http_header(&parser->head, TG_LIT("x"))));
            break;
        case TG_HTTP_BODY: tg_buf_add(out, parser->body); break;
        case TG_HTTP_END: tg_buf_add_str(out, parser->keep_alive ? "<end>" : "<last>"); break;
        default: tg_buf_add_str(out, problems[step]); return false;
        }
    }
}

static void assert_steps_at_every_split(llhttp_type_t type, const char *text, const char *expected) {
    tg_slice wire = tg_slice_of(text);
    for (size_t cut = 0; cut <= wire.len; cut++) {
        tg_http_parser parser;
        tg_http_parser_init(&parser, type);
        tg_buf steps = {0};
        if (describe_steps(&parser, tg_slice_first(wire, cut), &steps) &&
            describe_steps(&parser, tg_slice_after(wire, cut), &steps) && tg_http_parser_ends_at_close(&parser))
            tg_buf_add_str(&steps, "<until close>");
        assert_string_equal(tg_buf_str(&steps), expected);
        tg_buf_deinit(&steps);
        tg_http_parser_deinit(&parser);
    }
}

TEST(replies_are_framed_by_length_chunks_or_the_close) {
    assert_steps_at_every_split(HTTP_RESPONSE,
                                "HTTP/1.1 200 OK\r\nEmpty:\r\nX:  a:b \r\nContent-Length: 2\r\n\r\nhi"
                                "HTTP/1.1 204 No Content\r\n\r\n"
                                "HTTP/1.1 500 \r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
                                "2\r\nab\r\n1;ext\r\nc\r\n0\r\nX: trailer\r\n\r\n",
                                "<200 x=a:b>hi<end><204 x=><end><500 x=>abc<last>");
    assert_steps_at_every_split(HTTP_RESPONSE, "HTTP/1.0 200 OK\r\n\r\nabc", "<200 x=>abc<until close>");
}

TEST(a_request_with_a_nameless_header_is_refused) {
    assert_steps_at_every_split(HTTP_REQUEST, "GET / HTTP/1.1\r\nConnection:\r\n: close\r\n\r\n", "<malformed>");
}

TEST(interim_replies_are_passed_over) {
    assert_steps_at_every_split(HTTP_RESPONSE,
                                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nX: 1\r\n\r\n"
                                "HTTP/1.1 200 OK\r\nX: 2\r\nContent-Length: 0\r\n\r\n",
                                "<200 x=2><end>");
}

TEST(requests_follow_one_another_even_after_an_offer_to_upgrade) {
    assert_steps_at_every_split(
        HTTP_REQUEST,
        "GET /a HTTP/1.1\r\n\r\n"
        "POST /b?c HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\n{}",
        "<0/a x=><end><0/b?c x=>{}<end>");
}

TEST(garbage_and_ambiguous_framing_are_malformed) {
    assert_steps_at_every_split(HTTP_RESPONSE, "SSH-2.0-OpenSSH\r\n", "<malformed>");
    assert_steps_at_every_split(
        HTTP_REQUEST, "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "<malformed>");
}

TEST(limits_hold_for_heads_trailers_and_bodies) {
    tg_limit_set usual = tg_limits;
    tg_limits.header_bytes = 50;
    tg_limits.body_bytes = 3;
    assert_steps_at_every_split(HTTP_RESPONSE, "HTTP/1.1 200 OK\r\nX: 0123456789012345678901234567890123456789",
                                "<head too large>");
    assert_steps_at_every_split(HTTP_RESPONSE,
                                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"
                                "X: 012345678901234567890123456789012345678901234567890123456789",
                                "<200 x=><head too large>");
    assert_steps_at_every_split(HTTP_RESPONSE, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n", "<body too large>");
    assert_steps_at_every_split(HTTP_RESPONSE,
                                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n1\r\nd",
                                "<200 x=>abc<body too large>");
    tg_limits = usual;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_are_framed_by_length_chunks_or_the_close),
        cmocka_unit_test(interim_replies_are_passed_over),
        cmocka_unit_test(requests_follow_one_another_even_after_an_offer_to_upgrade),
        cmocka_unit_test(garbage_and_ambiguous_framing_are_malformed),
        cmocka_unit_test(a_request_with_a_nameless_header_is_refused),
        cmocka_unit_test(limits_hold_for_heads_trailers_and_bodies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
