#include "recommend/npy.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/secret.h"
#include "base/units.h"
#include "format/byte_file.h"

enum { MOST_HEADER_BYTES = 1 << 20, VALUES_AT_ONCE = 1 << 16, MOST_AXES = 8 };

static const char save_remedy[] = "save a float32 array of one row for each item with numpy.save";

typedef struct {
    tg_byte_file *file;
    tg_buf bytes; /* the piece that was read last */
    size_t value_bytes;
    bool is_big_endian, is_by_column;
    size_t rows, dimensions;
} reader;

static bool read_piece(reader *npy, size_t count, tg_error *err) {
    npy->bytes.len = 0;
    if (!tg_byte_file_read(npy->file, count, &npy->bytes, err)) return false;
    return npy->bytes.len == count ||
           tg_fail(err, TG_ERR_USAGE, "copy or save it again", "the file ends before its last vector");
}

static uint64_t read_unsigned(const char *bytes, size_t count, bool is_big_endian) {
    uint64_t value = 0;
    for (size_t i = 0; i < count; i++) value = value << 8 | (uint8_t)bytes[is_big_endian ? i : count - 1 - i];
    return value;
}

/* Leaves the header's text in npy->bytes. */
static bool read_header(reader *npy, tg_error *err) {
    if (!tg_byte_file_read(npy->file, 8, &npy->bytes, err)) return false;
    tg_slice start = tg_buf_slice(&npy->bytes);
    if (tg_slice_starts(start, TG_LIT("PK")))
        return tg_fail(err, TG_ERR_USAGE, save_remedy, "this is a zip archive, as numpy.savez and torch.save write");
    if (start.len < 8 || !tg_slice_starts(start, TG_LIT("\x93NUMPY")))
        return tg_fail(err, TG_ERR_USAGE, save_remedy, start.len ? "this is not a .npy file" : "the file is empty");
    int version = (uint8_t)start.ptr[6];
    if (version < 1 || version > 3)
        return tg_fail(err, TG_ERR_USAGE, save_remedy, "version %d of the .npy format is not known", version);
    if (!read_piece(npy, version == 1 ? 2 : 4, err)) return false;
    uint64_t length = read_unsigned(npy->bytes.ptr, npy->bytes.len, false);
    if (length > MOST_HEADER_BYTES) return tg_fail(err, TG_ERR_USAGE, save_remedy, "the header is damaged");
    return read_piece(npy, length, err);
}

/* What follows a key of the header, which is a Python dictionary. */
static tg_slice value_of(tg_slice header, tg_slice key) {
    const char *at = memmem(header.ptr, header.len, key.ptr, key.len);
    tg_slice rest = at ? tg_slice_between(at, header.ptr + header.len) : TG_LIT(""), name;
    return tg_slice_cut(&rest, ':', &name) ? tg_slice_trim(rest) : TG_LIT("");
}

static bool read_type(reader *npy, tg_slice text, tg_error *err) {
    tg_slice type = TG_LIT("");
    if (text.len && (*text.ptr == '\'' || *text.ptr == '"')) {
        tg_slice rest = tg_slice_after(text, 1);
        tg_slice_cut(&rest, *text.ptr, &type);
    }
    const char *name = type.ptr;
    if (type.len == 3 && (name[0] == '<' || name[0] == '>') && name[1] == 'f' &&
        (name[2] == '2' || name[2] == '4' || name[2] == '8')) {
        npy->is_big_endian = name[0] == '>';
        npy->value_bytes = (size_t)(name[2] - '0');
        return true;
    }
    char shown[24];
    tg_safe_copy(type.len ? type : text, shown, sizeof shown);
    return tg_fail(err, TG_ERR_USAGE, "convert it, as in numpy.stack(vectors).astype(\"float32\")",
                   "the array's type is \"%s\", and not float16, float32 or float64", shown);
}

/* Gives the number of axes, or -1 if this is no tuple of numbers. */
static int read_axes(tg_slice text, int64_t axes[MOST_AXES]) {
    tg_slice inside, axis;
    if (!tg_slice_starts(text, TG_LIT("(")) || !tg_slice_cut(&text, ')', &inside)) return -1;
    int count = 0;
    for (inside = tg_slice_after(inside, 1); tg_slice_trim(inside).len; count++) {
        tg_slice_cut(&inside, ',', &axis);
        axis = tg_slice_trim(axis);
        if (tg_slice_ends(axis, TG_LIT("L"))) axis.len--; /* as Python 2 wrote it */
        tg_error ignored;
        if (count == MOST_AXES || !tg_parse_integer(axis, &axes[count], &ignored) || axes[count] < 0) return -1;
    }
    return count;
}

static bool read_shape(reader *npy, tg_slice text, tg_error *err) {
    int64_t axes[MOST_AXES];
    int count = read_axes(text, axes);
    if (count < 0) return tg_fail(err, TG_ERR_USAGE, save_remedy, "the header is damaged");
    if (count != 2)
        return tg_fail(err, TG_ERR_USAGE, "reshape it to (items, dimensions)", "the array has %d %s, and not 2", count,
                       count == 1 ? "axis" : "axes");
    if ((size_t)axes[0] != npy->rows)
        return tg_fail(err, TG_ERR_USAGE,
                       (size_t)axes[1] == npy->rows ? "transpose it: each item is a row"
                                                    : "give one row for each item, in the order of the items' file",
                       "the array has %s rows, but there are %s items", tg_show_count(axes[0]).text,
                       tg_show_count((int64_t)npy->rows).text);
    if (!axes[1] || axes[1] > TG_MOST_DIMENSIONS)
        return tg_fail(err, TG_ERR_USAGE, save_remedy, "the vectors have %s dimensions, and not 1 to %s",
                       tg_show_count(axes[1]).text, tg_show_count(TG_MOST_DIMENSIONS).text);
    npy->dimensions = (size_t)axes[1];
    return true;
}

static bool read_layout(reader *npy, tg_error *err) {
    tg_slice header = tg_buf_slice(&npy->bytes), order = value_of(header, TG_LIT("fortran_order"));
    npy->is_by_column = tg_slice_starts(order, TG_LIT("True"));
    if (!npy->is_by_column && !tg_slice_starts(order, TG_LIT("False")))
        return tg_fail(err, TG_ERR_USAGE, save_remedy, "the header is damaged");
    return read_type(npy, value_of(header, TG_LIT("descr")), err) &&
           read_shape(npy, value_of(header, TG_LIT("shape")), err);
}

static float from_half(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static float value_at(const reader *npy, size_t place) {
    const char *bytes = npy->bytes.ptr + place * npy->value_bytes;
    if (npy->value_bytes == 2) return from_half(read_unsigned(bytes, 2, npy->is_big_endian));
    if (npy->value_bytes == 4) {
        union {
            uint32_t bits;
            float value;
        } single = {(uint32_t)read_unsigned(bytes, 4, npy->is_big_endian)};
        return single.value;
    }
    union {
        uint64_t bits;
        double value;
    } wide = {read_unsigned(bytes, 8, npy->is_big_endian)};
    return (float)wide.value;
}

static bool read_values(reader *npy, float *values, tg_error *err) {
    size_t total = npy->rows * npy->dimensions;
    for (size_t done = 0; done < total;) {
        size_t count = total - done < VALUES_AT_ONCE ? total - done : VALUES_AT_ONCE;
        if (!read_piece(npy, count * npy->value_bytes, err)) return false;
        for (size_t i = 0; i < count; i++, done++)
            values[npy->is_by_column ? done % npy->rows * npy->dimensions + done / npy->rows : done] = value_at(npy, i);
    }
    npy->bytes.len = 0;
    if (!tg_byte_file_read(npy->file, 1, &npy->bytes, err)) return false;
    return !npy->bytes.len || tg_fail(err, TG_ERR_USAGE, save_remedy, "more bytes follow the array");
}

static bool check_finite(const tg_matrix *matrix, tg_error *err) {
    for (size_t i = 0; i < matrix->rows * matrix->dimensions; i++) {
        if (isfinite(matrix->values[i])) continue;
        size_t row = i / matrix->dimensions;
        return tg_fail(
            err, TG_ERR_USAGE, "embed that item again, or give it a row of zeros to leave it without a vector",
            "row %zu holds %s, at [%zu, %zu]", row + 1,
            isnan(matrix->values[i]) ? "NaN" : "infinity or a number too large", row, i % matrix->dimensions);
    }
    return true;
}

bool tg_npy_read(const char *path, size_t rows, tg_matrix *matrix, tg_error *err) {
    reader npy = {.file = tg_byte_file_open(path, err), .rows = rows};
    *matrix = (tg_matrix){0};
    bool ok = npy.file && read_header(&npy, err) && read_layout(&npy, err);
    if (ok) {
        float *values = tg_alloc(rows, npy.dimensions * sizeof *values);
        *matrix = (tg_matrix){values, rows, npy.dimensions};
        ok = read_values(&npy, values, err) && check_finite(matrix, err);
    }
    if (npy.file) tg_byte_file_free(npy.file);
    tg_buf_deinit(&npy.bytes);
    if (ok) return true;
    tg_matrix_deinit(matrix);
    tg_error_locate(err, "%s", path);
    return false;
}
