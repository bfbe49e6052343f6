#include "telemetry/live.h"

#include <openssl/evp.h>

#include "base/page_file.h"

/* cmake/embed.cmake defines them, from src/telemetry/live. */
extern const tg_page_file tg_page_live_style, tg_page_live_script;

static void add_hash(tg_buf *out, const char *directive, const tg_page_file *file) {
    unsigned char base64[2 * sizeof file->sha256];
    EVP_EncodeBlock(base64, file->sha256, sizeof file->sha256);
    tg_buf_printf(out, "; %s 'sha256-%s'", directive, (const char *)base64);
}

void tg_live_page_write(tg_buf *headers, tg_buf *body) {
    tg_buf_add_str(headers,
                   "content-type: text/html; charset=utf-8\r\ncache-control: no-store\r\n"
                   "x-content-type-options: nosniff\r\nreferrer-policy: no-referrer\r\n"
                   "content-security-policy: default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
                   "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
    add_hash(headers, "style-src", &tg_page_live_style);
    add_hash(headers, "script-src", &tg_page_live_script);
    tg_buf_add_str(headers, "\r\n");

    /* The empty icon keeps browsers from asking for one. */
    tg_buf_add_str(body, "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
                         "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
                         "<title>Tailgate</title>\n<link rel=icon href='data:,'>\n<style>");
    tg_buf_add(body, tg_page_live_style.text);
    tg_buf_add_str(body, "</style>\n<div id=contact role=alert hidden></div>\n<main></main>\n"
                         "<noscript>This page needs JavaScript. Its data is at <a href=status>status</a>.</noscript>\n"
                         "<script>");
    tg_buf_add(body, tg_page_live_script.text);
    tg_buf_add_str(body, "</script>\n");
}
