#include <pthread.h>

#include "base/alloc.h"
#include "run/record_json.h"
#include "support.h"
#include "telemetry/record_queue.h"

enum { THREADS = 3, RECORDS_EACH = 2000 };

static void write_each(void *lines, const tg_record *first) {
    for (const tg_record *record = first; record; record = record->next) tg_record_write(record, lines);
}

static void fill(tg_record *record, int64_t id) {
    tg_record_reset(record);
    record->id = id;
    tg_buf_printf(&record->model, "model \"%*s\"", (int)(id % 40), "");
    if (id % 3) tg_buf_add_str(&record->labels, "{\"a\":1}");
    for (int64_t gap = 0; gap < (id == 7 ? 100000 : id % 5); gap++) tg_record_add_gap(record, UINT32_MAX - gap);
    record->try_count = (size_t)id % 30;
    record->tries = tg_grow(record->tries, &record->try_capacity, 30, sizeof *record->tries);
    for (size_t i = 0; i < record->try_count; i++)
        record->tries[i] = (tg_record_attempt){.upstream = "a", .model = "m", .e2e_ns = INT64_MAX - id};
}

TEST(copies_come_out_whole_and_in_order_after_their_record_has_changed) {
    tg_record_queue *queue = tg_record_queue_new(32 << 20);
    tg_record *record = tg_record_new();
    tg_buf expected = {0}, actual = {0};
    for (int64_t id = 0; id < 1000; id++) {
        fill(record, id);
        tg_record_write(record, &expected);
        tg_record_queue_add(queue, record);
        if (id % 400 == 0) tg_record_queue_drain(queue, write_each, &actual);
    }
    tg_record_free(record);
    tg_record_queue_drain(queue, write_each, &actual);
    assert_true(tg_slice_eq(tg_buf_slice(&actual), tg_buf_slice(&expected)));
    tg_buf_deinit(&expected);
    tg_buf_deinit(&actual);
    tg_record_queue_free(queue);
}

static void *add_records(void *queue) {
    tg_record *record = tg_record_new();
    for (int i = 0; i < RECORDS_EACH; i++) tg_record_queue_add(queue, record);
    tg_record_free(record);
    return NULL;
}

static void count_each(void *count, const tg_record *first) {
    for (const tg_record *record = first; record; record = record->next) ++*(int64_t *)count;
}

TEST(a_full_queue_counts_what_it_drops_and_recovers) {
    const size_t most_bytes = 1 << 20;
    tg_record_queue *queue = tg_record_queue_new(most_bytes);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) assert_int_equal(pthread_create(&threads[i], NULL, add_records, queue), 0);
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    int64_t taken = 0, later = 0;
    tg_record_queue_drain(queue, count_each, &taken);
    assert_in_range(taken, 1, most_bytes / sizeof(tg_record));
    assert_int_equal(taken + tg_record_queue_dropped(queue), THREADS * RECORDS_EACH);
    add_records(queue);
    tg_record_queue_drain(queue, count_each, &later);
    assert_int_equal(later, taken);
    tg_record_queue_free(queue);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_come_out_whole_and_in_order_after_their_record_has_changed),
        cmocka_unit_test(a_full_queue_counts_what_it_drops_and_recovers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
