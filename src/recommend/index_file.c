#include "recommend/index_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/random.h"
#include "base/write.h"
#include "recommend/retrieve.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file is little-endian and is used where it lies");

#define MAGIC "TGINDEX\n"
enum { ALIGNMENT = 64, EMBEDDING_TEXTS = 2 };

typedef struct {
    uint64_t rows, starts_at, entries_at;
} place;

typedef struct {
    char magic[8];
    uint32_t format;
    uint32_t checksum; /* CRC-32 of all that follows it */
    uint64_t size, dimensions;
    place places[TG_TABLE_COUNT];
} header;

enum { ANY = -1, ONE = -2 };
/* With these, checking a file is the same walk for every table. */
static const struct {
    size_t entry_size;
    int rows;      /* as many as this table has, or ANY or ONE */
    int refers_to; /* each entry starts with the number of a row of this table, unless ANY */
    bool has_gaps; /* or with TG_NO_ITEM */
} shapes[TG_TABLE_COUNT] = {
    [TG_IDS] = {1, ANY, ANY, false},
    [TG_ID_SLOTS] = {sizeof(uint32_t), ANY, TG_IDS, true},
    [TG_TITLES] = {1, TG_IDS, ANY, false},
    [TG_IMAGE_URLS] = {1, TG_IDS, ANY, false},
    [TG_KEYS] = {1, ANY, ANY, false},
    [TG_KEY_SLOTS] = {sizeof(uint32_t), ANY, TG_KEYS, true},
    [TG_VALUES] = {1, ANY, ANY, false},
    [TG_VALUE_SLOTS] = {sizeof(uint32_t), ANY, TG_VALUES, true},
    [TG_ATTRIBUTES] = {sizeof(tg_stored_attribute), TG_IDS, TG_VALUES, false},
    [TG_HOLDERS] = {sizeof(uint32_t), TG_VALUES, TG_IDS, false},
    [TG_NUMBERS] = {sizeof(tg_scored_item), TG_KEYS, TG_IDS, false},
    [TG_USERS] = {1, ANY, ANY, false},
    [TG_USER_SLOTS] = {sizeof(uint32_t), ANY, TG_USERS, true},
    [TG_HISTORIES] = {sizeof(uint32_t), TG_USERS, TG_IDS, false},
    [TG_WORDS] = {1, ANY, ANY, false},
    [TG_WORD_SLOTS] = {sizeof(uint32_t), ANY, TG_WORDS, true},
    [TG_POSTINGS] = {sizeof(tg_scored_item), TG_WORDS, TG_IDS, false},
    [TG_NEIGHBOURS] = {sizeof(tg_neighbour), TG_IDS, TG_IDS, false},
    [TG_POPULARITY] = {sizeof(float), ONE, ANY, false},
    [TG_POPULAR] = {sizeof(uint32_t), ONE, TG_IDS, false},
    [TG_EMBEDDING] = {1, ANY, ANY, false},
    [TG_VECTORS] = {1, ONE, ANY, false},
};

static uint32_t add_to_checksum(uint32_t checksum, tg_slice bytes) {
    return bytes.len ? (uint32_t)crc32_z(checksum, (const Bytef *)bytes.ptr, bytes.len) : checksum;
}

static bool fits(tg_slice bytes, uint64_t at, uint64_t count, size_t size) {
    return at % ALIGNMENT == 0 && at <= bytes.len && count <= (bytes.len - at) / size;
}

static bool find_table(tg_slice bytes, place where, size_t entry_size, tg_index_table *table) {
    if (where.rows >= TG_NO_ITEM || !fits(bytes, where.starts_at, where.rows + 1, sizeof(uint64_t))) return false;
    const uint64_t *starts = (const void *)(bytes.ptr + where.starts_at);
    for (size_t row = 0; row < where.rows; row++)
        if (starts[row] > starts[row + 1]) return false;
    if (starts[0] || !fits(bytes, where.entries_at, starts[where.rows], entry_size)) return false;
    *table = (tg_index_table){starts, bytes.ptr + where.entries_at, where.rows};
    return true;
}

static bool has_its_shape(const tg_index_table *tables, size_t name) {
    tg_index_table table = tables[name];
    int rows = shapes[name].rows, refers_to = shapes[name].refers_to;
    if (rows != ANY && table.rows != (rows == ONE ? 1 : tables[rows].rows)) return false;
    for (size_t i = 0; refers_to != ANY && i < tg_table_length(table); i++) {
        uint32_t row;
        memcpy(&row, (const char *)table.entries + i * shapes[name].entry_size, sizeof row);
        if (row >= tables[refers_to].rows && !(shapes[name].has_gaps && row == TG_NO_ITEM)) return false;
    }
    return true;
}

static bool is_share(float value) { return value >= 0 && value <= 1; }

static bool has_sound_entries(const tg_index_table *tables) {
    size_t items = tables[TG_IDS].rows;
    bool sound = items && tg_table_length(tables[TG_POPULARITY]) == items &&
                 tg_table_length(tables[TG_POPULAR]) == items && tables[TG_EMBEDDING].rows == EMBEDDING_TEXTS + 1;
    for (size_t i = 0; sound && i < items; i++) sound = is_share(TG_ROW(float, tables[TG_POPULARITY], 0)[i]);
    for (size_t i = 0; sound && i < tg_table_length(tables[TG_POSTINGS]); i++)
        sound = is_share(TG_ROW(tg_scored_item, tables[TG_POSTINGS], 0)[i].score);
    for (size_t i = 0; sound && i < tg_table_length(tables[TG_ATTRIBUTES]); i++)
        sound = TG_ROW(tg_stored_attribute, tables[TG_ATTRIBUTES], 0)[i].key < tables[TG_KEYS].rows;
    for (size_t i = 0; sound && i < tg_table_length(tables[TG_NEIGHBOURS]); i++) {
        uint16_t because = TG_ROW(tg_neighbour, tables[TG_NEIGHBOURS], 0)[i].because;
        sound = because >= TG_BECAUSE_TOGETHER && because <= TG_BECAUSE_ALIKE;
    }
    for (size_t i = 0; sound && i < EMBEDDING_TEXTS; i++)
        sound = tg_slice_ends(tg_row_text(tables[TG_EMBEDDING], i), TG_LIT("\0"));
    return sound;
}

static bool fail_damaged(tg_error *err, const char *how) {
    return tg_fail(err, TG_ERR_USAGE, "copy it again, or rebuild it with `tailgate index`", "the index is damaged: %s",
                   how);
}

static bool check_header(tg_slice bytes, tg_error *err) {
    const header *head = (const void *)bytes.ptr;
    if (!tg_slice_starts(bytes, tg_slice_first(TG_LIT(MAGIC), bytes.len)))
        return tg_fail(err, TG_ERR_USAGE, "name a file that `tailgate index` wrote", "it is not an index");
    if (bytes.len >= offsetof(header, checksum) && head->format > TG_INDEX_FORMAT)
        return tg_fail(err, TG_ERR_USAGE, "upgrade Tailgate, or rebuild the index with this version",
                       "the index has format %" PRIu32 ", which is newer than this version's format %d", head->format,
                       TG_INDEX_FORMAT);
    if (bytes.len < sizeof *head || bytes.len < head->size) return fail_damaged(err, "it is cut short");
    if (head->format != TG_INDEX_FORMAT || bytes.len != head->size ||
        head->checksum != add_to_checksum(0, tg_slice_after(bytes, offsetof(header, size))))
        return fail_damaged(err, "its checksum does not match");
    return true;
}

static bool open_vectors(tg_index *index, uint64_t dimensions, tg_error *err) {
    tg_index_table texts = index->tables[TG_EMBEDDING];
    index->embedding =
        (tg_index_embedding){dimensions, TG_ROW(char, texts, 0), TG_ROW(char, texts, 1), tg_row_text(texts, 2)};
    tg_slice bytes = tg_row_text(index->tables[TG_VECTORS], 0);
    if (bytes.len && !(index->vectors = tg_vectors_open(bytes, tg_index_item_count(index), err)))
        return fail_damaged(err, "its vectors are not sound");
    bool agrees =
        index->vectors ? tg_vectors_dimensions(index->vectors) == dimensions : dimensions <= TG_MOST_DIMENSIONS;
    return agrees || fail_damaged(err, "its vectors have other dimensions than it says");
}

static bool read_tables(tg_index *index, tg_slice bytes, tg_error *err) {
    const header *head = (const void *)bytes.ptr;
    for (size_t name = 0; name < TG_TABLE_COUNT; name++)
        if (!find_table(bytes, head->places[name], shapes[name].entry_size, &index->tables[name]))
            return fail_damaged(err, "a table lies outside the file");
    for (size_t name = 0; name < TG_TABLE_COUNT; name++)
        if (!has_its_shape(index->tables, name)) return fail_damaged(err, "its tables do not agree");
    if (!has_sound_entries(index->tables)) return fail_damaged(err, "a value is out of range");
    return open_vectors(index, head->dimensions, err);
}

tg_index *tg_index_open(const char *path, tg_error *err) {
    tg_index *index = TG_NEW(tg_index);
    tg_slice bytes;
    index->file = tg_map_file(path, &bytes, err);
    if (index->file && check_header(bytes, err) && read_tables(index, bytes, err)) return index;
    tg_error_locate(err, "%s", path);
    tg_index_close(index);
    return NULL;
}

void tg_index_close(tg_index *index) {
    if (!index) return;
    tg_vectors_close(index->vectors);
    tg_unmap_file(index->file);
    free(index);
}

static bool fail_write(const char *path, tg_error *err) {
    return tg_fail(err, TG_ERR_RUN,
                   tg_is_out_of_space(errno) ? "free some space; the old index and the new one need room together"
                                             : "choose a folder that exists and may be written to",
                   "cannot write %s: %s", path, strerror(errno));
}

/* A link stays a link: the file that it leads to is replaced. */
static tg_path resolve(const char *path) {
    tg_path resolved;
    if (!realpath(path, resolved.text)) tg_slice_copy(tg_slice_of(path), resolved.text, sizeof resolved.text);
    return resolved;
}

static tg_path folder_of(tg_path path) {
    tg_path folder;
    tg_slice_copy(tg_slice_of(dirname(path.text)), folder.text, sizeof folder.text);
    return folder;
}

static bool starts_like_an_index(const char *path) {
    char start[sizeof MAGIC - 1];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    ssize_t count = read(fd, start, sizeof start);
    close(fd);
    return count >= 0 && memcmp(start, MAGIC, (size_t)count) == 0;
}

bool tg_index_check_destination(const char *path, tg_error *err) {
    struct stat status;
    if (stat(path, &status) == 0 && !(S_ISREG(status.st_mode) && starts_like_an_index(path)))
        return tg_fail(err, TG_ERR_USAGE, "choose another name for the index, or remove that first",
                       "%s exists and is not an index, so it is not overwritten", path);
    return access(folder_of(resolve(path)).text, W_OK | X_OK) == 0 || fail_write(path, err);
}

/* The header, then each table's starts and entries, with padding before each. */
enum { PIECE_COUNT = 1 + 4 * TG_TABLE_COUNT };

static uint64_t add_piece(header *head, tg_slice **next, const void *bytes, size_t size) {
    static const char zeros[ALIGNMENT];
    size_t padding = -head->size % ALIGNMENT;
    *(*next)++ = (tg_slice){zeros, padding};
    *(*next)++ = (tg_slice){bytes, size};
    head->size += padding + size;
    return head->size - size;
}

static void lay_out(const tg_index_table *tables, header *head, tg_slice pieces[PIECE_COUNT]) {
    memcpy(head->magic, MAGIC, sizeof head->magic);
    head->size = sizeof *head;
    pieces[0] = (tg_slice){(const char *)head, sizeof *head};
    tg_slice *next = pieces + 1;
    for (size_t name = 0; name < TG_TABLE_COUNT; name++) {
        tg_index_table table = tables[name];
        place *where = &head->places[name];
        where->rows = table.rows;
        where->starts_at = add_piece(head, &next, table.starts, (table.rows + 1) * sizeof(uint64_t));
        where->entries_at = add_piece(head, &next, table.entries, tg_table_length(table) * shapes[name].entry_size);
    }
    head->checksum = add_to_checksum(0, tg_slice_after(pieces[0], offsetof(header, size)));
    for (size_t i = 1; i < PIECE_COUNT; i++) head->checksum = add_to_checksum(head->checksum, pieces[i]);
}

static bool fill(int fd, const tg_slice pieces[PIECE_COUNT], const char *replaced) {
    struct stat old;
    if (stat(replaced, &old) == 0) fchmod(fd, old.st_mode & 0777); /* It holds users' histories. */
    for (size_t i = 0; i < PIECE_COUNT; i++)
        if (!tg_write_all(fd, pieces[i])) return false;
    return fsync(fd) == 0;
}

static void sync_folder(tg_path file) {
    int fd = open(folder_of(file).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return;
    (void)fsync(fd);
    close(fd);
}

bool tg_index_write(const tg_index_table tables[TG_TABLE_COUNT], size_t dimensions, const char *path,
                    int64_t *size_bytes, tg_error *err) {
    header head = {.format = TG_INDEX_FORMAT, .dimensions = dimensions};
    tg_slice pieces[PIECE_COUNT];
    lay_out(tables, &head, pieces);
    *size_bytes = (int64_t)head.size;

    sigset_t all, before; /* Signals wait, so that none leaves the temporary file behind. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    tg_path final = resolve(path);
    tg_buf temporary = {0};
    tg_buf_printf(&temporary, "%s.%08" PRIx32 ".tmp", final.text, (uint32_t)tg_random_entropy());
    int fd = open(tg_buf_str(&temporary), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool written = fd >= 0 && fill(fd, pieces, final.text);
    if (fd >= 0 && close(fd) != 0) written = false;
    written = (written && rename(temporary.ptr, final.text) == 0) || fail_write(path, err);
    if (written) sync_folder(final);
    if (!written && fd >= 0) unlink(temporary.ptr);
    tg_buf_deinit(&temporary);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}
