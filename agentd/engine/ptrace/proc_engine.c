#include "agentd/engine/ptrace/proc_engine.h"

#include "agentd/engine/ptrace/ptrace_probe.h"
#include "agentd/engine/ptrace/ptrace_sampler.h"
#include "agentd/host/punctual.h"
#include "common/clock.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/prctl.h>

/* A stop costs the program some tens of microseconds. */
#define PTRACE_USUAL_FREQUENCY 299
#define PTRACE_HIGHEST_FREQUENCY 2000
#define PROC_FREQUENCY 50
/* At the default rate, a round takes no more than this share of the time that it samples. */
#define COST_ONE_IN 40
/* Reading the clock of a process costs more with each thread, even while none of them runs. */
#define MANY_THREADS 256
#define IDLE_COST_ONE_IN 300
#define LONGEST_SLEEP_NS (50 * NS_PER_MS)
#define PAUSED_ROUND_NS (250 * NS_PER_MS)
#define PAUSED_SLEEP_NS (10 * NS_PER_MS)

struct proc_engine {
    struct engine engine;
    const struct engine_plan *plan;
    bool traces;
    uint64_t active_ns; /* the last round that found a thread runnable */
    struct census census;
    struct sampler sampler;
    atomic_uint frequency;
    atomic_bool stopping, paused;
    bool resting; /* paused in this round or the last */

    pthread_t thread;
    sem_t started;
    struct error *failure;
    pthread_mutex_t lock;
    VEC(struct error *) complaints; /* on their way to the main thread */
};

static void complain(struct sampler *sampler, struct error *error)
{
    struct proc_engine *proc = (void *)((char *)sampler - offsetof(struct proc_engine, sampler));
    pthread_mutex_lock(&proc->lock);
    VEC_PUSH(&proc->complaints, error);
    pthread_mutex_unlock(&proc->lock);
}

static void flush(struct engine *engine)
{
    struct proc_engine *proc = (struct proc_engine *)engine;
    pthread_mutex_lock(&proc->lock);
    VEC_FOREACH(complaint, &proc->complaints) {
        engine_notice(proc->plan, "%s", (*complaint)->message);
        error_destroy(*complaint);
    }
    VEC_DEINIT(&proc->complaints);
    pthread_mutex_unlock(&proc->lock);
}

static void visit(void *context, struct member *member, struct member_thread *thread)
{
    struct proc_engine *proc = context;
    struct task_stat stat;
    if (!procfs_task_stat(member->pid, thread->tid, &stat) ||
        (stat.state == 'Z' && stat.threads <= 1)) {
        thread->ended = true;
        return;
    }
    thread->runnable = stat.state == 'R';
    proc->active_ns = thread->runnable ? proc->sampler.round_ns : proc->active_ns;
    /* Until its exec, a launched command is a copy of the agent. */
    const struct scope *scope = &proc->plan->scope;
    if (scope->kind == SCOPE_LAUNCHED && !member->is_new && stat.forked && !member->program)
        return;
    census_identify(&proc->census, member, thread, &stat);
    if (proc->plan->watch && !thread->runnable && scope->kind != SCOPE_SYSTEM)
        census_refresh_maps(&proc->census, member, thread, &stat);
    census_tell(
        &proc->census, member, thread->tid,
        (struct record){.type = RECORD_SWITCH,
                        .switched = {thread->runnable ? THREAD_RUNNING : THREAD_BLOCKED, true}});
    if (proc->resting)
        sampler_forgive(thread);
    else if (proc->traces)
        sampler_try(&proc->sampler, member, thread, &stat);
}

static void sleep_until(struct proc_engine *proc, uint64_t time_ns)
{
    do
        sampler_wait(&proc->sampler, MIN(time_ns, now_ns() + LONGEST_SLEEP_NS));
    while (now_ns() < time_ns && !proc->stopping);
}

static void make_rounds(struct proc_engine *proc)
{
    struct sampler *sampler = &proc->sampler;
    uint64_t due = now_ns(), usual_cost = 0;
    for (unsigned seed = (unsigned)due; !proc->stopping;) {
        uint64_t gap = NS_PER_S / proc->frequency;
        uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        bool idle =
            proc->census.by_id.count > MANY_THREADS && proc->active_ns + NS_PER_S < now_ns();
        if (proc->plan->default_rate || !proc->traces)
            gap = MAX(gap, usual_cost * (idle ? IDLE_COST_ONE_IN : COST_ONE_IN));
        sampler->interval_ns = gap;
        sampler->round_ns = now_ns();
        sampler->samples = 0;
        bool paused = proc->paused;
        proc->resting |= paused;
        census_take(&proc->census, visit, proc);
        proc->resting = paused;
        if (paused) {
            while (proc->paused && !proc->stopping &&
                   now_ns() < sampler->round_ns + PAUSED_ROUND_NS)
                sampler_wait(sampler, now_ns() + PAUSED_SLEEP_NS);
            continue;
        }

        uint64_t cost = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) / MAX(sampler->samples, 1);
        usual_cost = (usual_cost * 15 + cost) / 16;
        for (uint64_t turn_ns = watch_turn(proc->plan->watch);
             idle && turn_ns < due + gap && !proc->stopping;
             turn_ns = watch_turn(proc->plan->watch))
            sleep_until(proc, turn_ns);

        /* Uneven gaps cannot fall into step with the program. Overdue rounds are skipped. */
        due += gap * (768 + (unsigned)rand_r(&seed) % 512) / 1024;
        for (uint64_t now = now_ns(); due < now;)
            due += gap;
        sleep_until(proc, due);
    }
}

static void *run(void *context)
{
    struct proc_engine *proc = context;
    bool ready = !(proc->failure = sampler_init(&proc->sampler));
    sem_post(&proc->started);
    if (ready) {
        /* A sampler that had to wait for a CPU would get one when the program blocks, and see only
         * that. */
        punctual_ask();
        make_rounds(proc);
        sampler_deinit(&proc->sampler);
    }
    return NULL;
}

static void retune(struct engine *engine, const id_list *pids, uint32_t frequency, uint32_t window)
{
    struct proc_engine *proc = (struct proc_engine *)engine;
    proc->frequency = engine->frequency = frequency;
    engine->captures = captor_is_needed(queue_captor(proc->census.queue));
}

static void set_paused(struct engine *engine, bool paused, const id_list *pids)
{
    ((struct proc_engine *)engine)->paused = paused;
}

static void destroy(struct engine *engine)
{
    struct proc_engine *proc = (struct proc_engine *)engine;
    proc->stopping = true;
    if (proc->thread)
        pthread_join(proc->thread, NULL);
    flush(engine);
    census_deinit(&proc->census);
    free(proc);
}

static const struct engine_ops ops = {
    .flush = flush, .retune = retune, .pause = set_paused, .destroy = destroy};

/* A frequency of 0 takes no samples. */
static struct error *start(const struct engine_plan *plan, const char *name, uint32_t frequency,
                           struct engine **engine)
{
    struct proc_engine *proc = NEW(struct proc_engine);
    proc->engine = (struct engine){.ops = &ops,
                                   .name = name,
                                   .kernel_sampled = frequency,
                                   .polls = true,
                                   .metric = PB__METRIC__INIT,
                                   .start_ns = now_ns(),
                                   .frequency = frequency,
                                   .window = WINDOW_LARGEST};
    proc->engine.metric.name = "cpu-clock";
    proc->plan = plan;
    proc->traces = frequency;
    proc->frequency = frequency ?: PROC_FREQUENCY;
    proc->sampler.census = &proc->census;
    proc->sampler.complain = complain;
    pthread_mutex_init(&proc->lock, NULL);
    sem_init(&proc->started, 0, 0);
    /* An orphan stays a descendant, which is how it is found and what Yama asks. */
    if (plan->scope.kind == SCOPE_LAUNCHED && plan->scope.children)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    census_init(&proc->census, plan);

    errno = pthread_create(&proc->thread, NULL, run, proc);
    if (errno)
        proc->failure = error_errno("cannot start a thread");
    else
        TEMP_FAILURE_RETRY(sem_wait(&proc->started));
    struct error *error = proc->failure;
    if (error)
        destroy(&proc->engine);
    else
        *engine = &proc->engine;
    return error;
}

struct error *ptrace_engine_start(const struct engine_plan *plan, struct engine **engine)
{
    TRY(ptrace_probe());
    TRY(ptrace_check_scope(&plan->scope));
    uint32_t frequency = plan->default_rate ? PTRACE_USUAL_FREQUENCY : plan->frequency;
    if (frequency > PTRACE_HIGHEST_FREQUENCY)
        engine_notice(plan, "the rate is lowered from %u Hz to the ptrace engine's limit of %u Hz",
                      frequency, PTRACE_HIGHEST_FREQUENCY);
    return start(plan, "ptrace", MIN(frequency, PTRACE_HIGHEST_FREQUENCY), engine);
}

struct error *proc_engine_start(const struct engine_plan *plan, struct engine **engine)
{
    return start(plan, "proc", 0, engine);
}
