#include "support.h"

#include "load/feed.h"
#include "load/share.h"

enum { MOST_REQUESTS = 200, PLANS = 300 };

/* Puts each ticket at its number, which none may have taken before. */
static void hand_out(const tg_load *whole, tg_shard shard, tg_ticket tickets[MOST_REQUESTS]) {
    const tg_workload workload = {.seed = 3};
    tg_round round = {.load = *whole, .workload = &workload};
    int64_t samples, taken = 0;
    tg_error err;
    assert_true(tg_share_take(&round.load, shard, &workload, 0, &samples, &err));
    tg_feed feed;
    tg_feed_init(&feed, &round, 0);
    for (tg_ticket ticket; tg_feed_take(&feed, 0, &ticket); taken++) {
        assert_in_range(ticket.number, 0, MOST_REQUESTS - 1);
        assert_int_equal(ticket.number, tg_share_nth(&round.load, taken));
        assert_int_equal(tickets[ticket.number].turns, 0);
        tickets[ticket.number] = ticket;
    }
    tg_feed_deinit(&feed);
}

static tg_load draw_load(tg_random *random, int64_t shards) {
    tg_load load = tg_load_closed(shards + (int64_t)tg_random_below(random, 20),
                                  1 + (int64_t)tg_random_below(random, MOST_REQUESTS), 1);
    if (tg_random_below(random, 3) == 0) return load;
    load.rate_per_s = tg_stages_steady(100);
    if (tg_random_below(random, 2)) load.concurrency.count = 0;
    if (tg_random_below(random, 2)) load.duration_ns = 1 + (int64_t)tg_random_below(random, 2000000000);
    return load;
}

static void the_shards_tickets_are_the_wholes_each_once(void **state) {
    (void)state;
    for (uint64_t plan = 0; plan < PLANS; plan++) {
        tg_random random = tg_random_for(1, plan);
        tg_shard shard = {0, 1 + (int64_t)tg_random_below(&random, 9)};
        tg_load load = draw_load(&random, shard.count), share = load;
        tg_ticket alone[MOST_REQUESTS] = {{0}}, together[MOST_REQUESTS] = {{0}};
        hand_out(&load, (tg_shard){0}, alone);
        int64_t slots = 0;
        for (; shard.index < shard.count; shard.index++) {
            hand_out(&load, shard, together);
            share.shard = shard;
            slots += tg_load_own_slots(&share);
        }
        assert_int_equal(slots, tg_load_slots(&load));
        assert_int_equal(alone[0].turns, 1);
        for (size_t i = 0; i < MOST_REQUESTS; i++) {
            assert_int_equal(together[i].turns, alone[i].turns);
            assert_int_equal(together[i].due_at_ns, alone[i].due_at_ns);
            assert_int_equal(together[i].in_second_half, alone[i].in_second_half);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_shards_tickets_are_the_wholes_each_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
