#include "agentd/engine/ptrace_sampler.h"

#include "agentd/engine/ptrace_mend.h"
#include "agentd/engine/ptrace_probe.h"
#include "common/clock.h"

#include <fcntl.h>
#include <sched.h>

/* A debugger's child asks to be traced just after its fork, and would fail if it were held. */
#define INFANCY_NS (2 * NS_PER_MS)
#define CORRECTION_ONE_IN 8
/* Time that no sample was taken in, beyond this many rounds, is not given to later ones. */
#define MOST_ROUNDS_OWED 16
#define RETRY_AFTER_NS (50 * NS_PER_MS)
#define SWITCH_NS (10 * NS_PER_US)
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

static uint64_t weigh(const struct sampler *sampler, struct member_thread *thread)
{
    int64_t interval = (int64_t)sampler->interval_ns;
    forgive(thread, interval * MOST_ROUNDS_OWED);
    /* Half a round is what the kernel's figure and an even spread of samples leave owing. */
    int64_t weight = interval + (owed_ns(thread) - interval / 2) / CORRECTION_ONE_IN;
    uint64_t weight_ns = roundup((uint64_t)MAX(weight, interval / CORRECTION_ONE_IN), NS_PER_US);
    thread->sampled_ns += weight_ns;
    return weight_ns;
}

static void leave_alone(struct sampler *sampler, const struct member *member,
                        struct member_thread *thread, const char *name)
{
    forgive(thread, 0);
    thread->rest_until = now_ns() + RETRY_AFTER_NS;
    if (sampler->left_alone.count >= MOST_COMPLAINTS || map_find(&sampler->left_alone, member->pid))
        return;
    struct error *error = ptrace_obstacle(thread->tid);
    if (!error)
        return;
    map_put(&sampler->left_alone, member->pid);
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

enum position {
    POSITION_OFF_CPU,
    POSITION_ON_CPU,
    POSITION_DISPLACED, /* the sampler may have taken its CPU */
};

static int open_task_file(const struct member *member, uint32_t tid, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/task/%u/%s", member->pid, tid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void read_again(int fd, char *text, size_t size)
{
    ssize_t got = pread(fd, text, size - 1, 0);
    text[MAX(got, 0)] = '\0';
}

struct sighting {
    int status_file, times_file;
    char status[STATUS_SIZE];
    struct task_times times;
};

static void sighting_deinit(struct sighting *sighting)
{
    close_fd(&sighting->status_file);
    close_fd(&sighting->times_file);
}

/*
 * Runnable is not enough: a thread that has woken and not yet run is still in the call where it
 * slept. One is on a CPU if it has begun more turns there than it has ended.
 *
 * This is the only test of its state, and the last thing before the stop. Any time between the two
 * would be missing from the start of each burst of work.
 */
static enum position locate(struct member_thread *thread, bool shares_cpu,
                            struct sighting *sighting)
{
    char text[80];
    read_again(sighting->status_file, sighting->status, sizeof(sighting->status));
    read_again(sighting->times_file, text, sizeof(text));
    procfs_parse_times(text, &sighting->times);
    const char *status = sighting->status, *state = procfs_field(status, "State:");
    uint64_t preemptions = procfs_field_number(status, "nonvoluntary_ctxt_switches:");
    uint64_t ended = procfs_field_number(status, "voluntary_ctxt_switches:") + preemptions;
    bool preempted = preemptions != thread->preemptions;
    thread->preemptions = preemptions;
    if (!state || *state == 'T' || *state == 't' || *state == 'Z')
        return POSITION_OFF_CPU;
    if (shares_cpu && preempted && *state == 'R')
        return POSITION_DISPLACED;
    bool on_cpu = sighting->times.turns ? sighting->times.turns > ended : *state == 'R';
    return on_cpu && !shares_cpu ? POSITION_ON_CPU : POSITION_OFF_CPU;
}

static struct mending mend_and_report(struct sampler *sampler, const struct held_thread *held)
{
    struct mending mending = mend(held);
    if (mending.lost_privileges)
        sampler->complain(sampler,
                          error_new("process %u was being sampled as it started a setuid program, "
                                    "which runs without its privileges; add --sudo",
                                    held->tid));
    return mending;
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

/* Whether a thread that stopped in a call had gone to sleep there, or was only waking from it. */
static bool was_waiting(const struct sampler *sampler, const struct hold *hold,
                        const struct sighting *before, const struct mending *mending)
{
    if (!mending->was_blocking && !(mending->in_call && hold->displaced))
        return false;
    char text[80];
    struct task_times times;
    read_again(before->times_file, text, sizeof(text));
    procfs_parse_times(text, &times);
    if (mending->was_blocking)
        return times.turns != before->times.turns;
    return times.runnable_ns - before->times.runnable_ns > now_ns() - sampler->round_ns + SWITCH_NS;
}

/* Nothing here waits on the rest of the agent until the thread has been released. */
static void take(struct sampler *sampler, struct member *member, struct member_thread *thread,
                 const struct hold *hold, const struct sighting *sighting, uint32_t cpu)
{
    struct held_thread held = {
        .tid = hold->tid, .memory = member->maps.memory, .signal = hold->signal};
    struct mending mending = {0};
    size_t size = 0;
    bool usable = held_read(&held);
    if (usable) {
        mending = mend_and_report(sampler, &held);
        usable = !held_is_fresh(&held) && !was_waiting(sampler, hold, sighting, &mending);
    }
    const struct arch *arch = held.registers.compat ? arch_native()->compat : arch_native();
    if (usable && arch)
        size = proc_maps_read_stack(&member->maps, held.registers.value[arch->sp], sampler->stack,
                                    sizeof(sampler->stack));
    holder_release(&sampler->holder, hold);

    /* Most rests are short. Some are far longer, so that the call ends however slow the machine is.
     */
    if (mending.repeat_ns) {
        thread->repeats++;
        thread->rest_until =
            now_ns() + mending.repeat_ns * (thread->repeats & -thread->repeats) / 8;
    }
    if (held_is_fresh(&held) || (usable && arch && !size)) {
        member->program = PROGRAM_REPLACED;
    } else if (usable) {
        struct record record = {.type = RECORD_SAMPLE,
                                .pid = member->pid,
                                .tid = thread->tid,
                                .time_ns = now_ns(),
                                .sample = {.cpu = cpu,
                                           .weight = weigh(sampler, thread),
                                           .has_registers = true,
                                           .window_full = size == sizeof(sampler->stack),
                                           .stack_size = (uint32_t)size}};
        queue_sample(sampler, &record, &held);
    }
}

void sampler_try(struct sampler *sampler, struct member *member, struct member_thread *thread,
                 const struct task_stat *stat)
{
    if (now_ns() < thread->rest_until || stat->kernel_thread ||
        (stat->forked && member->is_new && thread->tid == member->pid &&
         thread->times.running_ns < INFANCY_NS))
        return;
    if (!proc_maps_open(&member->maps, thread->tid)) {
        leave_alone(sampler, member, thread, stat->name);
        return;
    }
    AUTO(sighting_deinit) struct sighting sighting;
    sighting.status_file = open_task_file(member, thread->tid, "status");
    sighting.times_file = open_task_file(member, thread->tid, "schedstat");
    member->faults += stat->faults - thread->faults;
    thread->faults = stat->faults;
    proc_maps_refresh(&member->maps, sampler->census->queue, member->pid, thread->tid,
                      member->faults);
    holder_prepare(&sampler->holder);
    census_find_newborn(sampler->census);
    if (has_meddler(member)) {
        forgive(thread, 0);
        return;
    }
    enum position position = locate(thread, (int)stat->cpu == sched_getcpu(), &sighting);
    if (position == POSITION_OFF_CPU)
        return;
    struct hold hold = {member->pid, thread->tid, position == POSITION_DISPLACED, 0};
    enum hold_state state = holder_stop(&sampler->holder, &hold);
    if (state == HOLD_STOPPED)
        take(sampler, member, thread, &hold, &sighting, stat->cpu);
    else if (state == HOLD_REFUSED)
        leave_alone(sampler, member, thread, stat->name);
}

static void let_go(void *context, const struct hold *hold)
{
    struct sampler *sampler = context;
    AUTO(proc_maps_deinit) struct proc_maps maps = {.memory = -1};
    proc_maps_open(&maps, hold->tid);
    struct held_thread held = {.tid = hold->tid, .memory = maps.memory, .signal = hold->signal};
    if (held_read(&held))
        mend_and_report(sampler, &held);
    holder_release(&sampler->holder, hold);
}

void sampler_wait(struct sampler *sampler, uint64_t until_ns)
{
    holder_wait(&sampler->holder, until_ns, let_go, sampler);
}
