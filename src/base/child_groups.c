#include "base/child_groups.h"

#include <signal.h>
#include <stdatomic.h>

enum { MOST_GROUPS = 4096 }; /* One beyond that learns of the exit only from the end of its input. */
static _Atomic pid_t leaders[MOST_GROUPS];

static void replace_first(pid_t old, pid_t replacement) {
    for (int i = 0; i < MOST_GROUPS; i++) {
        pid_t expected = old;
        if (atomic_compare_exchange_strong(&leaders[i], &expected, replacement)) return;
    }
}

void tg_child_groups_add(pid_t leader) { replace_first(0, leader); }
void tg_child_groups_remove(pid_t leader) { replace_first(leader, 0); }

void tg_child_groups_kill(void) {
    for (int i = 0; i < MOST_GROUPS; i++) {
        pid_t leader = atomic_load(&leaders[i]);
        if (leader) kill(-leader, SIGKILL);
    }
}
