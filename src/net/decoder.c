#include "net/decoder.h"

#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/secret.h"
#include "net/connection.h"

enum { PIECE_BYTES = 16 * 1024, GZIP_FIRST_BYTE = 0x1f, ANY_WRAPPER = 32 };

typedef struct tg_decoder {
    tg_exchange *exchange; /* NULL once removed */
    const tg_exchange_handler *owner;
    char coding[40];
    z_stream zlib;
    int64_t inflated_bytes;
    bool started, unfinished;
    bool delivering; /* it is freed when the delivery returns, not before */
} decoder;

static void free_decoder(decoder *self) {
    if (self->started) inflateEnd(&self->zlib);
    free(self);
}

void tg_decoder_remove(tg_exchange *exchange) {
    decoder *self = exchange->decoder;
    if (!self) return;
    exchange->handler = self->owner;
    exchange->decoder = NULL;
    self->exchange = NULL;
    if (!self->delivering) free_decoder(self);
}

static bool is_named(const decoder *self, const char *name) {
    return tg_slice_eq_nocase(tg_slice_of(self->coding), tg_slice_of(name));
}

/* Servers send "deflate" with zlib's wrapper and without. No bare stream starts as a wrapper does. */
static bool start(decoder *self, unsigned char first_byte) {
    if (!is_named(self, "gzip") && !is_named(self, "x-gzip") && !is_named(self, "deflate")) return false;
    bool bare = is_named(self, "deflate") && first_byte != GZIP_FIRST_BYTE && (first_byte & 0x8f) != Z_DEFLATED;
    if (inflateInit2(&self->zlib, bare ? -MAX_WBITS : MAX_WBITS + ANY_WRAPPER) != Z_OK) tg_out_of_memory();
    self->started = true;
    return true;
}

/* False when the input is used up or the exchange is over. */
static bool deliver_piece(decoder *self, int64_t at_ns) {
    char piece[PIECE_BYTES];
    z_stream *zlib = &self->zlib;
    zlib->next_out = (Bytef *)piece;
    zlib->avail_out = sizeof piece;
    int status = inflate(zlib, Z_SYNC_FLUSH);
    if (status == Z_MEM_ERROR) tg_out_of_memory();
    size_t length = sizeof piece - zlib->avail_out;
    self->unfinished = status != Z_STREAM_END;
    self->inflated_bytes += (int64_t)length;
    if (status == Z_STREAM_END) inflateReset(zlib); /* Another gzip member may follow. */

    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
        char why[160];
        snprintf(why, sizeof why, "the reply's %s data is corrupt: %s", self->coding,
                 zlib->msg ? zlib->msg : zError(status));
        tg_exchange_fail(self->exchange, TG_NET_MALFORMED, why);
    } else if (self->inflated_bytes > tg_limits.body_bytes && !self->exchange->endless) {
        tg_exchange_fail_by_size(self->exchange, TG_HTTP_BODY_TOO_LARGE);
    } else if (length) {
        self->owner->on_body(self->exchange, (tg_slice){piece, length}, at_ns);
    }
    return self->exchange && (zlib->avail_in || (self->unfinished && length == sizeof piece));
}

static void on_body(tg_exchange *exchange, tg_slice bytes, int64_t at_ns) {
    decoder *self = exchange->decoder;
    if (!self->started && !start(self, (unsigned char)bytes.ptr[0])) {
        char why[160];
        snprintf(why, sizeof why, "the reply's Content-Encoding \"%s\" is not supported; gzip and deflate are",
                 self->coding);
        tg_exchange_fail(exchange, TG_NET_MALFORMED, why);
        return;
    }
    self->zlib.next_in = (const Bytef *)bytes.ptr;
    self->zlib.avail_in = (uInt)bytes.len;
    self->delivering = true;
    while (deliver_piece(self, at_ns)) continue;
    self->delivering = false;
    if (!self->exchange) free_decoder(self);
}

static void on_end(tg_exchange *exchange, int64_t at_ns) {
    bool unfinished = exchange->decoder->unfinished;
    tg_decoder_remove(exchange);
    if (unfinished)
        tg_exchange_fail(exchange, TG_NET_CUT, "its compressed data stops short");
    else
        exchange->handler->on_end(exchange, at_ns);
}

void tg_decoder_on_head(tg_exchange *exchange, const tg_http_head *head) {
    /* A failure needs no stand-in: tg_exchange_fail removes the decoder first. */
    static const tg_exchange_handler stand_in = {.on_body = on_body, .on_end = on_end};
    const tg_exchange_handler *owner = exchange->handler;
    tg_slice coding = tg_http_header(head, TG_LIT("content-encoding"));
    if (coding.len && !tg_slice_eq_nocase(coding, TG_LIT("identity"))) {
        decoder *self = TG_NEW(decoder);
        self->exchange = exchange;
        self->owner = owner;
        tg_safe_copy(coding, self->coding, sizeof self->coding);
        exchange->decoder = self;
        exchange->handler = &stand_in;
    }
    owner->on_head(exchange, head);
}
