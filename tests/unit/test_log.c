#include <dirent.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "gateway/prefix.h"
#include "run/folder_read.h"
#include "run/folder_write.h"
#include "sample_files.h"
#include "support.h"
#include "telemetry/log.h"
#include "telemetry/log_files.h"
#include "workload/trace.h"

static tg_error err;
static tg_path folder;
static tg_log_settings settings;
static atomic_int troubles, recoveries;
static int64_t next_id;
static tg_prefix_salt salt;

static void on_trouble(void *user, const char *what, const tg_error *problem) {
    (void)user, (void)what;
    if (problem) err = *problem;
    ++*(problem ? &troubles : &recoveries);
}

static void use_folder(const char *name, int64_t segment_bytes, int64_t keep_bytes) {
    tg_slice_copy(tg_slice_of(sample_path(name)), folder.text, sizeof folder.text);
    settings = (tg_log_settings){folder.text, segment_bytes, keep_bytes, 0};
    troubles = recoveries = 0;
}

static tg_log *open_log(void) {
    tg_log *log = tg_log_open(&settings, "serve", on_trouble, NULL, &err);
    assert_non_null(log);
    next_id = tg_log_first_id(log);
    salt = tg_prefix_salt_draw();
    return log;
}

static tg_log_counts close_log(tg_log *log) { return tg_log_close(log, 30 * TG_SECOND); }

static void put(tg_log *log, int count, const tg_prompt_parts *prompt) {
    tg_record *record = tg_record_new();
    for (int i = 0; i < count; i++) {
        record->id = next_id++;
        tg_buf_add_str(&record->labels, "{\"caller\":\"shop\"}");
        if (prompt) tg_prefix_hashes_set(record, prompt, &salt);
        record->start_us = record->id;
        record->e2e_ns = TG_MS;
        record->tokens.input = record->prompt_bytes / 2;
        tg_log_add(log, record);
        tg_record_reset(record);
    }
    tg_log_flush(log);
    tg_record_free(record);
}

static tg_log_counts await_handled(tg_log *log, int64_t count) {
    for (int64_t give_up_at_ns = tg_now_ns() + 30 * TG_SECOND;; usleep(1000)) {
        tg_log_counts counts = tg_log_count(log);
        if (counts.written + counts.failed >= count) return counts;
        assert_true(tg_now_ns() < give_up_at_ns);
    }
}

typedef struct {
    int64_t count, first_id, last_id;
} contents;

static void take(void *user, const tg_record *record) {
    contents *found = user;
    if (found->count++)
        assert_true(record->id > found->last_id);
    else
        found->first_id = record->id;
    found->last_id = record->id;
    assert_slice(tg_buf_slice(&record->labels), "{\"caller\":\"shop\"}");
}

static contents read_back(void) {
    contents found = {0};
    assert_true(tg_folder_read_records(folder.text, &(tg_record_visit){.on_record = take, .user = &found}, &err));
    return found;
}

static int64_t size_of_segments(void) {
    int64_t total = 0;
    DIR *listing = opendir(folder.text);
    assert_non_null(listing);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat status;
        if (!strstr(entry->d_name, "requests") || fstatat(dirfd(listing), entry->d_name, &status, 0) != 0) continue;
        assert_in_range(status.st_size, 0, settings.segment_bytes);
        total += status.st_size;
    }
    if (listing) closedir(listing);
    return total;
}

TEST(a_log_rotates_and_keeps_the_newest_records) {
    use_folder("rotating/log", 4096, 20000);
    tg_log *log = open_log();
    put(log, 500, NULL);
    assert_int_equal(close_log(log).written, 500);
    assert_in_range(size_of_segments(), 20000 - 2 * 4096, 20000);
    contents found = read_back();
    assert_true(found.first_id > 0 && found.last_id == 499 && found.count == 500 - found.first_id);
}

TEST(a_reader_gets_whole_records_while_segments_come_and_go) {
    use_folder("live", 1024, 4096);
    tg_log *log = open_log();
    put(log, 2000, NULL);
    while (tg_log_count(log).written < 2000) read_back();
    assert_int_equal(read_back().last_id, 1999);
    close_log(log);
}

TEST(a_log_goes_on_after_a_kill_wherever_the_last_line_was_cut) {
    const int cuts[] = {0, 1, 2, 100};
    for (size_t i = 0; i < TG_COUNT(cuts); i++) {
        use_folder((char[]){'k', (char)('0' + i), '\0'}, 1 << 20, 1 << 30);
        tg_log *log = open_log();
        put(log, 10, NULL);
        close_log(log);
        assert_int_equal(truncate(tg_path_in(folder.text, TG_RECORDS_FILE).text, size_of_segments() - cuts[i]), 0);
        for (int restart = 0; restart < 3; restart++) {
            log = open_log();
            put(log, restart ? 5 : 0, NULL);
            close_log(log);
        }
        contents found = read_back();
        assert_int_equal(found.count, cuts[i] > 1 ? 19 : 20);
        assert_int_equal(found.last_id, 19);
    }
}

TEST(a_second_writer_and_another_run_are_refused) {
    use_folder("taken", 4096, 20000);
    tg_log *log = open_log();
    assert_null(tg_log_open(&settings, "serve", NULL, NULL, &err));
    assert_contains(err.message, "another process is writing the log");
    assert_false(tg_folder_check_free(folder.text, &err));
    close_log(log);

    use_folder("bench", 4096, 20000);
    tg_folder run;
    tg_manifest manifest;
    tg_manifest_init(&manifest);
    assert_true(tg_folder_create(&run, folder.text, &manifest, &err));
    tg_folder_deinit(&run);
    assert_null(tg_log_open(&settings, "serve", NULL, NULL, &err));
    assert_contains(err.message, "holds a run that is not a log");
}

TEST(a_full_disk_is_reported_once_and_counted_and_writing_resumes) {
    use_folder("full", 1 << 20, 1 << 30);
    tg_log *log = open_log();
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){3000, usual.rlim_max});
    put(log, 20, NULL);
    await_handled(log, 20);
    put(log, 20, NULL);
    tg_log_counts while_full = await_handled(log, 40);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_in_range(while_full.written, 1, 10);
    assert_contains(err.remedy, "free some space");
    put(log, 5, NULL);
    tg_log_counts counts = close_log(log);
    assert_true(troubles == 1 && recoveries == 1);
    assert_int_equal(counts.failed, 40 - while_full.written);
    assert_int_equal(read_back().count, while_full.written + 5);
}

TEST(a_disk_that_hangs_costs_records_and_no_time) {
    use_folder("hung", 1024, 1 << 30);
    tg_log *log = open_log();
    tg_path next = tg_path_in(folder.text, "requests.1.jsonl");
    assert_int_equal(mkfifo(next.text, 0600), 0); /* Opening it waits for a reader. */
    put(log, 10, NULL);
    while (!size_of_segments()) usleep(1000);
    tg_record *large = tg_record_new();
    tg_buf_printf(&large->labels, "{%*s}", 1 << 20, "");
    int64_t offered = 10;
    for (; !tg_log_count(log).dropped && offered < 1000; offered++) {
        tg_log_add(log, large);
        tg_log_flush(log);
    }
    tg_record_free(large);
    tg_log_counts counts = tg_log_close(log, 10 * TG_MS);
    assert_int_equal(counts.dropped, 1);
    assert_int_equal(counts.failed, offered - 1);
}

TEST(old_records_go_also_from_a_quiet_log) {
    const int64_t day_ns = 86400 * TG_SECOND, now_ns = tg_wall_ns();
    use_folder("aging", 1 << 20, 1 << 30);
    settings.keep_ns = 8 * day_ns;
    tg_log_files files;
    assert_true(tg_log_files_open(&files, &settings, "serve", &err));
    assert_true(tg_log_files_append(&files, &(tg_slice){"{}\n", 3}, now_ns, &err));
    tg_log_files_retire(&files, now_ns + 7 * day_ns);
    assert_int_equal(size_of_segments(), 3);
    tg_log_files_retire(&files, now_ns + 9 * day_ns);
    assert_int_equal(size_of_segments(), 0);
    tg_log_files_close(&files);
}

static char text[3 * TG_PREFIX_BLOCK_BYTES + 100];

static tg_prompt_parts prompt_that_differs_at(size_t place) {
    memset(text, 'x', sizeof text);
    text[place] = 'y';
    tg_prompt_parts prompt = {0};
    tg_prompt_parts_offer(&prompt, TG_LIT("messages"), (tg_slice){text + 300, sizeof text - 300});
    tg_prompt_parts_offer(&prompt, TG_LIT("user"), TG_LIT("\"no part of the prompt\""));
    tg_prompt_parts_offer(&prompt, TG_LIT("system"), (tg_slice){text, 300});
    return prompt;
}

TEST(a_replay_shares_the_prefixes_that_the_prompts_shared) {
    const size_t places[] = {sizeof text - 1, sizeof text - 2, 1100, 600, 10}, shared_blocks[] = {3, 3, 2, 1, 0, 0};
    use_folder("prefixes", 1 << 20, 1 << 30);
    tg_log *log = open_log();
    for (size_t i = 0; i <= TG_COUNT(places); i++) {
        if (i == TG_COUNT(places)) { /* The first prompt again, under another salt. */
            close_log(log);
            log = open_log();
        }
        tg_prompt_parts prompt = prompt_that_differs_at(places[i % TG_COUNT(places)]);
        put(log, 1, &prompt);
    }
    close_log(log);
    tg_notes notes = {0};
    tg_trace *trace = tg_trace_open(folder.text, &notes, &err);
    tg_trace_row first = {0}, row = {0};
    assert_true(tg_trace_read(trace, 0, &first, &err));
    for (size_t i = 0; i < TG_COUNT(shared_blocks); i++) {
        assert_true(tg_trace_read(trace, (int64_t)i, &row, &err));
        assert_true(row.hash_id_count == 3 && row.block_tokens == TG_PREFIX_BLOCK_BYTES / 2);
        for (size_t block = 0; block < 3; block++)
            assert_int_equal(row.hash_ids[block] == first.hash_ids[block], block < shared_blocks[i]);
    }
    tg_trace_row_deinit(&first);
    tg_trace_row_deinit(&row);
    tg_trace_free(trace);
}

TEST(prefix_hashes_are_those_of_openssl) {
    salt = tg_prefix_salt_draw();
    tg_prompt_parts prompt = prompt_that_differs_at(700);
    tg_record *record = tg_record_new();
    tg_prefix_hashes_set(record, &prompt, &salt);
    OSSL_PARAM params[] = {OSSL_PARAM_uint("size", &(unsigned){8}), OSSL_PARAM_uint("c-rounds", &(unsigned){1}),
                           OSSL_PARAM_uint("d-rounds", &(unsigned){3}), OSSL_PARAM_END};
    tg_buf expected = {0};
    __uint128_t sums[3] = {0};
    for (size_t blocks = 1; blocks <= 3; blocks++) {
        uint64_t hash, pair[2];
        for (size_t i = 0; i < TG_COUNT(salt.words); i += 2) {
            memcpy(pair, text + (blocks - 1) * TG_PREFIX_BLOCK_BYTES + i * sizeof *pair, sizeof pair);
            sums[blocks - 1] += (__uint128_t)(pair[0] + salt.words[i]) * (pair[1] + salt.words[i + 1]);
        }
        assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, params, salt.sip, sizeof salt.sip, (unsigned char *)sums,
                                  blocks * sizeof *sums, (unsigned char *)&hash, sizeof hash, NULL));
        tg_buf_printf(&expected, "%c%llu", blocks == 1 ? '[' : ',', (unsigned long long)(hash >> 16));
    }
    tg_buf_add_char(&expected, ']');
    assert_slice(tg_buf_slice(&record->prefix_hashes), tg_buf_str(&expected));
    tg_buf_deinit(&expected);
    tg_record_free(record);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_rotates_and_keeps_the_newest_records),
        cmocka_unit_test(a_reader_gets_whole_records_while_segments_come_and_go),
        cmocka_unit_test(a_log_goes_on_after_a_kill_wherever_the_last_line_was_cut),
        cmocka_unit_test(a_second_writer_and_another_run_are_refused),
        cmocka_unit_test(a_full_disk_is_reported_once_and_counted_and_writing_resumes),
        cmocka_unit_test(a_disk_that_hangs_costs_records_and_no_time),
        cmocka_unit_test(old_records_go_also_from_a_quiet_log),
        cmocka_unit_test(a_replay_shares_the_prefixes_that_the_prompts_shared),
        cmocka_unit_test(prefix_hashes_are_those_of_openssl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
