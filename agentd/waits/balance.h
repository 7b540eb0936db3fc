/*
 * Fits one thread's waits to the kernel's accounting, and shares the unseen ones out among its
 * sites. Time only moves from one heading to another, so the thread's total stays what it was.
 */
#pragma once

#include "agentd/waits/site.h"

/* All zeroes is an empty one. */
struct balance {
    site_list sites;
    struct stretch unseen, runnable;
    /* Since the thread was found: what has been counted as running, and as waiting for a CPU. */
    int64_t running_ns, queued_ns;
};

void stretch_add(struct stretch *stretch, struct stretch more);

/*
 * The switches do not show when a thread was woken, nor what a hypervisor took from it. `account`
 * must be up to date; unless `last`, it is allowed to lag by a scheduler tick.
 */
void balance_reconcile(struct balance *balance, const struct account *account, bool last);
/* Leaves the unseen time where it is if no site has a vote. Votes then fade. */
void balance_share_out(struct balance *balance);
