#include "recommend/neighbours.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/numbers.h"
#include "recommend/retrieve.h"

/* A large input gets a shorter reach and shorter lists, so that time and size grow no faster than it does. */
enum { PAIR_BUDGET = 200000000, LEAST_REACH = 8, MOST_REACH = 512 };
enum { NEIGHBOUR_BUDGET = 16000000, LEAST_NEIGHBOURS = 32, MOST_NEIGHBOURS = 256 };
enum { RELATION_COUNT = 3 };

/* strength = weight * (shared / (own^(1 - damping) * other^damping + shrinkage))^sharpness */
typedef struct {
    float weight;    /* the three add up to 1 or less */
    float damping;   /* how much the neighbour's own popularity counts against it; 0.5 gives the cosine */
    float shrinkage; /* distrusts what rests on few groups */
    float sharpness;
} formula;

static const formula formulas[RELATION_COUNT] = {
    {0.55F, 0.7F, 0.1F, 1.0F}, /* baskets */
    {0.15F, 0.7F, 0.1F, 1.0F}, /* users */
    {0.25F, 0.5F, 0.0F, 1.4F}, /* words */
};

typedef struct {
    uint32_t group, position;
} membership;

typedef struct {
    tg_index_table groups;
    tg_draft memberships; /* by item */
    float *sizes;         /* by item: the sum of its squared weights */
    size_t reach;
} relation;

typedef struct {
    float shared[RELATION_COUNT], damped_size[RELATION_COUNT];
    uint16_t because;
    bool is_met;
} tally;

typedef struct {
    relation relations[RELATION_COUNT];
    tally *tallies;
    uint32_t *met;
    size_t met_count;
} finder;

static int64_t clamp(int64_t value, int64_t least, int64_t most) { return tg_min(tg_max(value, least), most); }

static relation relation_of(tg_index_table groups, size_t item_count) {
    size_t length = tg_table_length(groups);
    relation made = {.groups = groups,
                     .sizes = tg_alloc(item_count, sizeof(float)),
                     .reach = (size_t)clamp(PAIR_BUDGET / (2 * (int64_t)length + 1), LEAST_REACH, MOST_REACH)};
    uint64_t *next = tg_alloc(item_count, sizeof *next);
    for (size_t i = 0; i < length; i++) next[TG_ROW(tg_scored_item, groups, 0)[i].item]++;
    membership *memberships = tg_draft_lay_out(&made.memberships, next, item_count, sizeof *memberships);
    for (uint32_t group = 0; group < groups.rows; group++) {
        for (uint32_t position = 0; position < tg_row_length(groups, group); position++) {
            tg_scored_item member = TG_ROW(tg_scored_item, groups, group)[position];
            memberships[next[member.item]++] = (membership){group, position};
            made.sizes[member.item] += member.score * member.score;
        }
    }
    free(next);
    return made;
}

static void tally_shared(finder *find, size_t kind, uint32_t item) {
    const relation *related = &find->relations[kind];
    tg_index_table memberships = tg_draft_table(&related->memberships);
    for (size_t i = 0; i < tg_row_length(memberships, item); i++) {
        membership own = TG_ROW(membership, memberships, item)[i];
        const tg_scored_item *members = TG_ROW(tg_scored_item, related->groups, own.group);
        size_t end = tg_row_length(related->groups, own.group);
        if (end > own.position + related->reach) end = own.position + related->reach + 1;
        float weight = members[own.position].score;
        for (size_t at = own.position > related->reach ? own.position - related->reach : 0; at < end; at++) {
            tally *other = &find->tallies[members[at].item];
            if (!other->is_met) find->met[find->met_count++] = members[at].item;
            other->is_met = true;
            other->shared[kind] += weight * members[at].score;
        }
    }
}

/* Also clears the tally for the next item. */
static float strength_of(tally *other, const float own_size[RELATION_COUNT]) {
    float sum = 0, largest = 0;
    for (size_t kind = 0; kind < RELATION_COUNT; kind++) {
        if (other->shared[kind] <= 0) continue;
        const formula *by = &formulas[kind];
        float likeness = other->shared[kind] / (own_size[kind] * other->damped_size[kind] + by->shrinkage);
        float part = by->weight * (by->sharpness == 1 ? likeness : powf(likeness, by->sharpness));
        if (part > largest) {
            largest = part;
            other->because = (uint16_t)(TG_BECAUSE_TOGETHER + kind);
        }
        sum += part;
        other->shared[kind] = 0;
    }
    other->is_met = false;
    return sum;
}

static void add_row(finder *find, uint32_t item, tg_best best, tg_draft *neighbours) {
    float own_size[RELATION_COUNT];
    find->met_count = 0;
    for (size_t kind = 0; kind < RELATION_COUNT; kind++) {
        tally_shared(find, kind, item);
        own_size[kind] = powf(find->relations[kind].sizes[item], 1 - formulas[kind].damping);
    }
    for (size_t i = 0; i < find->met_count; i++) {
        tg_scored_item other = {find->met[i], strength_of(&find->tallies[find->met[i]], own_size)};
        if (other.item != item && tg_best_wants(&best, other)) tg_best_offer(&best, other);
    }
    tg_best_sort(&best);
    for (size_t i = 0; i < best.count; i++) {
        tg_scored_item other = best.items[i];
        tg_neighbour neighbour = {other.item, (uint16_t)(fminf(other.score, 1) * UINT16_MAX),
                                  find->tallies[other.item].because};
        if (neighbour.strength) tg_draft_add(neighbours, &neighbour, 1, sizeof neighbour);
    }
    tg_draft_end_row(neighbours);
}

void tg_neighbours_find(const tg_item_groups *groups, size_t item_count, tg_draft *neighbours) {
    finder find = {.relations = {relation_of(groups->baskets, item_count), relation_of(groups->users, item_count),
                                 relation_of(groups->words, item_count)},
                   .tallies = tg_alloc(item_count, sizeof(tally)),
                   .met = tg_alloc(item_count, sizeof(uint32_t))};
    for (size_t item = 0; item < item_count; item++)
        for (size_t kind = 0; kind < RELATION_COUNT; kind++)
            find.tallies[item].damped_size[kind] = powf(find.relations[kind].sizes[item], formulas[kind].damping);
    tg_scored_item nearest[MOST_NEIGHBOURS];
    size_t most = (size_t)clamp(NEIGHBOUR_BUDGET / tg_max((int64_t)item_count, 1), LEAST_NEIGHBOURS, MOST_NEIGHBOURS);
    for (uint32_t item = 0; item < item_count; item++) add_row(&find, item, (tg_best){nearest, most, 0}, neighbours);
    for (size_t kind = 0; kind < RELATION_COUNT; kind++) {
        tg_draft_deinit(&find.relations[kind].memberships);
        free(find.relations[kind].sizes);
    }
    free(find.tallies);
    free(find.met);
}
