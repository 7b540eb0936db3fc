#include "agentd/engine/ptrace/ptrace_sampler.h"

#include "agentd/engine/ptrace/ptrace_mend.h"
#include "agentd/engine/ptrace/ptrace_probe.h"
#include "common/clock.h"

#include <fcntl.h>
#include <sched.h>

/* A debugger's child asks to be traced just after its fork, and would fail if it were held. */
#define INFANCY_NS (2 * NS_PER_MS)
#define CORRECTION_ONE_IN 8
/* Time that no sample was taken in, beyond this many rounds, is not given to later ones. */
#define MOST_ROUNDS_OWED 40
#define RETRY_AFTER_NS (50 * NS_PER_MS)
#define SWITCH_NS (15 * NS_PER_US)
#define LATE_THREADS_NS (500 * NS_PER_MS)
#define MOST_COMPLAINTS 8

static int64_t owed_ns(const struct member_thread *thread)
{
    return (int64_t)(thread->times.running_ns - thread->base_ns - thread->sampled_ns -
                     thread->forgiven_ns);
}

static void forgive(struct member_thread *thread, int64_t all_but_ns)
{
    thread->forgiven_ns += (uint64_t)MAX(owed_ns(thread) - all_but_ns, 0);
}

void sampler_forgive(struct member_thread *thread)
{
    forgive(thread, 0);
}

static uint64_t weigh(const struct sampler *sampler, struct member_thread *thread, uint64_t rounds)
{
    int64_t interval = (int64_t)sampler->interval_ns;
    int64_t extra = interval * (int64_t)(rounds - 1);
    forgive(thread, interval * MOST_ROUNDS_OWED + extra);
    int64_t owed = owed_ns(thread);
    owed -= MIN(MAX(owed, 0), extra);
    /* Half a round is what the kernel's figure and an even spread of samples leave owing. */
    int64_t weight = interval + extra + (owed - interval / 2) / CORRECTION_ONE_IN;
    uint64_t weight_ns = roundup((uint64_t)MAX(weight, interval / CORRECTION_ONE_IN), NS_PER_US);
    thread->sampled_ns += weight_ns;
    return weight_ns;
}

static void leave_alone(struct sampler *sampler, struct member_thread *thread, const char *name)
{
    forgive(thread, 0);
    thread->rest_until = now_ns() + RETRY_AFTER_NS;
    uint64_t key = 0;
    memcpy(&key, name, sizeof(key) - 1);
    if (sampler->left_alone.count >= MOST_COMPLAINTS || map_find(&sampler->left_alone, key))
        return;
    struct error *error = ptrace_obstacle(thread->tid);
    if (!error)
        return;
    map_put(&sampler->left_alone, key);
    sampler->complain(sampler,
                      error_wrap(error, "%s is left alone, and its time is [unsampled]", name));
}

static bool has_meddler(struct member *member)
{
    struct task_stat stat;
    if (member->meddler && !procfs_task_stat(member->meddler, member->meddler, &stat))
        member->meddler = 0;
    return member->meddler;
}

static int open_task_file(uint32_t pid, uint32_t tid, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/task/%u/%s", pid, tid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void read_again(int fd, char *text, size_t size)
{
    ssize_t got = pread(fd, text, size - 1, 0);
    text[MAX(got, 0)] = '\0';
}

static void read_times(int fd, struct task_times *times)
{
    char text[80];
    read_again(fd, text, sizeof(text));
    procfs_parse_times(text, times);
}

/*
 * Whether the thread is on a CPU, or was until the sampler took it. Runnable is not enough: one
 * that has woken and not yet run is still in the call where it slept. It is on a CPU if it has
 * begun more turns there than it has ended.
 *
 * This is the only test of its state, and the last thing before the stop. Any time between the two
 * is missing from the start of each burst of work.
 */
static bool sight(const struct sampler *sampler, int status_file, int times_file, uint32_t cpu,
                  struct sighting *sighting)
{
    char status[STATUS_SIZE];
    struct sighting last = *sighting;
    read_again(status_file, status, sizeof(status));
    read_times(times_file, &sighting->times);
    sighting->preemptions = procfs_field_number(status, "nonvoluntary_ctxt_switches:");
    sighting->sleeps = procfs_field_number(status, "voluntary_ctxt_switches:");
    sighting->sleeps_often = sighting->sleeps > last.sleeps + 1; /* the last stop was one */
    sighting->displaced = (int)cpu == sched_getcpu();
    sighting->cpu = cpu;
    sighting->at_ns = now_ns();
    char state = *(procfs_field(status, "State:") ?: "Z");
    /* A sampler that was kept waiting got its turn at a moment of the program's choosing. */
    if (sighting->displaced)
        return state == 'R' && sighting->preemptions != last.preemptions &&
               (sampler->punctual || !sighting->sleeps_often);
    if (!sighting->times.turns)
        return state == 'R';
    return !strchr("TtZ", state) &&
           sighting->times.turns > sighting->sleeps + sighting->preemptions;
}

/*
 * How many rounds a stop stands for. It is more than one for a thread that could stop only at the
 * end of a long system call. It is none for one that had gone to sleep, or works in bursts and was
 * waiting for a CPU already: it does that where it wakes, or has just woken another.
 */
static uint64_t count_rounds(const struct sampler *sampler, const struct hold *hold,
                             const struct sighting *before, bool was_blocking)
{
    uint64_t now = now_ns(), delay_ns = now - before->at_ns;
    bool may_have_queued = before->displaced && before->sleeps_often;
    struct task_times times;
    if ((!was_blocking && !may_have_queued && delay_ns < sampler->interval_ns) ||
        !procfs_task_times(hold->pid, hold->tid, &times))
        return 1;
    if ((was_blocking && times.turns != before->times.turns) ||
        (may_have_queued && times.runnable_ns - before->times.runnable_ns > now - before->round_ns))
        return 0;
    return 1 + MIN(delay_ns, times.running_ns - before->times.running_ns) / sampler->interval_ns;
}

static void queue_sample(struct sampler *sampler, struct record *record,
                         const struct held_thread *held)
{
    struct queue *queue = sampler->census->queue;
    queue_open(queue);
    struct record *added = queue_add(queue, record, sample_tail_size(&record->sample));
    if (added) {
        *sample_registers(added) = held->registers;
        memcpy(sample_stack(added), sampler->stack, record->sample.stack_size);
    }
    queue_close(queue);
    sampler->samples++;
}

static void follow_up(struct sampler *sampler, struct member_thread *thread,
                      const struct mending *mending)
{
    if (mending->lost_privileges)
        sampler->complain(sampler,
                          error_new("process %u was being sampled as it started a setuid program, "
                                    "which runs without its privileges; add --sudo",
                                    thread->tid));
    /* Most rests are short. Some are far longer, so that the call ends however slow it is. */
    if (mending->repeat_ns) {
        thread->repeats++;
        thread->rest_until = now_ns() + mending->repeat_ns * (thread->repeats & -thread->repeats);
    }
}

/* Nothing here waits on the rest of the agent until the thread has been released. */
static void take(struct sampler *sampler, struct member *member, struct member_thread *thread,
                 const struct hold *hold)
{
    struct held_thread held = {
        .tid = hold->tid, .memory = member->maps.memory, .signal = hold->signal};
    if (!held_read(&held)) {
        holder_release(&sampler->holder, hold);
        return;
    }
    struct mending mending = mend(&held);
    bool fresh = held_is_fresh(&held);
    uint64_t rounds =
        fresh ? 0 : count_rounds(sampler, hold, &thread->sighting, mending.was_blocking);
    const struct arch *arch = held.registers.compat ? arch_native()->compat : arch_native();
    size_t size = 0;
    if (rounds && arch)
        size = proc_maps_read_stack(&member->maps, held.registers.value[arch->sp], sampler->stack,
                                    sizeof(sampler->stack));
    uint64_t held_ns = now_ns(); /* once released, it may take this CPU and run on for a while */
    if (size)
        captor_take(queue_captor(sampler->census->queue),
                    &(struct moment){member->pid, thread->tid, held_ns,
                                     .sp = held.registers.value[arch->sp]});
    holder_release(&sampler->holder, hold);

    follow_up(sampler, thread, &mending);
    if (fresh || (rounds && arch && !size)) {
        member->program = PROGRAM_REPLACED;
    } else if (rounds) {
        struct record record = {.type = RECORD_SAMPLE,
                                .pid = member->pid,
                                .tid = thread->tid,
                                .time_ns = held_ns,
                                .sample = {.cpu = thread->sighting.cpu,
                                           .weight = weigh(sampler, thread, rounds),
                                           .has_registers = true,
                                           .window_full = size == sizeof(sampler->stack),
                                           .stack_size = (uint32_t)size}};
        queue_sample(sampler, &record, &held);
    }
}

void sampler_try(struct sampler *sampler, struct member *member, struct member_thread *thread,
                 const struct task_stat *stat)
{
    bool infant = stat->forked && member->is_new && thread->tid == member->pid &&
                  thread->times.running_ns < INFANCY_NS;
    if (infant || now_ns() < thread->rest_until || stat->kernel_thread ||
        holder_is_waiting_on(&sampler->holder, member->pid))
        return;
    if (!proc_maps_open(&member->maps, thread->tid)) {
        leave_alone(sampler, thread, stat->name);
        return;
    }
    census_refresh_maps(sampler->census, member, thread, stat);
    AUTO_CLOSE int status_file = open_task_file(member->pid, thread->tid, "status");
    AUTO_CLOSE int times_file = open_task_file(member->pid, thread->tid, "schedstat");
    holder_prepare(&sampler->holder);
    census_find_newborn(sampler->census);
    if (has_meddler(member)) {
        forgive(thread, 0);
        return;
    }
    thread->sighting.round_ns = sampler->round_ns;
    if (!sight(sampler, status_file, times_file, stat->cpu, &thread->sighting))
        return;
    struct hold hold = {member->pid, thread->tid, thread->sighting.displaced, 0};
    enum hold_state state = holder_stop(&sampler->holder, &hold);
    if (state == HOLD_STOPPED)
        take(sampler, member, thread, &hold);
    else if (state == HOLD_REFUSED)
        leave_alone(sampler, thread, stat->name);
}

static void take_late(void *context, const struct hold *hold)
{
    struct sampler *sampler = context;
    struct member *member = map_pointer(&sampler->census->by_id, hold->pid);
    for (size_t i = 0; member && i < member->threads.count; i++) {
        if (member->threads.items[i].tid == hold->tid) {
            take(sampler, member, &member->threads.items[i], hold);
            return;
        }
    }
    holder_release(&sampler->holder, hold);
}

void sampler_wait(struct sampler *sampler, uint64_t until_ns)
{
    struct task_times before, after;
    read_times(sampler->own_times, &before);
    holder_wait(&sampler->holder, until_ns, take_late, sampler);
    read_times(sampler->own_times, &after);
    sampler->punctual = after.runnable_ns - before.runnable_ns < SWITCH_NS;
}

struct error *sampler_init(struct sampler *sampler)
{
    sampler->own_times = open_task_file((uint32_t)getpid(), (uint32_t)gettid(), "schedstat");
    return holder_init(&sampler->holder);
}

void sampler_deinit(struct sampler *sampler)
{
    struct holder *holder = &sampler->holder;
    for (uint64_t end = now_ns() + LATE_THREADS_NS; holder->late.count && now_ns() < end;)
        sampler_wait(sampler, now_ns() + NS_PER_MS);
    holder_deinit(holder);
    close_fd(&sampler->own_times);
    map_deinit(&sampler->left_alone);
}
