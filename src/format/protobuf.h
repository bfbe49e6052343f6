/* Protocol Buffers' wire format: enough to write a message and to pick a field out of one. */
#pragma once

#include "base/buf.h"

void tg_proto_add_varint(tg_buf *out, unsigned field, uint64_t value);
void tg_proto_add_fixed64(tg_buf *out, unsigned field, uint64_t value);
void tg_proto_add_double(tg_buf *out, unsigned field, double value);
/* Also for a string, which must be valid UTF-8, and for a message that is written already. */
void tg_proto_add_bytes(tg_buf *out, unsigned field, tg_slice bytes);
/* What is appended between these two is a message in that field. */
size_t tg_proto_open(tg_buf *out, unsigned field);
void tg_proto_close(tg_buf *out, size_t opened);

typedef struct {
    uint64_t varint;
    tg_slice bytes;
} tg_proto_value;

/* The first field of that number. Zero and empty if there is none, or if the message is broken before it. */
tg_proto_value tg_proto_find(tg_slice message, unsigned field);
