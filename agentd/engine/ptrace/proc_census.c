#include "agentd/engine/ptrace/proc_census.h"

#include "common/clock.h"

#include <fcntl.h>
#include <signal.h>

/* A look costs microseconds, so with more threads than this the idle ones are passed over. */
#define FEW_THREADS 32
#define IDLE_AFTER_NS NS_PER_S
#define IDLE_LOOKS_A_ROUND 64
#define UNEXPLAINED_NS (NS_PER_MS / 2)
#define MOST_NEWBORN 4096
#define LONGEST_FORK_NS (8 * NS_PER_MS)
/* A full count finds what new ids do not show, such as a move into a cgroup. */
#define RECOUNT_EVERY_NS (250 * NS_PER_MS)
#define RECOUNT_COST_ONE_IN 400

void census_tell(struct census *census, const struct member *member, uint32_t tid,
                 struct record record)
{
    record.pid = member->pid;
    record.tid = tid;
    record.time_ns = now_ns();
    queue_open(census->queue);
    queue_add(census->queue, &record, 0);
    queue_close(census->queue);
}

static struct member *add_member(struct census *census, uint32_t pid, bool is_new)
{
    struct member *member = NEW(struct member);
    *member = (struct member){.pid = pid, .is_new = is_new, .maps.memory = -1};
    clock_getcpuclockid((pid_t)pid, &member->clock);
    member->clock_ns = is_new ? 0 : clock_ns(member->clock);
    VEC_PUSH(&census->members, member);
    map_put(&census->by_id, pid)->pointer = member;
    return member;
}

/* A thread with no `parent` was there before, and its time so far does not count. */
static void add_thread(struct census *census, struct member *member, uint32_t tid,
                       const struct member *parent)
{
    if (!scope_has_thread(census->scope, tid))
        return;
    struct member_thread thread = {.tid = tid, .runnable = true, .active_at = now_ns()};
    if (parent) {
        census_tell(census, member, tid,
                    (struct record){.type = RECORD_FORK, .fork = {parent->pid, parent->pid}});
    } else {
        procfs_task_times(member->pid, tid, &thread.times);
        thread.base_ns = thread.times.running_ns;
        thread.active_at = 0;
        census_tell(census, member, tid, (struct record){.type = RECORD_FOUND});
    }
    VEC_PUSH(&member->threads, thread);
    map_put(&census->by_id, tid)->pointer = member;
}

static bool is_own(const struct census *census, uint32_t pid)
{
    return pid == (uint32_t)getpid() || pid == (uint32_t)getppid() ||
           map_find(&census->helpers, pid);
}

/* The command has yet to run, so the agent's other children are not orphans of its. */
static void find_helpers(struct census *census)
{
    id_list family = {0};
    VEC_PUSH(&family, (uint32_t)getpid());
    procfs_add_descendants(&family);
    VEC_FOREACH(pid, &family) {
        if (*pid != census->scope->pids.items[0])
            map_put(&census->helpers, *pid);
    }
    VEC_DEINIT(&family);
}

/* The agent's helpers are its children too, but unlike an orphan they run no program of their own.
 */
static bool is_adopted(const struct task_stat *stat)
{
    uint32_t agent = (uint32_t)getpid();
    struct task_stat own;
    return stat->parent == agent && procfs_task_stat(agent, agent, &own) &&
           stat->program != own.program;
}

/* With `any`, the process is known to belong, whoever its parent is. */
static void consider_process(struct census *census, uint32_t pid, bool any)
{
    struct task_stat stat;
    if (is_own(census, pid) || !procfs_task_stat(pid, pid, &stat) ||
        (stat.state == 'Z' && stat.threads <= 1))
        return;
    const struct scope *scope = census->scope;
    struct member *parent = map_pointer(&census->by_id, stat.parent);
    /* This is how LeakSanitizer and crash reporters start the helper that will trace them. */
    if (parent && stat.exit_signal != SIGCHLD)
        parent->meddler = pid;
    bool adopted = scope->kind == SCOPE_LAUNCHED && is_adopted(&stat);
    if (!any && !(scope->children && (parent || adopted || scope->kind == SCOPE_SYSTEM)))
        return;
    if (adopted && census->members.count && !any)
        parent = census->members.items[0];
    add_thread(census, add_member(census, pid, parent), pid, parent);
}

static void consider_id(struct census *census, uint32_t id)
{
    char status[512];
    if (map_find(&census->by_id, id) || !procfs_read(status, sizeof(status), "/proc/%u/status", id))
        return;
    uint32_t pid = (uint32_t)procfs_field_number(status, "Tgid:");
    struct member *member = map_pointer(&census->by_id, pid);
    if (member)
        add_thread(census, member, id, member);
    else if (pid == id)
        consider_process(census, pid, false);
}

static uint32_t read_newest_id(const struct census *census)
{
    char text[128] = "";
    const char *last =
        pread(census->loadavg, text, sizeof(text) - 1, 0) ? strrchr(text, ' ') : NULL;
    return last ? (uint32_t)strtoul(last, NULL, 10) : 0;
}

/* Ids are handed out in order. One is taken before /proc shows it, so each is tried for a while. */
void census_find_newborn(struct census *census)
{
    uint32_t newest = read_newest_id(census);
    if (newest - census->settled_id > MOST_NEWBORN) {
        census->recount_at = 0;
        census->settled_id = census->newest_id = newest;
    }
    for (uint32_t id = census->settled_id + 1; id <= newest; id++)
        consider_id(census, id);
    if (now_ns() < census->settle_at)
        return;
    census->settle_at = now_ns() + LONGEST_FORK_NS;
    census->settled_id = census->newest_id;
    census->newest_id = newest;
}

static void count_threads(struct census *census, struct member *member, bool newborn)
{
    id_list tids = {0};
    procfs_list(&tids, "/proc/%u/task", member->pid);
    VEC_FOREACH(tid, &tids) {
        if (!map_find(&census->by_id, *tid))
            add_thread(census, member, *tid, newborn ? member : NULL);
    }
    VEC_DEINIT(&tids);
}

static void recount(struct census *census, bool first)
{
    uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    const struct scope *scope = census->scope;
    id_list pids = {0};
    VEC_FOREACH(member, &census->members)
        VEC_PUSH(&pids, (*member)->pid);
    for (size_t i = 0; first && i < scope->pids.count; i++)
        VEC_PUSH(&pids, scope->pids.items[i]);
    if (scope->kind == SCOPE_LAUNCHED)
        VEC_PUSH(&pids, (uint32_t)getpid());
    if (!first || scope->kind != SCOPE_LAUNCHED)
        scope_complete(scope, &pids);

    VEC_FOREACH(pid, &pids) {
        bool known = map_find(&census->by_id, *pid);
        if (!known && first && !is_own(census, *pid))
            add_thread(census, add_member(census, *pid, false), *pid, NULL);
        else if (!known)
            consider_process(census, *pid, scope_is_open(scope));
        struct member *member = map_pointer(&census->by_id, *pid);
        if (member)
            count_threads(census, member, !first && (known || member->is_new));
    }
    VEC_DEINIT(&pids);
    uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
    census->recount_at = now_ns() + MAX(RECOUNT_EVERY_NS, cost * RECOUNT_COST_ONE_IN);
}

void census_identify(struct census *census, struct member *member, struct member_thread *thread,
                     const struct task_stat *stat)
{
    bool exec =
        stat->program && (member->program ? member->program != stat->program : member->is_new);
    member->program = stat->program ?: member->program;
    if (exec)
        proc_maps_deinit(&member->maps);
    if (!exec && strcmp(thread->name, stat->name) == 0)
        return;
    struct record record = {.type = RECORD_NAME, .name.exec = exec};
    memcpy(record.name.text, stat->name, TASK_NAME_SIZE);
    memcpy(thread->name, stat->name, TASK_NAME_SIZE);
    census_tell(census, member, thread->tid, record);
}

void census_refresh_maps(struct census *census, struct member *member, struct member_thread *thread,
                         const struct task_stat *stat)
{
    member->faults += stat->faults - thread->faults;
    thread->faults = stat->faults;
    proc_maps_refresh(&member->maps, census->queue, member->pid, thread->tid, member->faults);
}

/*
 * Its last moments were not seen, but its samples allow for them, at the pace that it last had. One
 * that was seen only once may have spent most of the time since then waiting for a CPU.
 */
static void report_exit(struct census *census, struct member *member, struct member_thread *thread)
{
    uint64_t seen_ns = thread->times.running_ns - thread->base_ns;
    uint64_t unseen_ns = now_ns() - thread->active_at;
    uint64_t most_ns = seen_ns + (thread->gain_ns < seen_ns ? MIN(unseen_ns, thread->gain_ns) / 2
                                                            : MIN(unseen_ns / 2, thread->gain_ns));
    census_tell(census, member, thread->tid, (struct record){.type = RECORD_EXIT});
    census_tell(
        census, member, thread->tid,
        (struct record){.type = RECORD_RAN,
                        .ran_ns =
                            MIN(MAX(seen_ns, thread->sampled_ns + thread->forgiven_ns), most_ns)});
    if (thread->tid != member->pid)
        map_remove(&census->by_id, thread->tid);
}

/* Returns whether the thread has run since the last look. */
static bool look(struct member *member, struct member_thread *thread, uint64_t now)
{
    struct task_times times;
    thread->ended = !procfs_task_times(member->pid, thread->tid, &times);
    if (thread->ended ||
        (times.running_ns == thread->times.running_ns && times.turns == thread->times.turns))
        return false;
    /* It is less if another thread has called exec, and so taken over this one's id. */
    uint64_t gain = times.running_ns - MIN(times.running_ns, thread->times.running_ns);
    thread->base_ns += times.running_ns - thread->times.running_ns - gain;
    member->clock_ns += gain;
    thread->times = times;
    thread->gain_ns = gain;
    thread->active_at = now;
    return true;
}

/* Returns the index from which idle threads get a look in this round, up to `member->sweep`. */
static size_t plan_sweep(struct member *member)
{
    if (!member->sweep) {
        uint64_t total_ns = clock_ns(member->clock);
        if (!total_ns || total_ns > member->clock_ns + UNEXPLAINED_NS)
            member->sweep = member->threads.count;
        if (member->sweep || total_ns < member->clock_ns)
            member->clock_ns = total_ns;
    }
    return member->sweep - MIN(member->sweep, IDLE_LOOKS_A_ROUND);
}

struct round {
    census_fn *each;
    void *context;
    uint64_t now;
};

static void visit(struct census *census, struct member *member, const struct round *round)
{
    bool few = census->by_id.count <= FEW_THREADS;
    size_t sweep_from = few ? 0 : plan_sweep(member);
    /* `each` may find new threads, which moves the list, so it works on a copy. */
    for (size_t i = member->threads.count; i-- > 0;) {
        const struct member_thread *listed = &member->threads.items[i];
        if (!few && !listed->runnable && listed->active_at + IDLE_AFTER_NS < round->now &&
            (i < sweep_from || i >= member->sweep))
            continue;
        struct member_thread thread = *listed;
        bool has_run = look(member, &thread, round->now);
        if (!thread.ended && (has_run || thread.runnable))
            round->each(round->context, member, &thread);
        if (thread.ended)
            report_exit(census, member, &thread);
        member->threads.items[i] =
            thread.ended ? member->threads.items[--member->threads.count] : thread;
    }
    member->sweep = sweep_from;
}

static void destroy_member(struct member *member)
{
    proc_maps_deinit(&member->maps);
    VEC_DEINIT(&member->threads);
    free(member);
}

void census_take(struct census *census, census_fn *each, void *context)
{
    struct round round = {each, context, now_ns()};
    census_find_newborn(census);
    if (round.now >= census->recount_at)
        recount(census, false);
    for (size_t i = census->members.count; i-- > 0;) {
        struct member *member = census->members.items[i];
        visit(census, member, &round);
        if (member->threads.count)
            continue;
        map_remove(&census->by_id, member->pid);
        destroy_member(member);
        census->members.items[i] = census->members.items[--census->members.count];
    }
}

void census_init(struct census *census, const struct engine_plan *plan)
{
    *census = (struct census){.scope = &plan->scope,
                              .queue = plan->queue,
                              .loadavg = open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
    census->settled_id = census->newest_id = read_newest_id(census);
    if (plan->scope.kind == SCOPE_LAUNCHED)
        find_helpers(census);
    recount(census, true);
}

void census_deinit(struct census *census)
{
    VEC_FOREACH(member, &census->members)
        destroy_member(*member);
    VEC_DEINIT(&census->members);
    map_deinit(&census->by_id);
    map_deinit(&census->helpers);
    close_fd(&census->loadavg);
}
