/* The cost of building an index and of retrieving from it, without vectors, on a simulated shop.
 * study_retrieval FOLDER ITEMS EVENTS writes items.csv, events.csv and shop.idx there. Times are CPU times. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/random.h"
#include "recommend/index_build.h"
#include "recommend/retrieve.h"

enum { SESSIONS = 500, HISTORY = 30, CART = 3, WANTED = 20, WORDS = 30000, BASKET = 8, BASKETS_EACH = 3 };

static tg_random chance = {1};

/* A few are drawn very often, as with words and with sales. */
static uint32_t skewed(size_t count) { return (uint32_t)pow((double)count, tg_random_unit(&chance)) - 1; }

static FILE *create(tg_path path, const char *header) {
    FILE *file = fopen(path.text, "w");
    if (!file || fputs(header, file) < 0) {
        perror(path.text);
        exit(1);
    }
    return file;
}

static void write_items(tg_path path, size_t count) {
    FILE *file = create(path, "item_id,title,price,stock,category\n");
    for (size_t item = 0; item < count; item++) {
        (void)fprintf(file, "%zu,", item);
        for (int word = 0; word < 6; word++) (void)fprintf(file, "w%u ", skewed(WORDS));
        (void)fprintf(file, ",%zu,%zu,c%zu\n", item % 1000, item % 5, item % 997);
    }
    (void)fclose(file);
}

/* One event in a hundred is a bot's, all in one basket. */
static void write_events(tg_path path, size_t count, size_t items) {
    FILE *file = create(path, "user_id,item_id,timestamp,basket_id\n");
    for (size_t event = 0; event < count; event++) {
        size_t basket = event / BASKET, user = basket % (count / BASKET / BASKETS_EACH + 1);
        size_t item = event % 2 ? skewed(items) : tg_random_below(&chance, items);
        bool is_bot = event % 100 == 0;
        (void)fprintf(file, "u%zu,%zu,%zu,%zu\n", is_bot ? 0 : user, item, 1700000000 + basket, is_bot ? 0 : basket);
    }
    (void)fclose(file);
}

static int by_time(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return a < b ? -1 : a > b;
}

static void time_sessions(const tg_index *index, const char *name, const char *filter_json, bool has_query) {
    tg_error err;
    tg_filter *filter = tg_filter_parse(index, tg_slice_of(filter_json), &err);
    tg_retriever *retriever = tg_retriever_new();
    int64_t times_ns[SESSIONS];
    for (size_t session = 0; session < SESSIONS; session++) {
        uint32_t items[HISTORY + CART];
        for (size_t i = 0; i < TG_COUNT(items); i++) items[i] = skewed(tg_index_item_count(index));
        char query[40] = "";
        if (has_query) snprintf(query, sizeof query, "w%u w%u", skewed(WORDS), skewed(WORDS));
        tg_shopper shopper = {{items, HISTORY}, {items + HISTORY, CART}, .filter = filter, .query = tg_slice_of(query)};
        tg_retrieved found[WANTED];
        int64_t start_ns = tg_thread_cpu_ns();
        tg_retrieve(retriever, index, &shopper, found, WANTED);
        times_ns[session] = tg_thread_cpu_ns() - start_ns;
    }
    qsort(times_ns, SESSIONS, sizeof *times_ns, by_time);
    printf("%-28s p50 %.3f ms  p99 %.3f ms\n", name, tg_ns_to_ms(times_ns[SESSIONS / 2 - 1]),
           tg_ns_to_ms(times_ns[SESSIONS * 99 / 100 - 1]));
    tg_retriever_free(retriever);
    tg_filter_free(filter);
}

int main(int argc, char **argv) {
    size_t item_count = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
    if (item_count < 2) {
        (void)fputs("usage: study_retrieval FOLDER ITEMS EVENTS\n", stderr);
        return 2;
    }
    tg_path items = tg_path_in(argv[1], "items.csv"), events = tg_path_in(argv[1], "events.csv");
    tg_path out = tg_path_in(argv[1], "shop.idx");
    write_items(items, item_count);
    write_events(events, strtoul(argv[3], NULL, 10), item_count);

    tg_error err;
    int64_t start_ns = tg_thread_cpu_ns();
    bool built = tg_index_build_files(items.text, events.text, out.text, &err);
    int64_t built_ns = tg_thread_cpu_ns();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    tg_index *index = built ? tg_index_open(out.text, &err) : NULL;
    if (!index) {
        (void)fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("simulated shop: build %.1f s, peak %ld MiB; open %.2f s\n", tg_ns_to_s(built_ns - start_ns),
           usage.ru_maxrss / 1024, tg_ns_to_s(tg_thread_cpu_ns() - built_ns));
    time_sessions(index, "history and cart", "{}", false);
    time_sessions(index, "with a query", "{}", true);
    time_sessions(index, "in stock", "{\"stock\":true}", false);
    time_sessions(index, "one category of 997", "{\"category\":\"c5\"}", false);
    time_sessions(index, "a range that nothing meets", "{\"price\":{\"lt\":0}}", false);
    time_sessions(index, "wide conditions that clash",
                  "{\"price\":{\"gt\":0,\"lt\":500},\"stock\":{\"eq\":0,\"gt\":0}}", false);
    tg_index_close(index);
    return 0;
}
