/* The process groups that must not outlive a sudden exit. Allocates nothing, and any thread may call it. */
#pragma once

#include <sys/types.h>

void tg_child_groups_add(pid_t leader);
/* Before the leader is reaped, after which its number may be another's. */
void tg_child_groups_remove(pid_t leader);
void tg_child_groups_kill(void);
