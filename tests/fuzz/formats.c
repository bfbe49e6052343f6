/* Targets for events, JSON, text files, tables, and the short values of flags. */
#include "fuzz.h"

#include <jansson.h>
#include <math.h>

#include "base/secret.h"
#include "base/units.h"
#include "diagnose/server_view.h"
#include "format/csv.h"
#include "format/encoding.h"
#include "format/json_items.h"
#include "format/json_scan.h"
#include "format/json_schema.h"
#include "format/json_write.h"
#include "format/protobuf.h"
#include "format/spelling.h"
#include "format/sse.h"
#include "net/listener.h"
#include "net/proxy.h"
#include "run/rule.h"
#include "run/trace_context.h"
#include "workload/spread.h"
#include "workload/stages.h"

#define UTF8_MARK "\xEF\xBB\xBF"

/* Each piece is freed once it is read, so that ASan sees an event that still borrows from it. */
static void add_events(tg_slice stream, size_t piece_size, tg_buf *out) {
    tg_sse sse = {0};
    tg_sse_step step = TG_SSE_MORE;
    while (stream.len && step != TG_SSE_TOO_LARGE) {
        tg_slice piece = tg_slice_first(stream, piece_size);
        stream = tg_slice_after(stream, piece.len);
        char *copy = memcpy(tg_alloc(piece.len, 1), piece.ptr, piece.len);
        piece.ptr = copy;
        for (tg_sse_event event; (step = tg_sse_next(&sse, &piece, &event)) == TG_SSE_EVENT;) {
            tg_buf_printf(out, "%.*s %zu ", TG_SLICE_ARG(event.name), event.data.len);
            tg_buf_add(out, event.data);
        }
        free(copy);
    }
    tg_sse_deinit(&sse);
}

void fuzz_sse(tg_slice input) {
    size_t piece_size = 1 + fuzz_take_choice(&input, 32);
    tg_buf whole = {0}, split = {0};
    add_events(input, SIZE_MAX, &whole);
    add_events(input, piece_size, &split);
    fuzz_check_same(&whole, &split);
}

/* The writer rounds, so a number is checked here and copied as text. */
static void copy_number(tg_slice text, tg_writer *writer) {
    double expected = strtod(fuzz_string(text), NULL), number;
    int64_t whole;
    tg_json as_number = tg_json_over(text), as_whole = as_number;
    CHECK_ON(text, !isfinite(expected) || (tg_json_number(&as_number, &number) && number == expected));
    CHECK_ON(text, !tg_json_integer(&as_whole, &whole) || (double)whole == expected);
    tg_put_raw(writer, NULL, isfinite(expected) ? text : TG_LIT(""));
}

/* NOLINTBEGIN(misc-no-recursion): the scanner has bounded the depth. */
static void copy_value(tg_json *json, tg_writer *writer);

static void copy_object(tg_json *json, tg_writer *writer) {
    CHECK(tg_json_object(json));
    tg_put_object(writer, NULL);
    for (tg_slice key; tg_json_member(json, &key);) {
        tg_buf text = {0};
        tg_json_add_key(json, key, &text);
        tg_put_key(writer, tg_buf_slice(&text));
        tg_buf_deinit(&text);
        copy_value(json, writer);
    }
    tg_put_object_end(writer);
}

static void copy_value(tg_json *json, tg_writer *writer) {
    tg_slice escaped;
    tg_buf text = {0};
    bool truth;
    switch (tg_json_peek(json)) {
    case TG_JSON_OBJECT: copy_object(json, writer); break;
    case TG_JSON_ARRAY:
        CHECK(tg_json_array(json));
        tg_put_array(writer, NULL);
        while (tg_json_item(json)) copy_value(json, writer);
        tg_put_array_end(writer);
        break;
    case TG_JSON_STRING:
        CHECK(tg_json_string(json, &escaped));
        tg_json_unescape(escaped, &text);
        tg_put_slice(writer, NULL, tg_buf_slice(&text));
        break;
    case TG_JSON_NUMBER: copy_number(tg_json_skip(json), writer); break;
    case TG_JSON_BOOL:
        CHECK(tg_json_bool(json, &truth));
        tg_put_bool(writer, NULL, truth);
        break;
    default: tg_json_skip(json); tg_put_null(writer, NULL);
    }
    tg_buf_deinit(&text);
}
/* NOLINTEND(misc-no-recursion) */

static json_t *load(tg_slice text, json_error_t *error) {
    return json_loadb(text.ptr, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, error);
}

/* jansson refuses these, which the grammar allows and the scanner takes on purpose. */
static bool is_stricter_than_the_grammar(const json_error_t *error) {
    enum json_error_code code = json_error_code(error);
    return code == json_error_invalid_utf8 || code == json_error_numeric_overflow ||
           code == json_error_null_byte_in_key || strstr(error->text, "invalid Unicode");
}

static void check_copy(tg_slice text, const json_t *expected) {
    tg_buf out = {0};
    tg_json json = tg_json_over(text);
    copy_value(&json, &(tg_writer){.out = &out, .indented_levels = (unsigned)text.len % 3});
    CHECK(tg_json_done(&json));
    json_error_t error;
    json_t *copy = load(tg_buf_slice(&out), &error);
    CHECK_ON(tg_buf_slice(&out), copy || json_error_code(&error) == json_error_null_byte_in_key);
    CHECK_ON(tg_buf_slice(&out), !expected || json_equal(expected, copy));
    json_decref(copy);
    tg_buf_deinit(&out);
}

static void check_redacted(tg_slice text) {
    static const char *const keys[] = {"null", "65536", "2147483647", "u001b[0m", "true,false"};
    for (size_t i = 0; i < TG_COUNT(keys); i++) tg_secret_register(tg_slice_of(keys[i]));
    tg_buf out = {0};
    tg_secret_add_redacted_json(&out, text);
    CHECK_ON(tg_buf_slice(&out), !strstr(tg_buf_str(&out), "2147483647"));
    fuzz_check_json(&out);
}

void fuzz_json(tg_slice input) {
    tg_json json = tg_json_over(input);
    tg_json_skip(&json);
    bool is_valid = tg_json_done(&json);
    if (json.too_deep) return;
    json_error_t error;
    json_t *expected = load(input, &error);
    /* jansson passes over a NUL after a number or a word. */
    if (expected) CHECK(is_valid || memchr(input.ptr, '\0', input.len));
    if (!expected) CHECK_ON(tg_slice_of(error.text), !is_valid || is_stricter_than_the_grammar(&error));
    if (is_valid) check_copy(input, expected);
    if (is_valid) check_redacted(input);
    json_decref(expected);
}

/* Appends spaces, so that the file's first read ends somewhere within the `length` bytes that follow them. */
static void pad_to_a_seam(tg_buf *file, size_t length, size_t choice) {
    enum { READ_BYTES = 1 << 16 };
    size_t count = READ_BYTES - file->len - choice % (length + 1);
    memset(tg_buf_reserve(file, count), ' ', count);
    file->len += count;
}

static bool add_items(tg_slice content, tg_buf *out) {
    tg_error err = {0};
    tg_json_items items = {.file = tg_text_open(fuzz_file("items.json", content).text, &err)};
    if (!items.file) return false;
    tg_read status;
    tg_slice item;
    for (int64_t line; (status = tg_json_items_next(&items, &item, &line, &err)) == TG_READ_OK;) {
        CHECK_ON(item, tg_json_valid(item));
        tg_buf_printf(out, "%lld %.*s\n", (long long)line, TG_SLICE_ARG(item));
    }
    tg_text_free(items.file);
    return fuzz_explained(status == TG_READ_END, &err);
}

/* A place, and a file of JSON values, which reads the same when that place lies between two reads. */
void fuzz_items(tg_slice input) {
    size_t place = fuzz_take_choice(&input, 256);
    tg_buf file = {0}, items = {0}, again = {0};
    tg_buf_add_str(&file, UTF8_MARK);
    tg_buf_add(&file, input);
    if (add_items(tg_buf_slice(&file), &items)) {
        file.len = strlen(UTF8_MARK);
        pad_to_a_seam(&file, input.len, place);
        tg_buf_add(&file, input);
        CHECK(add_items(tg_buf_slice(&file), &again));
        fuzz_check_same(&items, &again);
    }
    tg_buf_deinit(&file);
    tg_buf_deinit(&items);
}

/* A schema, and a document. */
void fuzz_schema(tg_slice input) {
    tg_error err = {0};
    tg_schema *schema = tg_schema_load(fuzz_file("schema.json", fuzz_take_part(&input)).text, &err);
    if (!fuzz_explained(schema, &err)) return;
    tg_buf why = {0};
    CHECK(tg_schema_check(schema, input, &why) == (why.len == 0));
    tg_buf_deinit(&why);
    tg_schema_free(schema);
}

static bool add_lines(tg_slice content, int64_t padding_lines, tg_buf *out) {
    tg_error err = {0};
    tg_text_file *file = tg_text_open(fuzz_file("lines.txt", content).text, &err);
    if (!fuzz_explained(file, &err)) return false;
    tg_read status;
    for (tg_line line; (status = tg_text_next_line(file, &line, &err)) == TG_READ_OK;) {
        CHECK_ON(line.text, fuzz_is_utf8(line.text));
        tg_buf_printf(out, "%lld %.*s\n", (long long)(line.number - padding_lines), TG_SLICE_ARG(line.text));
    }
    tg_text_free(file);
    return fuzz_explained(status == TG_READ_END, &err);
}

/* Appends nothing unless all of it is text. */
static void add_decoded(tg_slice bytes, size_t piece_size, tg_buf *out) {
    tg_decoder decoder = {0};
    tg_error err;
    bool is_text = tg_decoder_init(&decoder, &bytes, &err);
    for (const char *end = bytes.ptr + bytes.len, *read = bytes.ptr; is_text && read < end;) {
        read += tg_slice_first(tg_slice_between(read, end), piece_size).len;
        bytes = tg_slice_between(bytes.ptr, read);
        is_text = tg_decode(&decoder, &bytes, read == end, out, &err);
    }
    if (!is_text) out->len = 0;
    tg_decoder_deinit(&decoder);
}

/* A file decodes the same in pieces, and has the same lines once it is saved as UTF-8. */
void fuzz_text(tg_slice input) {
    size_t choice = fuzz_take_choice(&input, 256);
    tg_buf whole = {0}, split = {0};
    add_decoded(input, SIZE_MAX, &whole);
    add_decoded(input, 1 + choice % 8, &split);
    fuzz_check_same(&whole, &split);

    tg_buf lines = {0}, saved = {0}, lines_again = {0};
    tg_error err = {0};
    tg_buf_add_str(&saved, UTF8_MARK);
    pad_to_a_seam(&saved, input.len, choice);
    tg_buf_add_char(&saved, '\n');
    if (add_lines(input, 0, &lines) && tg_text_read_all(fuzz_file("whole.txt", input).text, &saved, &err)) {
        CHECK(add_lines(tg_buf_slice(&saved), 1, &lines_again));
        fuzz_check_same(&lines, &lines_again);
    }
    tg_buf_deinit(&lines);
    tg_buf_deinit(&saved);
}

static void add_quoted_row(const tg_csv *csv, tg_slice (*cell_at)(const tg_csv *, size_t), tg_buf *out) {
    for (size_t column = 0; column < tg_csv_width(csv); column++) {
        tg_slice cell = cell_at(csv, column);
        tg_buf_add_str(out, column ? ",\"" : "\"");
        for (size_t i = 0; i < cell.len; i++) {
            if (cell.ptr[i] == '"') tg_buf_add_char(out, '"');
            /* In a file with CRLF, that reads as LF inside a cell too. */
            tg_buf_add_char(out, (char)(cell.ptr[i] == '\r' ? '\n' : cell.ptr[i]));
        }
        tg_buf_add_char(out, '"');
    }
    tg_buf_add_str(out, "\r\n");
}

/* Appends the table with commas, and with every cell in quotes. */
static bool add_table(tg_slice content, tg_buf *header, tg_buf *rows) {
    static const tg_alias aliases[] = {{"prompt", 0, 0}, {"text", 0, 0}, {"count", 1, 0}, {0}};
    tg_error err = {0};
    tg_text_file *file = tg_text_open(fuzz_file("table.csv", content).text, &err);
    if (!file) return false;
    tg_csv *csv = NULL;
    tg_read status = tg_csv_open(file, (tg_csv_layout){.aliases = aliases, .field_count = 2}, NULL, &csv, &err);
    bool has_header = status == TG_READ_OK;
    if (has_header) add_quoted_row(csv, tg_csv_name, header);
    const tg_field *fields;
    for (int64_t line; has_header && (status = tg_csv_next(csv, &fields, &line, &err)) == TG_READ_OK;)
        add_quoted_row(csv, tg_csv_cell, rows);
    if (csv) tg_csv_free(csv);
    tg_text_free(file);
    return fuzz_explained(status != TG_READ_FAILED, &err) && has_header;
}

/* What was read reads the same when it is written out, also where a row lies between two reads. */
void fuzz_csv(tg_slice input) {
    tg_buf file = {0}, rows = {0}, header_again = {0}, rows_again = {0};
    if (add_table(input, &file, &rows)) {
        tg_slice header = fuzz_alone(tg_buf_slice(&file));
        pad_to_a_seam(&file, rows.len, input.len * input.len);
        tg_buf_add_char(&file, '\n');
        tg_buf_add(&file, tg_buf_slice(&rows));
        CHECK_ON(header, add_table(tg_buf_slice(&file), &header_again, &rows_again));
        CHECK_ON(header, tg_slice_eq(header, tg_buf_slice(&header_again)));
        fuzz_check_same(&rows, &rows_again);
    }
    tg_buf_deinit(&file);
    tg_buf_deinit(&rows);
    tg_buf_deinit(&header_again);
}

static void try_rule(tg_slice text) {
    tg_error err = {0};
    tg_rule rule, again;
    if (!fuzz_explained(tg_rule_parse_acceptance(text, &rule, &err), &err)) return;
    CHECK(isfinite(rule.bound) && rule.subject_length < strlen(rule.text));
    if (tg_rule_is_share(&rule)) CHECK(tg_rule_allowed_misses(&rule) >= 0);
    /* A run folder keeps only the text. */
    CHECK(tg_rule_parse_acceptance(tg_slice_of(rule.text), &again, &err));
    CHECK(again.bound == rule.bound && again.rank == rule.rank && again.metric == rule.metric);
}

static void try_units(tg_slice text) {
    tg_error err;
    double number;
    int64_t whole;
    if (tg_parse_number(text, &number, &err))
        CHECK(isfinite(number) && *tg_show_number(number).text && *tg_show_ms(number).text);
    if (tg_parse_integer(text, &whole, &err)) CHECK(*tg_show_count(whole).text);
    if (tg_parse_duration(text, &whole, &err)) CHECK(whole >= 0);
    if (tg_parse_size(text, &whole, &err)) CHECK(whole >= 0 && *tg_show_size(whole).text);
    if (tg_parse_share(text, &number, &err)) CHECK(number >= 0 && number <= 1);
}

static void try_spellings(tg_slice text) {
    tg_readings readings;
    if (tg_read_number(text, 1000000000, &readings)) CHECK(readings.valid[0] || readings.valid[1]);
    tg_date date;
    if (tg_read_date(text, &date)) CHECK(date.unix_ns.valid[0] || date.unix_ns.valid[1]);
    int64_t count;
    if (tg_counts_read(&(tg_counts){0}, text, 1, &count, &(tg_error){0})) CHECK(count >= 0);
}

static void try_loads(tg_slice text) {
    tg_error err;
    tg_stages stages = {0};
    if (tg_stages_parse(text, false, &stages, &err) && tg_stages_are_timed(&stages)) {
        int64_t duration_ns = tg_stages_duration_ns(&stages);
        CHECK(tg_stages_offset_of_area(&stages, tg_stages_area(&stages, duration_ns) / 2) <= duration_ns);
    }
    tg_spread spread;
    if (!tg_spread_parse(text, &spread, &err)) return;
    int64_t length = tg_spread_draw(&spread, &(tg_random){1});
    CHECK(length >= spread.low && length <= spread.high);
}

/* Rules, units, numbers, dates, stages and lengths. */
void fuzz_values(tg_slice input) {
    try_rule(input);
    try_units(input);
    try_spellings(input);
    try_loads(input);
}

static void check_origin_reads_back(const tg_url *url) {
    /* Without a port, these are taken for a slip. */
    if (strcmp(url->host, "http") == 0 || strcmp(url->host, "https") == 0) return;
    tg_buf origin = {0};
    tg_url again;
    tg_url_add_origin(url, &origin);
    CHECK_ON(tg_buf_slice(&origin), tg_url_parse(tg_buf_slice(&origin), &again, &(tg_error){0}));
    CHECK(again.tls == url->tls && again.port == url->port && strcmp(again.host, url->host) == 0);
    tg_buf_deinit(&origin);
}

/* A URL and a NO_PROXY list, which also serve as a traceparent and a tracestate. */
void fuzz_url(tg_slice input) {
    tg_slice text = fuzz_take_part(&input);
    tg_error err = {0};
    tg_url url;
    if (fuzz_explained(tg_url_parse(text, &url, &err), &err)) {
        check_origin_reads_back(&url);
        CHECK(!strpbrk(url.host, "\r\n ") && !strpbrk(fuzz_string(url.path), "\r\n ") &&
              !strpbrk(fuzz_string(url.query), "\r\n "));
        tg_no_proxy_covers(input, &url);
    }
    tg_buf rest = {0};
    tg_url_add_decoded(tg_url_split_credentials(fuzz_string(text), &rest), &rest);
    tg_buf_deinit(&rest);
    free(tg_url_conceal(fuzz_string(text)));
    tg_parse_listen_address(fuzz_string(text), &(tg_listen_address){0}, &err);

    tg_record *record = tg_record_new();
    tg_trace_begin(&(tg_sampler){0}, record, text, input);
    CHECK(record->trace_id.len == 32 && !strpbrk(tg_buf_str(&record->trace_state), "\r\n"));
    tg_record_free(record);
}

/* What a server's metrics page or a collector's answer may hold. */
void fuzz_prometheus(tg_slice input) {
    tg_server_reading reading = tg_server_reading_of(input);
    for (size_t i = 0; i < TG_SERVER_VALUES; i++) CHECK(!(reading.values[i] < 0));
    tg_buf line = {0};
    tg_server_reading_write(&reading, TG_LIT("url"), 1, &line);
    fuzz_check_json(&line);
    CHECK(tg_proto_find(tg_proto_find(input, 1).bytes, 2).bytes.len <= input.len);
}
