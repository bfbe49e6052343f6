/* Turns a reply's bytes and their times into a record. Does no I/O and reads no clock. */
#pragma once

#include "format/sse.h"
#include "llm/check.h"
#include "llm/custom.h"
#include "llm/stencil.h"
#include "net/exchange.h"

/* What was asked of the server, as far as reading its reply needs it. */
typedef struct {
    const char *model;
    tg_slice own_model;   /* escaped; from the request's own body, and wins over `model` */
    int64_t max_tokens;   /* or TG_UNKNOWN */
    int64_t input_tokens; /* an estimate, or TG_UNKNOWN */
    bool stream, keep_answer;
    const tg_check *check; /* or NULL */
    /* Someone else asked and gets the reply, so what is legal for them passes though there is nothing to measure. */
    bool relayed;
    bool unread; /* nobody reads the record but for its outcome and times, so it gets no counts and no server's details
                  */
    int64_t choices; /* 0 means 1 */
} tg_asked;

typedef struct {
    const tg_dialect *dialect;
    tg_record *record;
    int64_t start_at_ns;
    bool relayed;
    bool ended;         /* the record has its outcome; whatever comes now is passed over */
    int64_t late_reads; /* events whose shared stamp may have moved the first output or a gap */
    tg_framing framing;
    tg_framing declared; /* by its content type; unknown unless that names a stream */
    tg_sse sse;
    int64_t events, output_events, last_output_at_ns, last_body_at_ns;
    tg_stencil stencil; /* of the last event, whose text was of content.last_kind */
    tg_content content; /* TG_REPLY_BUSY_BYTES ends inside it */

    const tg_check *check;
    tg_buf server_timing; /* the header, as a JSON object */
    tg_buf answer;        /* for the check, where the record is not to have it */
    int64_t estimated_input_tokens, choices;
    tg_buf whole; /* or the line that has not ended */
    int64_t milestones_ns[TG_MOST_MILESTONES];
} tg_reply;

/* How much of a reply and of its record an event with only text touches, as a hint for prefetching. */
enum { TG_REPLY_BUSY_BYTES = offsetof(tg_reply, content.usage), TG_RECORD_BUSY_BYTES = offsetof(tg_record, tokens) };

/* Set start_at_ns before the first bytes. */
void tg_reply_init(tg_reply *reply, const tg_dialect *dialect, const tg_asked *asked, tg_record *record);
void tg_reply_deinit(tg_reply *reply);

void tg_reply_head(tg_reply *reply, const tg_http_head *head);
void tg_reply_body(tg_reply *reply, tg_slice bytes, int64_t at_ns);
/* In place of tg_reply_body, for an owner who passes events on. The first may take leading white space off the bytes.
 * If it is true, call the second until it is false: it reads up to the end of the next event, as tg_sse_next does. */
bool tg_reply_has_events(tg_reply *reply, tg_slice *bytes);
bool tg_reply_next_event(tg_reply *reply, tg_slice *bytes, int64_t at_ns, tg_sse_event *event);

/* Each of these gives the record its outcome, unless it has one. */
void tg_reply_end(tg_reply *reply, int64_t at_ns);
/* The connection went before the body's end. That still makes a whole reply if the finish reason had come. */
void tg_reply_cut(tg_reply *reply, const char *why, int64_t at_ns);
void tg_reply_fail(tg_reply *reply, tg_fault fault, const char *why, int64_t at_ns);
/* For an exchange that failed. */
void tg_reply_break(tg_reply *reply, tg_net_failure failure, const char *why, int64_t at_ns);
/* A timeout or a cancellation. */
void tg_reply_give_up(tg_reply *reply, tg_outcome outcome, int64_t at_ns);

/* Puts into the record how the request travelled, and how far it got if the reply does not tell. */
void tg_reply_note_transport(tg_reply *reply, const tg_exchange *exchange);

/* Spans are kept in whole microseconds, so that they are the same when read back and gaps add up exactly. */
static inline int64_t tg_whole_us(int64_t ns) { return ns < 0 ? 0 : ns - ns % 1000; }
