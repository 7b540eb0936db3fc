#include "agentd/waits/waits.h"

#include "agentd/waits/balance.h"
#include "common/clock.h"

/* How long unseen time awaits a vote, and a vote counts. */
#define PATIENCE_NS (2 * NS_PER_S)
#define WELL_POLLED_NS (50 * NS_PER_MS)
/* A thread with shorter turns on a CPU blocks, even if no poll ever finds it so. */
#define LONG_TURN_NS (100 * NS_PER_US)
#define MOST_SITES 256
#define MOST_SIGHTINGS 512
/* A wait is taken to be no shorter when its vote is turned into a number of waits. */
#define SHORTEST_WAIT_NS (10 * NS_PER_US)

struct thread_waits {
    struct balance balance;
    struct wait_site *looked; /* where the last look found it */
    bool changed, has_blocked;
    uint64_t usual_ns; /* the mean length of its unseen waits, lately */
    uint64_t turns;    /* the account's, at the last settling */

    /* If it is still in the wait at `looked`: up to when that has been sent, or when it began. */
    uint64_t sent_ns;
    bool counted;
    uint32_t open_in; /* the segment that has it as an open row, or 0 */
};

static uint64_t stream_us(const struct waits *waits, uint64_t time_ns)
{
    return (MAX(time_ns, waits->start_ns) - waits->start_ns) / NS_PER_US;
}

static void vote(struct wait_site *site, uint64_t vote_ns, uint64_t length_ns, uint64_t time_ns)
{
    if (!vote_ns)
        return;
    site->time_votes += (double)vote_ns;
    site->count_votes += (double)vote_ns / (double)MAX(length_ns, SHORTEST_WAIT_NS);
    site->voted_ns = time_ns;
}

static void sight(const struct waits *waits, struct wait_site *site, uint64_t begin_ns,
                  uint64_t end_ns, uint64_t vote_ns)
{
    uint64_t length_ns = end_ns - MIN(begin_ns, end_ns);
    if (waits->sights && length_ns + vote_ns && site->sightings.count < MOST_SIGHTINGS)
        VEC_PUSH(&site->sightings, {begin_ns, length_ns, length_ns + vote_ns});
}

static void end_wait(struct waits *waits, struct thread *thread, uint64_t end_ns)
{
    struct thread_waits *own = thread->waits;
    uint64_t sent_ns = own->sent_ns;
    if (own->open_in == encoder_segment(waits->encoder))
        encoder_close_wait(waits->encoder, thread, stream_us(waits, MIN(sent_ns, end_ns)));
    else if (end_ns < sent_ns) /* news of a loss came late: what follows it is counted again */
        own->balance.running_ns -= (int64_t)(sent_ns - end_ns);
    if (end_ns > sent_ns)
        stretch_add(&own->looked->time,
                    (struct stretch){sent_ns, end_ns, end_ns - sent_ns, !own->counted});
    own->sent_ns = own->open_in = 0;
    own->counted = false;
}

static void take_look(struct waits *waits, struct thread *thread, const struct record *record)
{
    struct thread_waits *own = thread->waits;
    const struct look *look = record_tail(record);
    if (own->sent_ns) /* its end was shed */
        end_wait(waits, thread, own->sent_ns);
    if (look->verdict == LOOK_HIDDEN && !waits->explained) {
        AUTO_FREE char *reason = look_explain_hidden(record->pid);
        engine_notice(waits->plan, "some waits have their times but no stacks or calls: %s",
                      reason);
        waits->explained = true;
    }
    own->has_blocked = true;
    tasks_sampled(waits->ledger->tasks, record->pid, record->tid);
    own->looked = own->balance.sites.count < MOST_SITES
                      ? site_find(&waits->finder, &own->balance.sites, thread, record)
                      : NULL;
    if (!own->looked)
        return;
    vote(own->looked, record->look.vote_ns, own->usual_ns ?: NS_PER_MS, record->time_ns);
    sight(waits, own->looked, record->time_ns, record->time_ns, record->look.vote_ns);
}

static void take_woke(struct waits *waits, struct thread *thread, const struct record *record)
{
    struct thread_waits *own = thread->waits;
    uint64_t since_ns = record->woke.since_ns, length_ns = record->time_ns - since_ns;
    if (!own->looked) {
        stretch_add(&own->balance.unseen,
                    (struct stretch){since_ns, record->time_ns, length_ns, 1});
        return;
    }
    own->sent_ns = own->sent_ns ?: since_ns;
    sight(waits, own->looked, own->sent_ns, record->time_ns, record->woke.vote_ns);
    end_wait(waits, thread, record->time_ns);
    vote(TAKE(own->looked), record->woke.vote_ns,
         waits->polls ? MAX(length_ns, NS_PER_MS) : length_ns, record->time_ns);
}

static void take_times(struct thread_waits *own, const struct record_times *times)
{
    struct balance *balance = &own->balance;
    const uint64_t *in_state_ns = times->in_state_ns;
    stretch_add(&balance->unseen,
                (struct stretch){times->begin_ns, times->end_ns, in_state_ns[THREAD_BLOCKED],
                                 times->unseen_waits});
    stretch_add(&balance->runnable,
                (struct stretch){times->begin_ns, times->end_ns, in_state_ns[THREAD_RUNNABLE], 0});
    if (!balance->runnable.length_ns && times->end_ns) /* where any stolen time will belong */
        balance->runnable = (struct stretch){times->begin_ns, times->end_ns, 0, 0};
    if (times->unseen_waits)
        own->usual_ns = in_state_ns[THREAD_BLOCKED] / times->unseen_waits;
    balance->running_ns += (int64_t)in_state_ns[THREAD_RUNNING];
    balance->queued_ns += (int64_t)in_state_ns[THREAD_RUNNABLE];
    if (own->looked && !own->sent_ns)
        own->sent_ns = times->seen_since_ns;
}

void waits_apply(struct waits *waits, const struct record *record)
{
    struct thread *thread = map_pointer(&waits->ledger->tasks->threads, record->tid);
    if (!thread || thread->process->space.pid != record->pid)
        return;
    thread->waits = thread->waits ?: NEW(struct thread_waits);
    thread->waits->changed = thread->account.due = true;
    if (record->type == RECORD_LOOK)
        take_look(waits, thread, record);
    else if (record->type == RECORD_WOKE)
        take_woke(waits, thread, record);
    else
        take_times(thread->waits, &record->times);
}

/* With no length, the row is an open one. */
static void add_row(struct waits *waits, struct thread *thread, const struct wait_site *site,
                    struct stretch time)
{
    if (time.length_ns)
        time.begin_ns = MIN(time.begin_ns, time.end_ns - MIN(time.end_ns, time.length_ns));
    uint64_t span_ns = MAX(time.end_ns, time.begin_ns) - time.begin_ns;
    struct row row = {.thread = thread,
                      .metric = waits->metric,
                      .time_us = stream_us(waits, time.begin_ns),
                      .weight = time.length_ns,
                      .user = site->frames,
                      .user_count = site->depth,
                      .end = site->end};
    tasks_name(thread);
    encoder_add_wait(waits->encoder, &row, &site->cause,
                     span_ns > time.length_ns ? span_ns / NS_PER_US : 0,
                     (uint32_t)(time.count + 0.5));
    for (size_t i = 0; span_ns > time.length_ns && i < site->sightings.count; i++)
        encoder_add_sighting(waits->encoder, &site->sightings.items[i],
                             waits->start_ns + row.time_us * NS_PER_US);
}

void waits_send(struct waits *waits, struct thread *thread, const struct wait_site *site,
                struct stretch *time)
{
    if (time->length_ns >= NS_PER_US) {
        add_row(waits, thread, site, *time);
        waits->make_room(waits->plan->context);
    }
    *time = (struct stretch){0};
}

static void send_balance(struct waits *waits, struct thread *thread, uint64_t now, bool last)
{
    static const struct wait_site unseen = {.cause.kind = PB__WAIT_KIND__WAIT_KIND_UNSEEN},
                                  runnable = {.cause.kind = PB__WAIT_KIND__WAIT_KIND_RUNNABLE};
    struct thread_waits *own = thread->waits;
    struct balance *balance = &own->balance;
    /* Polling misses most short waits, but each is followed by a turn on a CPU. */
    if (waits->polls && thread->account.turns > own->turns) {
        balance->unseen.count = (double)(thread->account.turns - own->turns);
        VEC_FOREACH(site, &balance->sites)
            balance->unseen.count = MAX(balance->unseen.count - (*site)->time.count, 0);
    }
    own->turns = thread->account.turns;
    thread->account.unbalanced |= waits->ledger->paused;
    balance_reconcile(balance, &thread->account, last);
    thread->account.unbalanced = !thread->account.based;
    balance_share_out(balance);
    /* The kernel has yet to count a wait in the run queue that is still going on. */
    bool overdue = last || balance->unseen.begin_ns + PATIENCE_NS < now;
    if (overdue && waits->polls && !own->has_blocked &&
        thread->account.reported_ns > MAX(WELL_POLLED_NS, thread->account.turns * LONG_TURN_NS)) {
        balance->unseen.count = 0;
        stretch_add(&balance->runnable, balance->unseen);
        balance->queued_ns += (int64_t)balance->unseen.length_ns;
        balance->unseen.length_ns = 0;
    }
    waits_send(waits, thread, &runnable, &balance->runnable);
    if (overdue)
        waits_send(waits, thread, &unseen, &balance->unseen);

    size_t kept = 0;
    own->changed = balance->unseen.length_ns;
    VEC_FOREACH(each, &balance->sites) {
        struct wait_site *site = *each;
        waits_send(waits, thread, site, &site->time);
        site->sightings.count = 0;
        bool has_vote = site->voted_ns + PATIENCE_NS > now && kept < MOST_SITES / 2;
        own->changed |= has_vote;
        if (!has_vote)
            site->time_votes = site->count_votes = 0;
        if (has_vote || site == own->looked)
            balance->sites.items[kept++] = site;
        else
            site_destroy(&waits->finder, site);
    }
    balance->sites.count = kept;
}

static void open_wait(struct waits *waits, struct thread *thread, uint64_t until_ns)
{
    struct thread_waits *own = thread->waits;
    add_row(waits, thread, own->looked, (struct stretch){own->sent_ns, 0, 0, !own->counted});
    encoder_extend_waits(waits->encoder, stream_us(waits, until_ns));
    own->open_in = encoder_segment(waits->encoder);
    own->sent_ns = MAX(own->sent_ns, until_ns);
    own->counted = true;
    waits->make_room(waits->plan->context);
}

void waits_settle(struct waits *waits, uint64_t until_ns, bool last)
{
    /* First, since any row can end the segment. */
    MAP_FOREACH(slot, &waits->ledger->tasks->threads) {
        struct thread_waits *own = ((struct thread *)slot->pointer)->waits;
        if (own && own->open_in == encoder_segment(waits->encoder)) {
            own->sent_ns = until_ns;
            encoder_extend_waits(waits->encoder, stream_us(waits, until_ns));
        } else if (own) {
            own->open_in = 0;
        }
    }
    MAP_FOREACH(slot, &waits->ledger->tasks->threads) {
        struct thread *thread = slot->pointer;
        struct thread_waits *own = thread->waits;
        if (own && (own->changed || last))
            send_balance(waits, thread, until_ns, last);
        if (own && own->sent_ns && !own->open_in)
            open_wait(waits, thread, until_ns);
    }
}

void waits_flush(struct waits *waits, uint32_t tid)
{
    struct thread *thread = map_pointer(&waits->ledger->tasks->threads, tid);
    if (!thread || !thread->waits)
        return;
    VEC_FOREACH(site, &thread->waits->balance.sites) {
        waits_send(waits, thread, *site, &(*site)->time);
        (*site)->sightings.count = 0;
    }
}

void waits_retire(struct waits *waits, struct thread *thread, bool send_rest)
{
    struct thread_waits *own = thread->waits;
    if (!own)
        return;
    if (own->sent_ns)
        end_wait(waits, thread, own->sent_ns);
    if (send_rest)
        send_balance(waits, thread, now_ns(), true);
    VEC_FOREACH(site, &own->balance.sites)
        site_destroy(&waits->finder, *site);
    VEC_DEINIT(&own->balance.sites);
    free(TAKE(thread->waits));
}
