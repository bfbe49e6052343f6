#include "recommend/events_digest.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

enum { DAY_S = 86400, BASKET_GAP_S = 1800, LONGEST_HISTORY = 200 };

/* A pair says less when it comes from a large basket, from a user with many baskets or items, or from long ago. So no
 * wholesaler or bot outweighs the crowd. The first three are exponents. */
static const float basket_size_discount = 0.5F;
static const float basket_count_discount = 0.5F;
static const float user_size_discount = 0.5F;
static const float most_baskets_worth = 10; /* of one user, however many there are */
static const float pair_half_life_days = 120;
static const float popularity_half_life_days = 21;
static const float least_freshness = 0.05F;

typedef struct {
    tg_digest *digest;
    uint32_t now_s;
    float *popularity;
    uint32_t *seen_in; /* by item: the last call of `distinct` that met it */
    uint32_t round;
    tg_event *kept; /* room for every item */
} digester;

/* The end of the day by which 99% of the events have happened: a few wrong dates must not age all the others. */
static uint32_t present_of(const tg_events *events) {
    enum { DAYS = UINT32_MAX / DAY_S + 1 };
    uint32_t *counts = tg_alloc(DAYS, sizeof *counts), day = 0;
    for (size_t i = 0; i < events->count; i++) counts[events->events[i].at_s / DAY_S]++;
    for (size_t seen = counts[0]; seen < events->count - events->count / 100;) seen += counts[++day];
    free(counts);
    return day + 1 < DAYS ? (day + 1) * DAY_S : UINT32_MAX;
}

static float freshness(const digester *work, uint32_t at_s, float half_life_days) {
    float age_days = at_s < work->now_s ? (float)(work->now_s - at_s) / DAY_S : 0;
    return least_freshness + (1 - least_freshness) * exp2f(-age_days / half_life_days);
}

/* Keeps each item's last event, the latest first. */
static size_t distinct(digester *work, const tg_event *events, size_t count) {
    size_t kept = 0;
    work->round++;
    while (count--) {
        if (work->seen_in[events[count].item] != work->round) work->kept[kept++] = events[count];
        work->seen_in[events[count].item] = work->round;
    }
    return kept;
}

/* A group of one makes no pair, but shows that its item is also taken alone. */
static void add_group(const digester *work, size_t count, float weight, tg_draft *groups) {
    for (size_t i = 0; i < count; i++) {
        tg_scored_item member = {work->kept[i].item,
                                 sqrtf(weight * freshness(work, work->kept[i].at_s, pair_half_life_days))};
        tg_draft_add(groups, &member, 1, sizeof member);
    }
    tg_draft_end_row(groups);
}

static int by_basket(const void *left, const void *right) {
    const tg_event *a = left, *b = right;
    if (a->basket != b->basket) return a->basket < b->basket ? -1 : 1;
    if (a->at_s != b->at_s) return a->at_s < b->at_s ? -1 : 1;
    return a->order < b->order ? -1 : a->order > b->order;
}

static size_t basket_end(const tg_event *events, size_t count, size_t start) {
    size_t end = start + 1;
    while (end < count && events[end].basket == events[start].basket &&
           (events[end].basket || events[end].at_s - events[end - 1].at_s <= BASKET_GAP_S))
        end++;
    return end;
}

static void add_baskets(digester *work, tg_event *events, size_t count) {
    qsort(events, count, sizeof *events, by_basket);
    int64_t baskets = 0;
    for (size_t start = 0; start < count; start = basket_end(events, count, start)) baskets++;
    work->digest->basket_count += baskets;
    float weight = fminf(powf((float)baskets, -basket_count_discount), most_baskets_worth / (float)baskets);
    for (size_t start = 0, end; start < count; start = end) {
        end = basket_end(events, count, start);
        size_t size = distinct(work, events + start, end - start);
        add_group(work, size, weight * powf((float)size, -basket_size_discount), &work->digest->baskets);
    }
}

static void add_user(digester *work, tg_event *events, size_t count) {
    tg_digest *digest = work->digest;
    size_t size = distinct(work, events, count);
    for (size_t i = 0; i < size; i++)
        work->popularity[work->kept[i].item] += freshness(work, work->kept[i].at_s, popularity_half_life_days);
    for (size_t i = size < LONGEST_HISTORY ? size : LONGEST_HISTORY; i--;)
        tg_draft_add(&digest->histories, &work->kept[i].item, 1, sizeof(uint32_t));
    tg_draft_end_row(&digest->histories);
    add_group(work, size, powf((float)size, -user_size_discount), &digest->users);
    add_baskets(work, events, count);
}

static void scale_to_one(float *values, size_t count) {
    float most = 0;
    for (size_t i = 0; i < count; i++) most = fmaxf(most, values[i]);
    for (size_t i = 0; most > 0 && i < count; i++) values[i] /= most;
}

void tg_digest_events(tg_digest *digest, tg_events *events, size_t item_count) {
    digester work = {.digest = digest,
                     .now_s = present_of(events),
                     .popularity = tg_draft_lay_out(&digest->popularity, &(uint64_t){item_count}, 1, sizeof(float)),
                     .seen_in = tg_alloc(item_count, sizeof(uint32_t)),
                     .kept = tg_alloc(item_count, sizeof(tg_event))};
    memset(work.popularity, 0, item_count * sizeof(float));
    for (size_t start = 0, end = 1; start < events->count; start = end++) {
        tg_event *first = &events->events[start];
        if (first->user == TG_NO_ITEM) {
            work.popularity[first->item] += freshness(&work, first->at_s, popularity_half_life_days);
            continue;
        }
        while (end < events->count && events->events[end].user == first->user) end++;
        add_user(&work, first, end - start);
    }
    scale_to_one(work.popularity, item_count);
    free(work.seen_in);
    free(work.kept);
}

void tg_digest_deinit(tg_digest *digest) {
    tg_draft_deinit(&digest->baskets);
    tg_draft_deinit(&digest->users);
    tg_draft_deinit(&digest->histories);
    tg_draft_deinit(&digest->popularity);
}
