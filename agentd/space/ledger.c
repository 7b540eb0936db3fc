#include "agentd/space/ledger.h"

#include "common/clock.h"

/* A look costs about as much as a sample, so thousands of threads cannot each have one a batch. */
#define BUSY_NS (40 * NS_PER_MS)
#define LOOKS_IN_TURN 16
#define SAMPLING_ERROR_NS (10 * NS_PER_MS)

static void report(struct ledger *ledger, struct thread *thread, uint64_t total_ns,
                   uint64_t system_ns)
{
    thread->account.reported_ns += total_ns;
    thread->account.sampled_ns = 0;
    if (total_ns)
        ledger->report(ledger->context, thread, total_ns, system_ns);
}

static uint64_t excess(uint64_t value, uint64_t over)
{
    return value > over ? value - over : 0;
}

/* False if the thread is no longer there. */
static bool look(struct ledger *ledger, struct thread *thread)
{
    struct account *account = &thread->account;
    uint32_t pid = thread->process->space.pid;
    struct task_times times;
    struct task_stat stat = {0};
    if (!procfs_task_times(pid, thread->tid, &times) ||
        (ledger->splits && !procfs_task_stat(pid, thread->tid, &stat)))
        return false;
    if (!account->based || ledger->paused) {
        report(ledger, thread, account->sampled_ns, 0);
        account->based = true;
        account->running_ns = times.running_ns;
        account->system_ns = stat.system_ns;
        account->last = times;
        return true;
    }
    account->runnable_ns += excess(times.runnable_ns, account->last.runnable_ns);
    account->turns += excess(times.turns, account->last.turns);
    account->last = times;
    uint64_t total = excess(times.running_ns, account->running_ns);
    uint64_t system = MIN(excess(stat.system_ns, account->system_ns), total);
    account->running_ns += total;
    account->system_ns += system;
    report(ledger, thread, total, system);
    return true;
}

/* Where the engine could not tell all of an exited thread's time, its last samples have to do. */
static void close_account(struct ledger *ledger, struct thread *thread)
{
    const struct account *account = &thread->account;
    uint64_t total = account->sampled_ns;
    /* A turn is missing if it was lost, or under way at the attach. */
    bool whole = account->ran_ns + SAMPLING_ERROR_NS > account->reported_ns + account->sampled_ns;
    bool known = ledger->polled ? account->ran_ns : whole && account->ran_ns > account->reported_ns;
    if (!ledger->paused && !account->interrupted && known)
        total = excess(account->ran_ns, account->reported_ns);
    else
        ledger->untimed++;
    report(ledger, thread, total, ledger->splits ? excess(total, account->sampled_ns) : 0);
}

static bool has_ended(const struct thread *thread)
{
    struct task_stat stat;
    return !procfs_task_stat(thread->process->space.pid, thread->tid, &stat) || stat.state == 'Z';
}

/* Its exit record may be on its way or may have been lost, so it gets one more round. */
static void check_living(struct ledger *ledger, struct thread *thread)
{
    struct account *account = &thread->account;
    uint64_t before = account->running_ns;
    bool missing = !look(ledger, thread) ||
                   (thread->process->root && thread->tid == thread->process->space.pid &&
                    account->running_ns == before && has_ended(thread));
    if (missing && account->missing)
        tasks_mark_exited(ledger->tasks, thread);
    account->missing = missing;
    account->due = false;
}

/* An engine that is paused may report no exits. */
static bool lacks_a_root(const struct ledger *ledger)
{
    MAP_FOREACH(slot, &ledger->tasks->processes) {
        const struct process *process = slot->pointer;
        struct task_stat stat;
        if (process->root && process->living &&
            (!procfs_task_stat(process->space.pid, process->space.pid, &stat) || stat.state == 'Z'))
            return true;
    }
    return false;
}

/* A process's clock includes threads that came and went between two looks. */
static void read_roots(struct ledger *ledger)
{
    MAP_FOREACH(slot, &ledger->tasks->processes) {
        struct process *process = slot->pointer;
        uint64_t now = process->root ? procfs_process_cpu_ns(process->space.pid) : 0;
        if (process->clock_ns)
            ledger->roots_ns += excess(now, process->clock_ns);
        process->clock_ns = MAX(process->clock_ns, now);
    }
}

void ledger_interrupt(struct ledger *ledger, bool paused)
{
    ledger->paused = paused;
    MAP_FOREACH(slot, &ledger->tasks->threads) {
        struct account *account = &((struct thread *)slot->pointer)->account;
        account->based = false;
        account->interrupted = account->unbalanced = true;
    }
}

void ledger_settle(struct ledger *ledger, bool everyone)
{
    struct tasks *tasks = ledger->tasks;
    if (ledger->paused && !everyone)
        everyone = lacks_a_root(ledger);
    size_t index = 0, count = MAX(tasks->threads.count, 1);
    MAP_FOREACH(slot, &tasks->threads) {
        struct thread *thread = slot->pointer;
        const struct account *account = &thread->account;
        bool in_turn = (index++ + count - ledger->turn % count) % count < LOOKS_IN_TURN;
        bool due = in_turn || account->due || !account->based || account->sampled_ns >= BUSY_NS;
        if (!thread->exited && (everyone || account->missing || (due && !ledger->paused)))
            check_living(ledger, thread);
        if (everyone && account->missing && !thread->exited)
            close_account(ledger, thread);
    }
    ledger->turn += LOOKS_IN_TURN;
    read_roots(ledger);

    VEC_FOREACH(thread, &tasks->exited) {
        close_account(ledger, *thread);
        ledger->closed(ledger->context, *thread);
        tasks_retire(tasks, *thread);
    }
    tasks->exited.count = 0;
}
