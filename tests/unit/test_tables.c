#include <stdlib.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "format/csv.h"
#include "format/json_items.h"
#include "format/json_write.h"
#include "format/spelling.h"
#include "format/spool.h"
#include "sample_files.h"
#include "support.h"

enum { NONE = -999 };

TEST(a_number_has_a_reading_for_each_decimal_mark) {
    static const struct {
        const char *text;
        int64_t with_point, with_comma; /* in thousandths */
    } rows[] = {
        {"12", 12000, 12000},       {" -3 ", -3000, -3000},     {"12.5", 12500, NONE},       {"12,5", NONE, 12500},
        {"1.234", 1234, 1234000},   {"1,234", 1234000, 1234},   {"0.234", 234, NONE},        {"1,234.5", 1234500, NONE},
        {"1.234,5", NONE, 1234500}, {"1 234,5", NONE, 1234500}, {"1’234", 1234000, 1234000}, {"4.808e3", 4808000, NONE},
        {"1E+2", 100000, 100000},   {"１２", 12000, 12000},     {"1234.567", 1234567, NONE}, {"1,23,456", NONE, NONE},
        {"1,2345.6", NONE, NONE},   {"NaN", NONE, NONE},        {"inf", NONE, NONE},         {"0x10", NONE, NONE},
        {"", NONE, NONE},           {".", NONE, NONE},          {"1e99", NONE, NONE},        {"2024-01-31", NONE, NONE},
    };
    for (size_t i = 0; i < TG_COUNT(rows); i++) {
        tg_readings number;
        tg_read_number(tg_slice_of(rows[i].text), 1000, &number);
        assert_int_equal(number.valid[0] ? number.value[0] : NONE, rows[i].with_point);
        assert_int_equal(number.valid[1] ? number.value[1] : NONE, rows[i].with_comma);
    }
}

TEST(every_spelling_of_a_date_gives_the_same_instant) {
    static const char *const spellings[] = {"%Y-%m-%d %H:%M:%S.2500000",    "%Y-%m-%dT%H:%M:%S,25Z",
                                            "%Y/%m/%d %H:%M:%S.25+00:00",   "%d.%m.%Y %H:%M:%S.25",
                                            "%d %b %Y %H:%M:%S.25 UTC",     "%B %d, %Y, %I:%M:%S.25 %p",
                                            "%a, %d %b %Y %H:%M:%S.25 GMT", "%d/%b/%Y:%H:%M:%S.25 +0000",
                                            "%d/%m/%Y %H:%M:%S.25",         "%m/%d/%Y %I:%M:%S.25%p"};
    tg_random random = {1};
    for (int round = 0; round < 2000; round++) {
        time_t instant = (time_t)tg_random_below(&random, 4102444800);
        struct tm parts;
        gmtime_r(&instant, &parts);
        for (size_t i = 0; i < TG_COUNT(spellings); i++) {
            char text[64];
            tg_date date;
            assert_true(tg_read_date((tg_slice){text, strftime(text, sizeof text, spellings[i], &parts)}, &date));
            int reading = i + 1 == TG_COUNT(spellings);
            assert_true(date.unix_ns.valid[reading]);
            assert_int_equal(date.unix_ns.value[reading], instant * TG_SECOND + 250 * TG_MS);
        }
    }
}

TEST(zones_shift_a_date_and_impossible_dates_are_refused) {
    tg_date date;
    assert_true(tg_read_date(TG_LIT("1970-01-02 00:00-05:30"), &date));
    assert_int_equal(date.unix_ns.value[0], (86400 + 19800) * TG_SECOND);
    static const char *const wrong[] = {"2023-02-29",
                                        "2024-13-01",
                                        "2024-01-31 24:00",
                                        "2024-01-31 10:61",
                                        "2024-01-31 13:00 PM",
                                        "2024-01-31 10:00 EST",
                                        "24-01-31",
                                        "17:03.9",
                                        "Total",
                                        "1969-12-31",
                                        "2024-01-31x",
                                        "Jan Feb 2024"};
    for (size_t i = 0; i < TG_COUNT(wrong); i++) assert_false(tg_read_date(tg_slice_of(wrong[i]), &date));
}

static void add_random_text(tg_random *random, tg_buf *out) {
    static const char *const parts[] = {"a", "\"", ",", ";", "\t", "\n", " ", "é", "\\", "]", "a few more words"};
    tg_buf_add_char(out, 'x');
    for (uint64_t left = tg_random_below(random, 30); left; left--)
        tg_buf_add_str(out, parts[tg_random_below(random, TG_COUNT(parts))]);
}

static void add_quoted(tg_buf *out, tg_slice text) {
    tg_buf_add_char(out, '"');
    for (size_t i = 0; i < text.len; i++)
        tg_buf_add(out, text.ptr[i] == '"' ? TG_LIT("\"\"") : (tg_slice){text.ptr + i, 1});
    tg_buf_add_char(out, '"');
}

/* Enough rows for many to straddle the reader's chunks. */
enum { ROWS = 4000 };

static void assert_table_reads_back(const char *path, uint64_t seed) {
    static const tg_alias aliases[] = {{"said", 0, 0}, {0}};
    tg_error err;
    tg_text_file *file = tg_text_open(path, &err);
    tg_csv *csv;
    assert_int_equal(tg_csv_open(file, (tg_csv_layout){.aliases = aliases, .field_count = 1}, NULL, &csv, &err),
                     TG_READ_OK);
    tg_random random = {seed};
    tg_buf text = {0};
    const tg_field *fields;
    int64_t line, expected_line = 2;
    for (int i = 0; i < ROWS; i++, text.len = 0) {
        add_random_text(&random, &text);
        assert_int_equal(tg_csv_next(csv, &fields, &line, &err), TG_READ_OK);
        assert_slice(fields[0].text, tg_buf_str(&text));
        assert_int_equal(line, expected_line);
        expected_line += 1 + tg_count_line_ends(tg_buf_slice(&text));
    }
    assert_int_equal(tg_csv_next(csv, &fields, &line, &err), TG_READ_END);
    tg_buf_deinit(&text);
    tg_csv_free(csv);
    tg_text_free(file);
}

TEST(random_cells_read_back_in_every_saved_form) {
    for (int form = 0; form < SAVED_FORMS; form++) {
        char separator = ",;\t"[form % 3];
        tg_random random = {(uint64_t)form};
        tg_buf table = {0}, text = {0};
        tg_buf_printf(&table, "id%cSaid\n", separator);
        for (int i = 0; i < ROWS; i++, text.len = 0) {
            add_random_text(&random, &text);
            tg_buf_printf(&table, "%d%c", i, separator);
            add_quoted(&table, tg_buf_slice(&text));
            tg_buf_add_char(&table, '\n');
        }
        assert_table_reads_back(sample_saved_as("a.csv", tg_buf_str(&table), form), (uint64_t)form);
        tg_buf_deinit(&table);
        tg_buf_deinit(&text);
    }
}

static void add_random_item(tg_random *random, tg_buf *out) {
    tg_buf text = {0};
    add_random_text(random, &text);
    tg_buf_add_str(out, "{\"a\":[false,1.5e3,\"\\u00e9");
    tg_json_escape(tg_buf_slice(&text), out);
    tg_buf_add_str(out, "\"]}");
    tg_buf_deinit(&text);
}

TEST(json_items_read_back_from_an_array_and_from_lines) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        bool is_array = seed % 2;
        tg_random random = {seed};
        tg_buf text = {0};
        for (int i = 0; i < ROWS; i++) {
            tg_buf_add_str(&text, !is_array ? "\n" : i ? " ,\r\n" : "[\n");
            add_random_item(&random, &text);
        }
        tg_buf_add_str(&text, is_array ? "]" : "");
        tg_error err;
        tg_json_items items = {.file = tg_text_open(sample_file("a.json", tg_buf_str(&text)), &err)};
        random = (tg_random){seed};
        tg_slice item;
        int64_t line;
        for (int i = 0; i < ROWS; i++) {
            text.len = 0;
            add_random_item(&random, &text);
            assert_int_equal(tg_json_items_next(&items, &item, &line, &err), TG_READ_OK);
            assert_slice(item, tg_buf_str(&text));
            assert_int_equal(line, i + 2);
        }
        assert_int_equal(tg_json_items_next(&items, &item, &line, &err), TG_READ_END);
        tg_text_free(items.file);
        tg_buf_deinit(&text);
    }
}

static int compare_words(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

TEST(a_spool_sorts_more_than_it_may_hold) {
    enum { COUNT = 150001 };
    uint64_t *words = tg_alloc(COUNT, sizeof *words), *sorted = tg_alloc(COUNT, sizeof *words);
    tg_random random = {5};
    tg_spool spool = {0};
    for (size_t i = 0; i < COUNT; i++) {
        words[i] = tg_random_below(&random, COUNT);
        tg_spool_add(&spool, &words[i], sizeof *words);
    }
    tg_error err;
    assert_true(tg_spool_sort(&spool, (tg_sorting){sizeof *words, 200000, compare_words}, &err));
    assert_true(spool.has_file && spool.tail.len);
    assert_true(tg_spool_read(&spool, 0, sorted, COUNT * sizeof *words, &err));
    qsort(words, COUNT, sizeof *words, compare_words);
    assert_int_equal(memcmp(sorted, words, COUNT * sizeof *words), 0);
    tg_spool_deinit(&spool);
    free(words);
    free(sorted);
}

TEST(a_spool_that_cannot_be_written_names_the_folder) {
    static const char block[1 << 20];
    setenv("TMPDIR", "/dev/null/none", 1);
    tg_spool spool = {0};
    tg_spool_add(&spool, block, sizeof block);
    tg_error err;
    assert_false(tg_spool_check(&spool, &err));
    assert_contains(err.message, "cannot write a temporary file in /dev/null/none");
    tg_spool_deinit(&spool);
    unsetenv("TMPDIR");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_has_a_reading_for_each_decimal_mark),
        cmocka_unit_test(every_spelling_of_a_date_gives_the_same_instant),
        cmocka_unit_test(zones_shift_a_date_and_impossible_dates_are_refused),
        cmocka_unit_test(random_cells_read_back_in_every_saved_form),
        cmocka_unit_test(json_items_read_back_from_an_array_and_from_lines),
        cmocka_unit_test(a_spool_sorts_more_than_it_may_hold),
        cmocka_unit_test(a_spool_that_cannot_be_written_names_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
