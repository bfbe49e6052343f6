#include <fnmatch.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/units.h"
#include "format/json_scan.h"
#include "format/rows.h"
#include "llm/tokens.h"
#include "run/folder_read.h"
#include "run/pool.h"
#include "workload/trace_store.h"
#include "workload/trace_times.h"

enum { TIME, INPUT, OUTPUT, HASH_IDS, TEXT, WHOLE_REQUEST, FIELD_COUNT };
enum { ANY_TABLE, MOONCAKE, AZURE, BURSTGPT };
enum { MOONCAKE_BLOCK_TOKENS = 512, LARGEST_BLOCK_TOKENS = 4096 };

static const struct {
    const char *name;
    int64_t unit_ns; /* of a time that is a plain number */
} formats[] = {[ANY_TABLE] = {"csv", 0},
               [MOONCAKE] = {"mooncake", TG_MS},
               [AZURE] = {"azure", 0},
               [BURSTGPT] = {"burstgpt", TG_SECOND}};

/* A time's detail is its unit, and a length's is the format that it gives away. */
static const tg_alias aliases[] = {
    {"timestampns", TIME, 1},
    {"timestampus", TIME, TG_US},
    {"timestampms", TIME, TG_MS},
    {"timestamps", TIME, TG_SECOND},
    {"timestamp", TIME, 0},
    {"time", TIME, 0},
    {"inputlength", INPUT, MOONCAKE},
    {"contexttokens", INPUT, AZURE},
    {"requesttokens", INPUT, BURSTGPT},
    {"inputtokens", INPUT, ANY_TABLE},
    {"prompttokens", INPUT, ANY_TABLE},
    {"outputlength", OUTPUT, MOONCAKE},
    {"generatedtokens", OUTPUT, AZURE},
    {"responsetokens", OUTPUT, BURSTGPT},
    {"outputtokens", OUTPUT, ANY_TABLE},
    {"completiontokens", OUTPUT, ANY_TABLE},
    {"hashids", HASH_IDS, 0},
    {"textinput", TEXT, MOONCAKE},
    {"text", TEXT, MOONCAKE},
    {"prompt", TEXT, ANY_TABLE},
    {"messages", WHOLE_REQUEST, 0},
    {"payload", WHOLE_REQUEST, 0},
    {0},
};

typedef struct {
    tg_trace *trace;
    tg_rows rows;
    tg_times times;
    int64_t format;
    bool unit_is_assumed, saw_part_of_unit;
    uint32_t unfit_blocks; /* the sizes, each a bit, that do not give some row its number of ids */
    int64_t overfull_line; /* the first with more ids than blocks of Mooncake's size */
    tg_occurrences without_input, without_output;
    tg_buf hash_ids, text;
} reader;

static int64_t format_of(const tg_field *fields) {
    static const unsigned telling[] = {INPUT, TEXT, OUTPUT};
    for (size_t i = 0; i < TG_COUNT(telling); i++)
        if (fields[telling[i]].alias && fields[telling[i]].alias->detail) return fields[telling[i]].alias->detail;
    return ANY_TABLE;
}

static bool read_time(reader *from, const tg_field *time, tg_stored_arrival *arrival, tg_error *err) {
    if (!tg_field_has_value(time))
        return tg_fail(err, TG_ERR_USAGE, "give every row its time; prompts without times go to --dataset",
                       "this row has no timestamp");
    bool names_unit = time->alias->detail && !tg_slice_eq_nocase(tg_slice_trim(time->name), TG_LIT("timestamps"));
    int64_t unit_ns = names_unit ? time->alias->detail : formats[from->format].unit_ns;
    if (!tg_times_read(&from->times, time->text, unit_ns, from->rows.line, arrival->time_ns, err))
        return tg_field_blame(time, err);
    from->unit_is_assumed = !names_unit && !from->times.are_dates;
    from->saw_part_of_unit |= unit_ns && arrival->time_ns[from->times.ruled_out[0]] % unit_ns;
    return true;
}

/* Only equality matters, and ids may be hashes beyond what a double holds, so their digits are mixed into one word. */
static bool read_hash_id(tg_slice text, uint64_t *id) {
    if (!text.len || strchr("[{ntf", text.ptr[0])) return false; /* It must be a number or a string. */
    if (text.ptr[0] == '"') text = (tg_slice){text.ptr + 1, text.len - 2};
    if (tg_slice_ends(text, TG_LIT(".0"))) text.len -= 2;
    *id = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint64_t digit = (uint64_t)(text.ptr[i] - '0');
        *id = digit < 10 && *id < UINT64_MAX / 11 ? *id * 10 + digit : tg_mix(*id + 1) + digit;
    }
    return text.len > 0;
}

static bool read_hash_ids(const tg_field *field, tg_buf *out, tg_error *err) {
    if (!tg_field_has_value(field)) return true;
    tg_json json = tg_json_over(field->text);
    bool valid = tg_json_array(&json);
    for (uint64_t id = 0; valid && tg_json_item(&json); tg_buf_add(out, (tg_slice){(const char *)&id, sizeof id}))
        valid = read_hash_id(tg_json_skip(&json), &id);
    if (valid && tg_json_done(&json)) return true;
    tg_error_set(err, TG_ERR_USAGE, "write it as in [0, 41, 42]", "%s is not a list of ids",
                 tg_excerpt_of(field->text).text);
    return tg_field_blame(field, err);
}

static void narrow_block_size(reader *from, int64_t tokens) {
    int64_t ids = (int64_t)(from->hash_ids.len / sizeof(uint64_t));
    if (!ids || tokens <= 0) return;
    for (uint32_t size = 1; size <= LARGEST_BLOCK_TOKENS; size *= 2)
        if (ids != (tokens + size - 1) / size && ids != tokens / size) from->unfit_blocks |= size;
    if (!from->overfull_line && (ids - 1) * MOONCAKE_BLOCK_TOKENS >= tokens) from->overfull_line = from->rows.line;
}

static bool take_row(void *user, const tg_field *fields, tg_error *err) {
    reader *from = user;
    if (!from->trace->facts.rows) from->format = format_of(fields);
    if (fields[WHOLE_REQUEST].json.len && !fields[INPUT].alias)
        return tg_fail(err, TG_ERR_USAGE, "give its length as input_length, or send the file with --dataset",
                       "a trace cannot replay \"%s\"", fields[WHOLE_REQUEST].alias->name);
    tg_stored_arrival arrival = {.order = from->trace->facts.rows};
    from->hash_ids.len = from->text.len = 0;
    if (!read_time(from, &fields[TIME], &arrival, err) ||
        !tg_rows_count(&from->rows, &fields[INPUT], &arrival.input_tokens, err) ||
        !tg_rows_count(&from->rows, &fields[OUTPUT], &arrival.output_tokens, err) ||
        !read_hash_ids(&fields[HASH_IDS], &from->hash_ids, err) || !tg_field_add_text(&fields[TEXT], &from->text, err))
        return false;
    narrow_block_size(from, arrival.input_tokens);
    if (arrival.input_tokens < 0 && from->text.len)
        arrival.input_tokens = tg_estimate_tokens(tg_buf_slice(&from->text));
    if (arrival.input_tokens < 0) tg_occurs(&from->without_input, from->rows.line);
    if (arrival.output_tokens < 0) tg_occurs(&from->without_output, from->rows.line);
    tg_trace_add(from->trace, arrival, tg_buf_slice(&from->hash_ids), tg_buf_slice(&from->text));
    return true;
}

/* Other traces use Mooncake's keys with smaller blocks. The number of ids for each length tells. */
static bool decide_block_size(const reader *from, tg_notes *notes, tg_error *err) {
    if (!from->overfull_line) return true;
    uint32_t size = MOONCAKE_BLOCK_TOKENS;
    while (from->unfit_blocks & size) size /= 2;
    if (!size) {
        tg_error_set(err, TG_ERR_USAGE, "give one id for each block of 512 tokens",
                     "there are too many hash_ids for this length, and no other block size fits every row");
        return tg_text_blame(from->rows.file, from->overfull_line, err);
    }
    from->trace->block_tokens = size;
    tg_notes_add(notes, "%s: by their number, its hash_ids stand for blocks of %u tokens",
                 tg_text_path(from->rows.file), size);
    return true;
}

static void note_assumptions(const reader *from, tg_notes *notes) {
    const char *path = tg_text_path(from->rows.file);
    tg_notes_add_count(notes, path, "rows without an input length", from->without_input);
    tg_notes_add_count(notes, path, "rows without an output length", from->without_output);
    if (from->format == MOONCAKE && from->unit_is_assumed && (from->saw_part_of_unit || from->overfull_line))
        tg_notes_add(notes, "%s: its times were read as milliseconds; if they are seconds, name them timestamp_s",
                     path);
}

static bool load_rows(tg_trace *trace, tg_text_file *file, tg_notes *notes, tg_error *err) {
    reader from = {.trace = trace, .rows = {.file = file, .layout = {aliases, FIELD_COUNT, .key_field = TIME}}};
    tg_read status = tg_rows_start(&from.rows, err);
    if (status == TG_READ_END)
        tg_rows_fail_header(&from.rows, "timestamp", "name a Mooncake, Azure or BurstGPT trace, or a run folder", err);
    bool valid = status == TG_READ_OK && tg_rows_read(&from.rows, take_row, &from, notes, err) &&
                 tg_times_decide(&from.times, file, from.rows.counts.has_decimal_point, &trace->reading, notes, err) &&
                 decide_block_size(&from, notes, err);
    if (valid) note_assumptions(&from, notes);
    trace->facts.format = from.format == ANY_TABLE && from.rows.is_json ? "jsonl" : formats[from.format].name;
    tg_rows_deinit(&from.rows);
    tg_buf_deinit(&from.hash_ids);
    tg_buf_deinit(&from.text);
    return valid;
}

typedef struct {
    tg_trace *trace;
    int64_t warmups, timeless;
    int64_t prompt_bytes, prompt_tokens; /* of the prompts for which both are known */
    tg_buf hash_ids;
} record_reader;

/* A gateway hashes a prompt by its bytes. Images are far out of proportion to their tokens, and are not counted. */
static void take_prompt(record_reader *from, const tg_record *record) {
    enum { MOST_BYTES_PER_TOKEN = 16 };
    tg_slice hashes = tg_buf_slice(&record->prefix_hashes);
    tg_error ignored;
    from->hash_ids.len = 0;
    if (!hashes.len || !read_hash_ids(&(tg_field){.text = hashes}, &from->hash_ids, &ignored)) return;
    int64_t bytes = tg_min(record->prompt_bytes, INT32_MAX), tokens = record->tokens.input;
    if (tokens < bytes / MOST_BYTES_PER_TOKEN || tokens > bytes) return;
    from->prompt_bytes += bytes;
    from->prompt_tokens += tokens;
}

static int64_t tokens_per_block(const record_reader *from) {
    const double usual_tokens_per_byte = 0.25;
    double per_byte =
        from->prompt_bytes > 0 ? (double)from->prompt_tokens / (double)from->prompt_bytes : usual_tokens_per_byte;
    return (int64_t)(per_byte * TG_PREFIX_BLOCK_BYTES + 0.5);
}

static void take_record(void *user, const tg_record *record) {
    record_reader *from = user;
    if (record->warmup) {
        from->warmups++;
    } else if (record->start_us < 0 || record->start_us > INT64_MAX / TG_US) {
        from->timeless++;
    } else {
        /* What a failed call had put out so far is not the length of its reply. */
        tg_stored_arrival arrival = {
            .time_ns = {record->start_us * TG_US},
            .order = record->id,
            .input_tokens = tg_min(record->tokens.input, INT32_MAX),
            .output_tokens = tg_record_failed(record) ? TG_UNKNOWN : tg_min(record->tokens.output, INT32_MAX)};
        take_prompt(from, record);
        tg_trace_add(from->trace, arrival, tg_buf_slice(&from->hash_ids), TG_LIT(""));
    }
}

/* From the open file, or else from the pool. */
static bool load_records(tg_trace *trace, const char *path, tg_text_file *file, tg_run_pool *pool, tg_notes *notes,
                         tg_error *err) {
    record_reader from = {.trace = trace};
    tg_record_visit visit = {.on_record = take_record, .user = &from};
    trace->facts.format = "tailgate";
    bool valid = file ? tg_read_records(file, &visit, err) : tg_run_pool_read(pool, take_record, &from, err);
    tg_buf_deinit(&from.hash_ids);
    if (!valid) return false;
    trace->block_tokens = tokens_per_block(&from);
    if (from.timeless)
        return tg_fail(err, TG_ERR_USAGE, "mend or remove them", "%s: records without a start_us: %s", path,
                       tg_show_count(from.timeless).text);
    if (from.warmups) tg_notes_add(notes, "%s: warm-up requests, left out: %s", path, tg_show_count(from.warmups).text);
    if (visit.cut_short) tg_notes_add(notes, "%s: its last record is cut short and was left out", path);
    return true;
}

static bool load_folder(tg_trace *trace, const char *path, tg_notes *notes, tg_error *err) {
    tg_run_pool pool;
    bool valid = tg_run_pool_open(&pool, &path, 1, err) && load_records(trace, path, NULL, &pool, notes, err);
    for (size_t i = 0; i < pool.notes.count; i++) tg_notes_add(notes, "%s", pool.notes.items[i].message);
    for (size_t i = 0; i < pool.warnings.count; i++) tg_notes_add(notes, "%s", pool.warnings.items[i].message);
    tg_run_pool_deinit(&pool);
    return valid;
}

static bool load_file(tg_trace *trace, tg_text_file *file, tg_notes *notes, tg_error *err) {
    const char *path = tg_text_path(file);
    if (fnmatch("*requests*.jsonl", path, 0) == 0) tg_text_allow_cut_end(file);
    tg_slice start;
    if (!tg_text_peek(file, 1 << 16, &start, err)) return false;
    bool holds_records = tg_json_find(start, TG_LIT("start_us")).len > 0;
    if (!(holds_records ? load_records(trace, path, file, NULL, notes, err) : load_rows(trace, file, notes, err)))
        return false;
    tg_text_add_notes(file, notes);
    return true;
}

bool tg_trace_load(tg_trace *trace, const char *path, tg_notes *notes, tg_error *err) {
    trace->block_tokens = MOONCAKE_BLOCK_TOKENS;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) return load_folder(trace, path, notes, err);
    tg_text_file *file = tg_text_open(path, err);
    bool valid = file && load_file(trace, file, notes, err);
    tg_text_free(file);
    return valid;
}
