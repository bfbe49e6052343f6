#include "telemetry/record_queue.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/alloc.h"

enum { BLOCK_BYTES = 256 << 10, MOST_SPARE_BLOCKS = 4 };

typedef struct block {
    struct block *next;
    tg_record *last;
    size_t used, size;
    _Alignas(tg_record) char bytes[];
} block;

struct tg_record_queue {
    pthread_mutex_t lock;
    block *first, *last, *spare;
    size_t bytes, most_bytes; /* of the blocks that wait or are being read */
    size_t spare_count;
    int64_t dropped;
};

tg_record_queue *tg_record_queue_new(size_t most_bytes) {
    tg_record_queue *queue = TG_NEW(tg_record_queue);
    pthread_mutex_init(&queue->lock, NULL);
    queue->most_bytes = most_bytes;
    return queue;
}

static void free_blocks(block *each) {
    for (block *next; each; each = next) {
        next = each->next;
        free(each);
    }
}

void tg_record_queue_free(tg_record_queue *queue) {
    free_blocks(queue->first);
    free_blocks(queue->spare);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

/* NULL if the queue is full. */
static block *add_block(tg_record_queue *queue, size_t needed) {
    if (queue->bytes >= queue->most_bytes) return NULL;
    size_t size = needed > BLOCK_BYTES ? needed : BLOCK_BYTES;
    block *added = size == BLOCK_BYTES ? queue->spare : NULL;
    if (added) {
        queue->spare = added->next;
        queue->spare_count--;
    } else if (added = malloc(sizeof *added + size), !added) {
        tg_out_of_memory();
    }
    *added = (block){.size = size};
    queue->bytes += size;
    *(queue->last ? &queue->last->next : &queue->first) = added;
    return queue->last = added;
}

bool tg_record_queue_add(tg_record_queue *queue, const tg_record *record) {
    size_t size = tg_record_packed_size(record);
    pthread_mutex_lock(&queue->lock);
    block *before = queue->last, *open = before;
    if (!open || open->size - open->used < size) open = add_block(queue, size);
    if (open) {
        tg_record *copy = tg_record_pack(record, open->bytes + open->used);
        if (open->last) open->last->next = copy;
        open->last = copy;
        open->used += size;
    }
    queue->dropped += !open;
    pthread_mutex_unlock(&queue->lock);
    return before && open && open != before;
}

int64_t tg_record_queue_dropped(tg_record_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    int64_t dropped = queue->dropped;
    pthread_mutex_unlock(&queue->lock);
    return dropped;
}

static void give_back(tg_record_queue *queue, block *read) {
    pthread_mutex_lock(&queue->lock);
    queue->bytes -= read->size;
    bool is_kept = read->size == BLOCK_BYTES && queue->spare_count < MOST_SPARE_BLOCKS;
    if (is_kept) {
        read->next = queue->spare;
        queue->spare = read;
        queue->spare_count++;
    }
    pthread_mutex_unlock(&queue->lock);
    if (!is_kept) free(read);
}

void tg_record_queue_drain(tg_record_queue *queue, tg_records_cb *take, void *user) {
    pthread_mutex_lock(&queue->lock);
    block *each = queue->first;
    queue->first = queue->last = NULL;
    pthread_mutex_unlock(&queue->lock);
    for (block *next; each; each = next) {
        next = each->next;
        take(user, (const tg_record *)(void *)each->bytes);
        give_back(queue, each);
    }
}
