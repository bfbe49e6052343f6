#include "recommend/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"

enum { USER, ITEM, TIME, BASKET, FIELD_COUNT };

static const tg_alias aliases[] = {
    {"userid", USER, 0},
    {"customerid", USER, 0},
    {"visitorid", USER, 0},
    {"user", USER, 0},
    {"itemid", ITEM, 0},
    {"productid", ITEM, 0},
    {"sku", ITEM, 0},
    {"item", ITEM, 0},
    {"timestamp", TIME, 0},
    {"eventtime", TIME, 0},
    {"createdat", TIME, 0},
    {"datetime", TIME, 0},
    {"ts", TIME, 0},
    {"date", TIME, 0},
    {"time", TIME, 0},
    {"basketid", BASKET, 0},
    {"orderid", BASKET, 0},
    {"sessionid", BASKET, 0},
    {0},
};

/* A time may have two readings: a date with the day or the month first, and a number as Unix time or as a
 * spreadsheet's count of days. Until the whole file has decided, an event keeps the second in `order`. */
typedef struct {
    tg_events *events;
    tg_index_table ids, id_slots;
    tg_rows rows;
    tg_buf text, guest;
    int64_t ruled_out_on[2]; /* the first line that a reading fails on */
    int64_t doubtful_date_on;
    tg_occurrences timeless, ownerless;
    tg_excerpt first_unknown;
    bool has_column[FIELD_COUNT];
    tg_names unread_columns;
} reader;

static bool read_counted_time(tg_slice text, tg_readings *seconds) {
    enum { DAY_S = 86400, DAYS_BEFORE_1970 = 25569, DAYS_BEFORE_2100 = 73051 };
    tg_readings number;
    if (!tg_read_number(text, 1, &number)) return false;
    int reading = !number.valid[0];
    int64_t count = number.value[reading];
    *seconds = (tg_readings){.valid = {true}, .value = {count}};
    /* Milliseconds, microseconds or nanoseconds, whichever gives a year before 2106. */
    while (seconds->value[0] > UINT32_MAX) seconds->value[0] /= 1000;
    seconds->valid[1] = count > DAYS_BEFORE_1970 && count < DAYS_BEFORE_2100 && tg_read_number(text, DAY_S, &number);
    if (seconds->valid[1]) seconds->value[1] = number.value[reading] - (int64_t)DAYS_BEFORE_1970 * DAY_S;
    if (count >= DAYS_BEFORE_2100) *seconds = (tg_readings){{true, true}, {seconds->value[0], seconds->value[0]}};
    return count >= 0;
}

/* 20240131 and 20240131173000 would pass for Unix times in 1970. */
static bool read_compact_date(tg_slice text, tg_date *date) {
    if ((text.len != 8 && text.len != 14) ||
        !(tg_slice_starts(text, TG_LIT("20")) || tg_slice_starts(text, TG_LIT("19"))))
        return false;
    const char *day = text.ptr, *time = text.len == 14 ? day + 8 : "000000";
    char spelled[24];
    snprintf(spelled, sizeof spelled, "%.4s-%.2s-%.2s %.2s:%.2s:%.2s", day, day + 4, day + 6, time, time + 2, time + 4);
    return tg_read_date(tg_slice_of(spelled), date);
}

static bool read_time(reader *read, tg_slice text, tg_readings *seconds) {
    tg_date date;
    if (!read_compact_date(text, &date) && !tg_read_date(text, &date)) return read_counted_time(text, seconds);
    *seconds = date.unix_ns;
    for (int i = 0; i < 2; i++) seconds->value[i] = seconds->value[i] < 0 ? 0 : seconds->value[i] / TG_SECOND;
    if (!read->doubtful_date_on && seconds->value[0] != seconds->value[1]) read->doubtful_date_on = read->rows.line;
    return true;
}

static bool take_time(reader *read, const tg_field *field, tg_event *event, tg_error *err) {
    if (!tg_field_has_value(field)) {
        tg_occurs(&read->timeless, read->rows.line);
        return true;
    }
    read->text.len = 0;
    if (tg_field_is_text(field)) tg_field_add_text(field, &read->text, err);
    tg_slice text = tg_slice_trim(read->text.len ? tg_buf_slice(&read->text) : field->text);
    tg_readings seconds;
    if (!read_time(read, text, &seconds)) {
        tg_error_set(err, TG_ERR_USAGE, "write it as 2024-01-31T17:30:00Z or as Unix time", "\"%s\" is not a time",
                     tg_excerpt_of(text).text);
        return tg_field_blame(field, err);
    }
    for (int i = 0; i < 2; i++)
        if (!seconds.valid[i] && !read->ruled_out_on[i]) read->ruled_out_on[i] = read->rows.line;
    if (read->ruled_out_on[0] && read->ruled_out_on[1])
        return tg_fail(err, TG_ERR_USAGE, "write all times in one form, such as 2024-01-31T17:30:00Z",
                       "\"%s\" is not in the form of the time on line %" PRId64, tg_excerpt_of(text).text,
                       read->ruled_out_on[seconds.valid[1]]);
    event->at_s = (uint32_t)seconds.value[0];
    event->order = (uint32_t)seconds.value[1];
    return true;
}

static bool take_owner(reader *read, const tg_field *fields, tg_event *event, tg_error *err) {
    tg_events *events = read->events;
    tg_slice id;
    if (!tg_field_id(&fields[BASKET], &read->text, &id, err)) return false;
    if (id.len) event->basket = (uint32_t)tg_name_hash(id) | 1;
    read->guest.len = 0;
    tg_buf_add_char(&read->guest, '\xFF');
    tg_buf_add(&read->guest, id);
    if (!tg_field_id(&fields[USER], &read->text, &id, err)) return false;
    size_t known = events->users.texts.rows;
    event->user = TG_NO_ITEM;
    if (id.len || event->basket)
        event->user = tg_names_add(&events->users, id.len ? id : tg_buf_slice(&read->guest));
    else
        tg_occurs(&read->ownerless, read->rows.line);
    events->guest_count += !id.len && event->user == known;
    return true;
}

static void take_leftover(void *user, const tg_field *field) {
    tg_slice name = tg_slice_trim(field->name);
    if (name.len) tg_names_add(&((reader *)user)->unread_columns, name);
}

static bool take_event(void *user, const tg_field *fields, tg_error *err) {
    reader *read = user;
    tg_events *events = read->events;
    tg_event event = {0};
    tg_slice id;
    for (size_t i = 0; i < FIELD_COUNT; i++) read->has_column[i] |= fields[i].alias != NULL;
    if (!take_time(read, &fields[TIME], &event, err) || !tg_field_id(&fields[ITEM], &read->text, &id, err))
        return false;
    event.item = tg_name_find(read->ids, read->id_slots, id);
    if (event.item == TG_NO_ITEM) {
        if (!events->unknown.count) read->first_unknown = tg_excerpt_of(id);
        tg_occurs(&events->unknown, read->rows.line);
        return true;
    }
    if (!take_owner(read, fields, &event, err)) return false;
    if (events->count == INT32_MAX)
        return tg_fail(err, TG_ERR_USAGE, "keep the latest ones", "there are too many events");
    events->events = tg_grow(events->events, &events->capacity, events->count + 1, sizeof event);
    events->events[events->count++] = event;
    return true;
}

static int by_user_and_time(const void *left, const void *right) {
    const tg_event *a = left, *b = right;
    if (a->user != b->user) return a->user < b->user ? -1 : 1;
    if (a->at_s != b->at_s) return a->at_s < b->at_s ? -1 : 1;
    return a->order < b->order ? -1 : a->order > b->order;
}

static bool settle_times(const reader *read, const char *path, tg_error *err) {
    if (read->doubtful_date_on && !read->ruled_out_on[0] && !read->ruled_out_on[1])
        return tg_fail(err, TG_ERR_USAGE, "write dates as 2024-01-31",
                       "%s:%" PRId64 ": the dates are ambiguous: the day or the month may come first", path,
                       read->doubtful_date_on);
    tg_events *events = read->events;
    for (size_t i = 0; i < events->count; i++) {
        if (!read->ruled_out_on[1]) events->events[i].at_s = events->events[i].order;
        events->events[i].order = (uint32_t)i;
    }
    if (events->count) qsort(events->events, events->count, sizeof *events->events, by_user_and_time);
    return true;
}

/* What is missing may be there under another name. */
static void note_unread_columns(const reader *read, const char *path, tg_notes *notes) {
    static const char *const names[] = {
        [USER] = "user_id", [ITEM] = "item_id", [TIME] = "timestamp", [BASKET] = "basket_id"};
    tg_buf missing = {0}, unread = {0};
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (!read->has_column[i]) tg_buf_printf(&missing, "%s%s", missing.len ? " or " : "", names[i]);
    tg_add_column_names(&read->unread_columns, &unread);
    if (missing.len && read->unread_columns.texts.rows)
        tg_notes_add(notes, "%s: columns that are ignored: %s; if one holds the %s, rename it to that", path,
                     tg_buf_str(&unread), tg_buf_str(&missing));
    tg_buf_deinit(&missing);
    tg_buf_deinit(&unread);
}

static void add_notes(const reader *read, const char *path, tg_notes *notes) {
    note_unread_columns(read, path, notes);
    tg_occurrences unknown = read->events->unknown;
    if (unknown.count)
        tg_notes_add(notes,
                     "%s: events for unknown items, left out: %" PRId64 " (the first is \"%s\" on line %" PRId64 ")",
                     path, unknown.count, read->first_unknown.text, unknown.first_line);
    tg_notes_add_count(notes, path, "events without a timestamp, taken as the oldest", read->timeless);
    tg_notes_add_count(notes, path, "events without a user_id or a basket_id, used for popularity alone",
                       read->ownerless);
    if (!read->events->count)
        tg_notes_add(notes, "%s: no event can be used, so only titles and vectors relate items", path);
}

bool tg_events_read(tg_events *events, const char *path, const tg_catalogue *catalogue, tg_notes *notes,
                    tg_error *err) {
    reader read = {.events = events,
                   .ids = tg_draft_table(&catalogue->ids.texts),
                   .id_slots = tg_draft_table(&catalogue->ids.slots),
                   .rows.layout = {aliases, FIELD_COUNT, .key_field = ITEM}};
    tg_leftovers leftovers = {take_leftover, &read};
    read.rows.leftovers = &leftovers;
    bool valid = tg_read_item_rows(&read.rows, path, take_event, &read, notes, err) && settle_times(&read, path, err);
    if (valid) add_notes(&read, path, notes);
    tg_buf_deinit(&read.text);
    tg_buf_deinit(&read.guest);
    tg_names_deinit(&read.unread_columns);
    return valid;
}

void tg_events_deinit(tg_events *events) {
    free(events->events);
    tg_names_deinit(&events->users);
    *events = (tg_events){0};
}
