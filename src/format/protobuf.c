#include "format/protobuf.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { LONGEST_VARINT = 10 };

static size_t write_varint(uint64_t value, char *out) {
    size_t length = 0;
    for (; value >= 0x80; value >>= 7) out[length++] = (char)(value | 0x80);
    out[length++] = (char)value;
    return length;
}

static void add_varint(tg_buf *out, uint64_t value) {
    char *room = tg_buf_reserve(out, LONGEST_VARINT);
    out->len += write_varint(value, room);
}

void tg_proto_add_varint(tg_buf *out, unsigned field, uint64_t value) {
    add_varint(out, field << 3 | VARINT);
    add_varint(out, value);
}

void tg_proto_add_fixed64(tg_buf *out, unsigned field, uint64_t value) {
    char bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)(value >> 8 * i);
    add_varint(out, field << 3 | FIXED64);
    tg_buf_add(out, (tg_slice){bytes, sizeof bytes});
}

void tg_proto_add_double(tg_buf *out, unsigned field, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    tg_proto_add_fixed64(out, field, bits);
}

void tg_proto_add_bytes(tg_buf *out, unsigned field, tg_slice bytes) {
    add_varint(out, field << 3 | DELIMITED);
    add_varint(out, bytes.len);
    tg_buf_add(out, bytes);
}

/* Leaves one byte for the length, which is enough for most. */
size_t tg_proto_open(tg_buf *out, unsigned field) {
    add_varint(out, field << 3 | DELIMITED);
    tg_buf_add_char(out, 0);
    return out->len;
}

void tg_proto_close(tg_buf *out, size_t opened) {
    char length[LONGEST_VARINT];
    size_t size = out->len - opened, extra = write_varint(size, length) - 1;
    if (extra) {
        tg_buf_reserve(out, extra);
        memmove(out->ptr + opened + extra, out->ptr + opened, size);
        out->len += extra;
    }
    memcpy(out->ptr + opened - 1, length, extra + 1);
}

static bool take_varint(tg_slice *rest, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < rest->len && i < LONGEST_VARINT; i++) {
        *value |= (uint64_t)(rest->ptr[i] & 0x7F) << 7 * i;
        if (rest->ptr[i] & 0x80) continue;
        *rest = tg_slice_after(*rest, i + 1);
        return true;
    }
    return false;
}

static bool take_value(tg_slice *rest, uint64_t type, tg_proto_value *value) {
    uint64_t size = type == FIXED64 ? 8 : 4;
    if (type == VARINT) return take_varint(rest, &value->varint);
    if (type == DELIMITED ? !take_varint(rest, &size) : type != FIXED64 && type != FIXED32) return false;
    if (size > rest->len) return false;
    value->bytes = tg_slice_first(*rest, size);
    *rest = tg_slice_after(*rest, size);
    return true;
}

tg_proto_value tg_proto_find(tg_slice message, unsigned field) {
    for (uint64_t tag; take_varint(&message, &tag);) {
        tg_proto_value value = {0};
        if (!take_value(&message, tag & 7, &value)) break;
        if (tag >> 3 == field) return value;
    }
    return (tg_proto_value){0};
}
