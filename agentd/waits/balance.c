#include "agentd/waits/balance.h"

#include "common/clock.h"

#define LONGEST_TICK_NS (10 * NS_PER_MS)
/* Earlier votes decide only when there are no new ones. */
#define FADE 0.01

void stretch_add(struct stretch *stretch, struct stretch more)
{
    if (!more.length_ns)
        return;
    stretch->begin_ns = stretch->length_ns ? MIN(stretch->begin_ns, more.begin_ns) : more.begin_ns;
    stretch->end_ns = stretch->length_ns ? MAX(stretch->end_ns, more.end_ns) : more.end_ns;
    stretch->length_ns += more.length_ns;
    stretch->count += more.count;
}

/* Moves up to `most` into `to`. */
static void move(struct stretch *from, struct stretch *to, uint64_t most)
{
    uint64_t length = MIN(from->length_ns, most);
    stretch_add(to, (struct stretch){from->begin_ns, from->end_ns, length, 0});
    from->length_ns -= length;
}

/* Every wait ends with a wake-up, so the unseen ones, which are the many, give first. */
static struct stretch take_blocked(struct balance *balance, int64_t wanted)
{
    struct stretch taken = {0};
    if (wanted <= 0)
        return taken;
    move(&balance->unseen, &taken, (uint64_t)wanted);
    double rest = (double)((uint64_t)wanted - taken.length_ns), seen = 0;
    VEC_FOREACH(site, &balance->sites)
        seen += (double)(*site)->time.length_ns;
    VEC_FOREACH(site, &balance->sites) {
        struct stretch *time = &(*site)->time;
        if (time->length_ns)
            move(time, &taken, (uint64_t)(rest * (double)time->length_ns / seen));
    }
    return taken;
}

void balance_reconcile(struct balance *balance, const struct account *account, bool last)
{
    int64_t running_ns = (int64_t)account->reported_ns;
    struct stretch ran = take_blocked(balance, running_ns - balance->running_ns);
    balance->running_ns += (int64_t)ran.length_ns;
    if (running_ns > balance->running_ns) {
        ran = (struct stretch){0};
        move(&balance->runnable, &ran, (uint64_t)(running_ns - balance->running_ns));
        balance->running_ns += (int64_t)ran.length_ns;
        balance->queued_ns -= (int64_t)ran.length_ns;
    }
    if (account->unbalanced) {
        balance->running_ns = running_ns;
        balance->queued_ns = (int64_t)account->runnable_ns;
    }
    int64_t stolen_ns = balance->running_ns - running_ns - (last ? 0 : (int64_t)LONGEST_TICK_NS);
    if (stolen_ns > 0) {
        balance->runnable.length_ns += (uint64_t)stolen_ns;
        balance->running_ns -= stolen_ns;
    }
    struct stretch woken =
        take_blocked(balance, (int64_t)account->runnable_ns - balance->queued_ns);
    stretch_add(&balance->runnable, woken);
    balance->queued_ns += (int64_t)woken.length_ns;
}

void balance_share_out(struct balance *balance)
{
    double time_votes = 0, count_votes = 0;
    VEC_FOREACH(site, &balance->sites) {
        time_votes += (*site)->time_votes;
        count_votes += (*site)->count_votes;
    }
    if (time_votes <= 0)
        return;
    VEC_FOREACH(each, &balance->sites) {
        struct wait_site *site = *each;
        struct stretch share = balance->unseen;
        share.length_ns = (uint64_t)((double)share.length_ns * site->time_votes / time_votes);
        share.count *= site->count_votes / count_votes;
        stretch_add(&site->time, share);
        site->time_votes *= FADE;
        site->count_votes *= FADE;
    }
    balance->unseen = (struct stretch){0};
}
