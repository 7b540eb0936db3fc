/* A thread's way on and off the CPU, and how its waits are fitted to the kernel's accounting. */
#include "agentd/engine/watch/thread.h"
#include "agentd/waits/balance.h"
#include "tests/unit/unit.h"

#define MS NS_PER_MS

struct tally {
    uint64_t in_state_ns[THREAD_STATES], seen_ns, vote_ns, seen_since_ns;
    size_t records, waits;
};

static void count_record(void *context, const struct record *record)
{
    struct tally *tally = context;
    tally->records++;
    if (record->type == RECORD_WOKE) {
        tally->seen_ns += record->time_ns - record->woke.since_ns;
        tally->vote_ns += record->woke.vote_ns;
        return;
    }
    for (size_t state = 0; state < THREAD_STATES; state++)
        tally->in_state_ns[state] += record->times.in_state_ns[state];
    tally->waits += record->times.unseen_waits;
    tally->seen_since_ns = record->times.seen_since_ns;
}

static struct tally report(struct watched *thread, struct queue *queue, uint64_t time_ns)
{
    struct tally tally = {0};
    watched_report(thread, queue, time_ns, true);
    queue_consume(queue, count_record, &tally);
    return tally;
}

static int open_queue(void **queue)
{
    assert_ok(queue_create((struct queue **)queue));
    return 0;
}

static int close_queue(void **queue)
{
    queue_destroy(*queue);
    return 0;
}

static void many_switches_are_one_record(void **queue)
{
    struct watched thread = {.since_ns = MS};
    for (uint64_t at = MS; at < 4001 * MS; at += 4 * MS) {
        for (uint64_t echo = 0; echo < 2; echo++)
            watched_switch(&thread, *queue, THREAD_BLOCKED, at + MS + echo);
        for (uint64_t echo = 0; echo < 2; echo++)
            watched_switch(&thread, *queue, THREAD_RUNNING, at + 4 * MS + echo);
    }
    struct tally tally = report(&thread, *queue, 4001 * MS);
    assert_int_equal(tally.records, 1);
    assert_int_equal(tally.waits, 1000);
    assert_int_equal(tally.in_state_ns[THREAD_RUNNING], 1000 * MS);
    assert_int_equal(tally.in_state_ns[THREAD_BLOCKED], 3000 * MS);
}

static void a_look_belongs_to_the_wait_that_it_fell_in(void **queue)
{
    struct watched thread = {
        .state = THREAD_BLOCKED, .since_ns = MS, .look_ns = 6 * MS, .look_gap_ns = 10 * MS};
    watched_switch(&thread, *queue, THREAD_RUNNING, 2 * MS);
    watched_switch(&thread, *queue, THREAD_BLOCKED, 5 * MS);
    watched_switch(&thread, *queue, THREAD_RUNNING, 9 * MS);
    struct tally tally = report(&thread, *queue, 9 * MS);
    assert_int_equal(tally.in_state_ns[THREAD_BLOCKED], MS);
    assert_int_equal(tally.seen_ns, 4 * MS);
    assert_in_range(tally.vote_ns, 6 * MS, 6 * MS + MS / 10);
}

static void an_idle_thread_is_reported_once(void **queue)
{
    struct watched thread = {
        .state = THREAD_BLOCKED, .since_ns = MS, .look_ns = 2 * MS, .changed = true};
    assert_int_equal(report(&thread, *queue, 500 * MS).seen_since_ns, MS);
    assert_int_equal(report(&thread, *queue, 1000 * MS).records, 0);
}

static void no_time_is_lost_whatever_comes(void **queue)
{
    for (int round = 0; round < 200; round++) {
        struct watched thread = {.since_ns = 1};
        uint64_t now = 1;
        for (int step = 0; step < 100; step++) {
            now += random_below(2) ? random_below(1000) : random_below(100 * MS);
            uint32_t what = random_below(THREAD_STATES + 2);
            if (what < THREAD_STATES)
                watched_switch(&thread, *queue, what, now);
            else if (what == THREAD_STATES)
                watched_doubt(&thread, *queue, now - MIN(now, random_below(MS)));
            else
                thread.look_ns = now;
        }
        watched_switch(&thread, *queue, THREAD_RUNNING, now);
        struct tally tally = report(&thread, *queue, now);
        assert_int_equal(tally.seen_ns + tally.in_state_ns[THREAD_RUNNING] +
                             tally.in_state_ns[THREAD_RUNNABLE] + tally.in_state_ns[THREAD_BLOCKED],
                         now - 1);
    }
}

static struct stretch lasting(uint64_t length_ns)
{
    return (struct stretch){0, 1000 * MS, length_ns, 0};
}

static void wake_ups_and_stolen_time_are_waits_for_a_cpu(void **unused)
{
    struct balance balance = {.unseen = lasting(500 * MS), .running_ns = 500 * MS};
    struct account account = {.reported_ns = 400 * MS, .runnable_ns = 50 * MS};
    balance_reconcile(&balance, &account, true);
    assert_int_equal(balance.unseen.length_ns, 450 * MS);
    assert_int_equal(balance.runnable.length_ns, 150 * MS);
    balance.runnable = lasting(0);
    balance_reconcile(&balance, &account, true);
    assert_int_equal(balance.runnable.length_ns, 0);
}

static void unseen_time_follows_the_votes(void **unused)
{
    AUTO_FREE struct wait_site *rare = NEW(struct wait_site), *common = NEW(struct wait_site),
                               *long_one = NEW(struct wait_site);
    struct wait_site *sites[] = {rare, common, long_one};
    struct balance balance = {.sites = {sites, 3, 3}, .unseen = lasting(900 * MS)};
    long_one->time = lasting(100 * MS);
    balance_reconcile(&balance, &(struct account){.reported_ns = 100 * MS}, false);
    balance_share_out(&balance);
    assert_int_equal(balance.unseen.length_ns, 800 * MS);
    rare->time_votes = rare->count_votes = common->count_votes = 1;
    common->time_votes = 3;
    balance_share_out(&balance);
    assert_int_equal(rare->time.length_ns, 200 * MS);
    assert_int_equal(common->time.length_ns, 600 * MS);
    assert_int_equal(long_one->time.length_ns, 100 * MS);
    assert_int_equal(balance.unseen.length_ns, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_switches_are_one_record),
        cmocka_unit_test(a_look_belongs_to_the_wait_that_it_fell_in),
        cmocka_unit_test(an_idle_thread_is_reported_once),
        cmocka_unit_test(no_time_is_lost_whatever_comes),
        cmocka_unit_test(wake_ups_and_stolen_time_are_waits_for_a_cpu),
        cmocka_unit_test(unseen_time_follows_the_votes),
    };
    return cmocka_run_group_tests(tests, open_queue, close_queue);
}
