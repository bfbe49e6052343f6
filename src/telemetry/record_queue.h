/* Carries copies of records from many threads to one, in bounded memory. The copies lie one after the other, so the
 * sender keeps its record warm and the receiver reads straight on. */
#pragma once

#include "run/record.h"

typedef struct tg_record_queue tg_record_queue;

tg_record_queue *tg_record_queue_new(size_t most_bytes);
void tg_record_queue_free(tg_record_queue *queue);

/* From any thread. True when enough has gathered to wake the receiver. A full queue drops the record. */
bool tg_record_queue_add(tg_record_queue *queue, const tg_record *record);
int64_t tg_record_queue_dropped(tg_record_queue *queue);

/* Gets some records, linked by `next`, which last until it returns. */
typedef void tg_records_cb(void *user, const tg_record *first);
/* Hands over all that was added before this call, in order. */
void tg_record_queue_drain(tg_record_queue *queue, tg_records_cb *take, void *user);
