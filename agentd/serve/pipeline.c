#include "agentd/serve/pipeline.h"

#include "agentd/batch/charges.h"
#include "agentd/batch/sample_rows.h"
#include "agentd/engine/perf/stale_sp.h"
#include "agentd/host/monitor.h"
#include "agentd/runtime/python/python.h"
#include "agentd/runtime/runtimes.h"
#include "agentd/serve/escapes.h"
#include "agentd/serve/tuner.h"
#include "agentd/waits/snapshot.h"
#include "common/clock.h"

#include <stdatomic.h>

/* Reading the events of thousands of threads takes a while, and may take this share of the time. */
#define TOTALS_ONE_IN 200
/* A process that has had this many will probably have enough more to repay a read of /proc. */
#define SAMPLES_TO_LEARN_STACK 12
#define SAMPLES_TO_LEARN_AGAIN 128
#define RETRY_AFTER_NS (400 * NS_PER_MS)

struct pipeline {
    struct pipeline_setup setup;
    struct engine *engine; /* NULL once stopped */
    Pb__Metric metric, wait_metric;
    VEC(Pb__Metric *) metrics;
    uint64_t totals_due_ns;
    size_t engine_memory;
    struct stale_sp stale_sp;
    uint64_t start_ns, stop_ns;
    uint64_t escape_ns; /* of the first process that escaped, or 0 */

    struct binaries binaries;
    struct tasks tasks;
    struct ledger ledger;
    struct runtimes *runtimes;
    struct encoder *encoder;
    struct steering *steering;
    struct tuner tuner;
    uint64_t retry_ns; /* for a change to or from captures that the engine could not make */
    struct waits waits;
    struct snapshot *snapshot;
    Pb__Snapshot *finished_snapshot; /* for the next batch */
    uint64_t waits_cost_ns; /* a lower rate would save none of it, so the tuner is not told */
    struct monitor *monitor;
    struct charges charges;
    struct sample_rows rows;
};

static uint64_t stream_us(const struct pipeline *pipeline, uint64_t time_ns)
{
    return (MAX(time_ns, pipeline->start_ns) - pipeline->start_ns) / NS_PER_US;
}

void pipeline_cost(const struct pipeline *pipeline, Pb__Cost *cost)
{
    pipeline->setup.measure(cost);
    cost->peak_memory_kib += pipeline->engine_memory / KIB;
}

static void read_totals(struct pipeline *pipeline)
{
    uint64_t before = now_ns();
    Pb__Totals *totals = pipeline->setup.plan.events->metrics.count
                             ? pipeline->engine->ops->totals(pipeline->engine)
                             : NULL;
    if (totals) {
        totals->inflated |= steering_has_paused(pipeline->steering);
        outbox_set_totals(pipeline->setup.outbox, totals);
    }
    pipeline->totals_due_ns = before + (now_ns() - before) * TOTALS_ONE_IN;
}

static void send_batch(struct pipeline *pipeline)
{
    Pb__Batch batch = PB__BATCH__INIT;
    Pb__Cost cost = PB__COST__INIT;
    pipeline_cost(pipeline, &cost);
    batch.cost = &cost;
    batch.snapshot = TAKE(pipeline->finished_snapshot);
    batch.end_us = stream_us(pipeline, pipeline->stop_ns ? pipeline->stop_ns : now_ns());
    triggers_see_tasks(pipeline->setup.triggers, steering_tasks(pipeline->steering));
    steering_seal(pipeline->steering, &batch);
    outbox_send(pipeline->setup.outbox, &batch);
}

static void make_room(void *context)
{
    struct pipeline *pipeline = context;
    if (encoder_is_full(pipeline->encoder))
        send_batch(pipeline);
}

/* A thread that a runtime has named stays on one stack, so the root of a walk is that stack's. */
static void learn_stack_top(struct queue *queue, const struct thread *thread,
                            const struct unwind_output *walked)
{
    struct task_stat stat;
    if (thread->title && walked->end == PB__STACK_END__STACK_END_WHOLE)
        stat.stack_top = walked->last_sp;
    else if (thread->tid != thread->process->space.pid ||
             !procfs_task_stat(thread->tid, thread->tid, &stat))
        return;
    queue_open(queue);
    stack_tops_set(queue_stack_tops(queue), thread->tid, stat.stack_top);
    queue_close(queue);
}

static void take_sample(struct pipeline *pipeline, const struct record *record)
{
    const struct record_sample *sample = &record->sample;
    struct thread *thread = tasks_sampled(&pipeline->tasks, record->pid, record->tid);
    uint64_t per_second = pipeline->metric.per_second;
    uint64_t weight_ns = per_second ? sample->weight * NS_PER_S / per_second : sample->weight;
    if (sample->metric)
        weight_ns = 0;
    uint64_t time_us = stream_us(pipeline, record->time_ns);
    thread->account.sampled_ns += weight_ns;
    if (outbox_is_full(pipeline->setup.outbox)) {
        outbox_add_loss(pipeline->setup.outbox, PB__LOSS_CAUSE__LOSS_CAUSE_LINK, 1, time_us,
                        time_us);
        return;
    }
    if (pipeline->snapshot)
        snapshot_add_sample(pipeline->snapshot, record);
    bool is_due = ++thread->samples == SAMPLES_TO_LEARN_STACK ||
                  (thread->title && thread->samples % SAMPLES_TO_LEARN_AGAIN == 0);
    queue_captor(pipeline->setup.plan.queue)->samples_since++;
    sample_rows_add(&pipeline->rows, thread, record, time_us, weight_ns);
    if (is_due && sample->has_registers)
        learn_stack_top(pipeline->setup.plan.queue, thread, &pipeline->rows.user);
    tuner_note(&pipeline->tuner, weight_ns, sample->stack_size, &pipeline->rows.user);
    make_room(pipeline);
}

static void take_record(void *context, const struct record *record)
{
    struct pipeline *pipeline = context;
    const struct scope *scope = &pipeline->setup.plan.scope;
    if (!scope->children && record->type != RECORD_LOSS && !id_list_has(&scope->pids, record->pid))
        return;
    if (record->type == RECORD_SAMPLE) {
        if ((!pipeline->stop_ns || record->time_ns <= pipeline->stop_ns) &&
            steering_admits(pipeline->steering, record->tid, record->time_ns))
            take_sample(pipeline, record);
        return;
    }
    if (record->type >= RECORD_LOOK) {
        uint64_t before = now_ns();
        if (record->type == RECORD_LOOK) /* the task that it is in has to be listed */
            steering_admits(pipeline->steering, record->tid, record->time_ns);
        pipeline->waits.sights = steering_has_programs(pipeline->steering);
        waits_apply(&pipeline->waits, record);
        pipeline->waits_cost_ns += now_ns() - before;
        return;
    }
    if (record->type == RECORD_NAME && record->name.exec && pipeline->setup.waits &&
        !outbox_is_full(pipeline->setup.outbox))
        waits_flush(&pipeline->waits, record->tid);
    tasks_apply(&pipeline->tasks, record);
    if (record->type == RECORD_FOUND || record->type == RECORD_NAME)
        charges_note_thread(&pipeline->charges, record->tid);
    if (record->type == RECORD_EXIT && !pipeline->rows.polls && !pipeline->escape_ns &&
        escapes_check(&pipeline->tasks, &pipeline->setup.plan, record))
        pipeline->escape_ns = record->time_ns;
    if (record->type == RECORD_LOSS) {
        pipeline->tuner.overflows += record->loss.cause == PB__LOSS_CAUSE__LOSS_CAUSE_RING;
        outbox_add_loss(pipeline->setup.outbox, record->loss.cause, record->loss.samples,
                        stream_us(pipeline, record->loss.since_ns),
                        stream_us(pipeline, record->time_ns));
    }
}

static void tune(struct pipeline *pipeline)
{
    struct engine *engine = pipeline->engine;
    if (engine->ops->tend)
        engine->ops->tend(engine);
    struct setting current = {engine->frequency, engine->window};
    pipeline->tuner.events = pipeline->tasks.threads.count * pipeline->setup.cpus;
    struct setting wanted = tuner_advise(&pipeline->tuner, current, now_ns());
    bool captures = captor_is_needed(queue_captor(pipeline->setup.plan.queue));
    if (wanted.frequency == current.frequency && wanted.window == current.window &&
        (captures == engine->captures || now_ns() < pipeline->retry_ns))
        return;
    id_list pids = {0};
    tasks_list(&pipeline->tasks, false, &pids);
    engine->ops->retune(engine, &pids, wanted.frequency, wanted.window);
    pipeline->retry_ns = captures == engine->captures ? 0 : now_ns() + RETRY_AFTER_NS;
    VEC_DEINIT(&pids);
    if (engine->frequency < current.frequency)
        engine_notice(&pipeline->setup.plan,
                      "the rate was lowered to %u Hz after %.1f s, to keep the agent within 5%% of "
                      "the program's CPU time; -F sets a fixed rate",
                      engine->frequency, (double)stream_us(pipeline, now_ns()) / 1e6);
}

void pipeline_process(struct pipeline *pipeline)
{
    uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    runtimes_refresh(pipeline->runtimes);
    queue_consume(pipeline->setup.plan.queue, take_record, pipeline);
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
    pipeline->tuner.cost_ns += cost_ns - MIN(cost_ns, pipeline->waits_cost_ns);
    pipeline->waits_cost_ns = 0;
    pipeline->tuner.cost_ns +=
        atomic_exchange(&queue_captor(pipeline->setup.plan.queue)->cost_ns, 0);
    if (pipeline->engine && !steering_is_paused(pipeline->steering))
        tune(pipeline);
}

static void charge(void *context, struct thread *thread, uint64_t total_ns, uint64_t system_ns)
{
    struct pipeline *pipeline = context;
    charges_add(&pipeline->charges, thread, total_ns, system_ns,
                pipeline->stop_ns || !outbox_is_full(pipeline->setup.outbox));
    make_room(pipeline);
}

static void charge_the_rest(struct pipeline *pipeline)
{
    uint64_t rest_us = charges_send_rest(&pipeline->charges, pipeline->escape_ns);
    if (pipeline->escape_ns && pipeline->stop_ns && rest_us)
        outbox_add_loss(pipeline->setup.outbox, PB__LOSS_CAUSE__LOSS_CAUSE_EXEC,
                        rest_us * pipeline->setup.plan.frequency / 1000000 + 1,
                        stream_us(pipeline, pipeline->escape_ns),
                        stream_us(pipeline, pipeline->stop_ns));
}

static void read_machine(struct pipeline *pipeline, bool regardless)
{
    uint64_t now_us = stream_us(pipeline, now_ns());
    if (!regardless &&
        (!monitor_is_due(pipeline->monitor, now_us) || outbox_is_full(pipeline->setup.outbox)))
        return;
    id_list pids = {0};
    if (pipeline->setup.plan.scope.kind != SCOPE_SYSTEM)
        tasks_list(&pipeline->tasks, true, &pids);
    if (pipeline->monitor)
        encoder_add_reading(pipeline->encoder, monitor_read(pipeline->monitor, &pids, now_us));
    else
        pipeline->monitor = monitor_create(&pids, now_us);
    VEC_DEINIT(&pids);
}

static void retire(void *context, struct thread *thread)
{
    struct pipeline *pipeline = context;
    waits_retire(&pipeline->waits, thread, !outbox_is_full(pipeline->setup.outbox));
}

static void take_records(void *context)
{
    struct pipeline *pipeline = context;
    pipeline->engine->ops->flush(pipeline->engine);
    pipeline_process(pipeline);
}

static void send_if_room(void *context)
{
    struct pipeline *pipeline = context;
    if (!outbox_is_full(pipeline->setup.outbox))
        send_batch(pipeline);
}

enum occasion {
    AT_START,
    AT_TICK,
    AT_SEAM,
    AT_END
};

static void catch_up(struct pipeline *pipeline, enum occasion occasion)
{
    struct watch *watch = pipeline->setup.plan.watch;
    if (watch)
        pipeline->engine->ops->flush(pipeline->engine);
    pipeline->waits.polls = pipeline->rows.polls || (watch && watch_polls(watch));
    uint64_t until_ns = watch ? watch_harvest(watch, occasion == AT_END) : 0;
    steering_take(pipeline->steering);
    if (pipeline->snapshot)
        return;
    read_machine(pipeline, occasion != AT_TICK);
    steering_settle(pipeline->steering, occasion != AT_TICK);
    if (watch && (occasion == AT_END || !outbox_is_full(pipeline->setup.outbox)))
        waits_settle(&pipeline->waits, until_ns, occasion == AT_END);
}

void pipeline_tick(struct pipeline *pipeline, bool closes_segment)
{
    catch_up(pipeline, closes_segment ? AT_SEAM : AT_TICK);
    triggers_see_program(pipeline->setup.triggers, now_ns(), pipeline->charges.charged_ns,
                         pipeline->tasks.living_roots);
    if (now_ns() >= pipeline->totals_due_ns)
        read_totals(pipeline);
    runtimes_settle(pipeline->runtimes, false);
    binaries_sweep(&pipeline->binaries, now_ns());
    if (!outbox_is_full(pipeline->setup.outbox)) {
        charge_the_rest(pipeline);
        if (closes_segment)
            encoder_close_segment(pipeline->encoder);
        send_batch(pipeline);
    }
}

void pipeline_stop(struct pipeline *pipeline, uint64_t total_cpu_ns)
{
    /* The accounts close first: taking thousands of events down takes a while. */
    steering_finish(pipeline->steering);
    catch_up(pipeline, AT_END);
    pipeline->stop_ns = now_ns();
    read_totals(pipeline);
    engine_stop(TAKE(pipeline->engine));
    stale_sp_deinit(&pipeline->stale_sp);
    pipeline_process(pipeline);
    runtimes_settle(pipeline->runtimes, true);
    total_cpu_ns = MAX(total_cpu_ns, pipeline->ledger.roots_ns);
    if (pipeline->setup.plan.scope.children && !pipeline->setup.windowed &&
        !steering_has_paused(pipeline->steering))
        charges_make_up(&pipeline->charges, total_cpu_ns);
    charge_the_rest(pipeline);
    const struct process *left = tasks_survivor(&pipeline->tasks);
    if (left && !pipeline_has_roots(pipeline))
        engine_notice(&pipeline->setup.plan,
                      "the recording ended with the program, which left %s running; to record "
                      "that, attach with -p %u",
                      left->name, left->space.pid);
    if (pipeline->snapshot)
        pipeline->finished_snapshot = snapshot_finish(pipeline->snapshot);
    send_batch(pipeline);
}

bool pipeline_has_snapshot(struct pipeline *pipeline)
{
    catch_up(pipeline, AT_TICK);
    return snapshot_is_ready(pipeline->snapshot);
}

void pipeline_send_last(struct pipeline *pipeline)
{
    send_batch(pipeline);
}

struct steering *pipeline_steering(const struct pipeline *pipeline)
{
    return pipeline->steering;
}

int pipeline_fd(const struct pipeline *pipeline)
{
    return queue_fd(pipeline->setup.plan.queue);
}

bool pipeline_has_roots(const struct pipeline *pipeline)
{
    return pipeline->tasks.living_roots || scope_is_open(&pipeline->setup.plan.scope);
}

static void forget_binary(void *context, struct binary *binary)
{
    struct pipeline *pipeline = context;
    unwinder_forget(pipeline->rows.unwinder, binary);
    archive_forget(pipeline->setup.archive, binary);
}

static uint32_t announce(void *context, struct binary *binary, const struct thread *thread)
{
    return archive_announce(((struct pipeline *)context)->setup.archive, binary, thread->tid);
}

static void rename_frame(void *context, uint64_t offset, struct frame real)
{
    encoder_add_renaming(((struct pipeline *)context)->encoder, offset, real);
    make_room(context);
}

static void add_notice(void *context, const char *message)
{
    outbox_add_notice(((struct pipeline *)context)->setup.outbox, message);
}

static void describe(struct pipeline *pipeline, Pb__Header *header)
{
    const struct engine *engine = pipeline->engine;
    pipeline->metric = engine->metric;
    VEC_PUSH(&pipeline->metrics, &pipeline->metric);
    VEC_FOREACH(metric, &pipeline->setup.plan.events->metrics)
        VEC_PUSH(&pipeline->metrics, metric);
    pipeline->wait_metric = (Pb__Metric)PB__METRIC__INIT;
    pipeline->wait_metric.name = "wait";
    pipeline->wait_metric.kind = PB__METRIC_KIND__METRIC_KIND_WAIT;
    if (pipeline->setup.waits || pipeline->snapshot)
        VEC_PUSH(&pipeline->metrics, &pipeline->wait_metric);
    pipeline->engine_memory = engine->memory;
    header->host->pmu = engine->pmu;
    header->engine = (char *)engine->name;
    header->engine_reason = engine->reason;
    header->start_unix_ns = clock_ns(CLOCK_REALTIME) - (now_ns() - pipeline->start_ns);
    header->n_metrics = pipeline->metrics.count;
    header->metrics = pipeline->metrics.items;
    header->frequency = engine->frequency;
    header->kernel_sampled = engine->kernel_sampled;
}

static struct error *check_events(const struct engine_plan *plan, const struct engine *engine)
{
    VEC_FOREACH(event, &plan->events->events) {
        if (!engine->ops->totals)
            return error_new("the %s engine samples only CPU time; leave out --engine, or -e and "
                             "--analysis",
                             engine->name);
        if (event_uses_pmu(event) && !engine->pmu)
            engine_notice(plan, "%s may give no samples, since the cycle counter here gives none",
                          event->name);
    }
    return NULL;
}

/* The stages that need no engine. */
static void prepare_stages(struct pipeline *pipeline)
{
    const struct scope *scope = &pipeline->setup.plan.scope;
    pipeline->binaries = (struct binaries){
        .scratch = pipeline->setup.directory, .forget = forget_binary, .context = pipeline};
    pipeline->tasks.binaries = &pipeline->binaries;
    pipeline->ledger = (struct ledger){
        .tasks = &pipeline->tasks, .report = charge, .closed = retire, .context = pipeline};
    pipeline->runtimes = runtimes_create(&(struct runtimes_setup){
        &pipeline->tasks, &pipeline->setup.plan, pipeline->setup.sweeper, rename_frame});
    pipeline->tasks.lazy = scope->kind == SCOPE_SYSTEM;
    VEC_FOREACH(pid, &scope->pids) {
        tasks_add_root(&pipeline->tasks, *pid, scope->kind == SCOPE_LAUNCHED);
        if (scope->kind == SCOPE_PIDS && python_is_likely(*pid))
            tasks_preview_root(&pipeline->tasks, *pid);
    }
    pipeline->rows.unwinder = unwinder_create(arch_native());
    pipeline->rows.encoder = pipeline->encoder = encoder_create(announce, pipeline);
    pipeline->charges = (struct charges){.ledger = &pipeline->ledger, .encoder = pipeline->encoder};
    pipeline->waits = (struct waits){.plan = &pipeline->setup.plan,
                                     .ledger = &pipeline->ledger,
                                     .encoder = pipeline->encoder,
                                     .finder = {.binaries = &pipeline->binaries,
                                                .unwinder = pipeline->rows.unwinder,
                                                .scratch = &pipeline->rows.user},
                                     .make_room = make_room};
}

struct error *pipeline_start(const struct pipeline_setup *setup, Pb__Header *header,
                             struct pipeline **out)
{
    struct pipeline *pipeline = *out = NEW(struct pipeline);
    pipeline->setup = *setup;
    struct engine_plan *plan = &pipeline->setup.plan;
    plan->notice = add_notice;
    plan->context = pipeline;
    TRY(queue_create(&plan->queue));
    plan->watch = setup->waits ? watch_create(plan->queue, &plan->scope) : NULL;
    if (plan->watch && plan->frugal)
        watch_be_frugal(plan->watch);
    prepare_stages(pipeline);
    if (setup->snapshot)
        TRY(snapshot_take(&pipeline->waits, &plan->scope, &pipeline->snapshot));
    TRY(engine_start(plan, &pipeline->engine));
    const struct engine *engine = pipeline->engine;
    TRY(check_events(plan, engine));
    pipeline->start_ns = engine->start_ns;
    describe(pipeline, header);

    pipeline->ledger.splits = engine->metric.per_second && !engine->kernel_sampled;
    pipeline->rows.polls = engine->polls;
    if (engine->kernel_sampled && !engine->polls) {
        TRY(stale_sp_init(&pipeline->stale_sp, plan));
        pipeline->rows.stale_sp = pipeline->stale_sp.present;
        pipeline->rows.kernel = setup->snapshot ? NULL : kernel_create(&pipeline->binaries);
    }
    TRY(steering_create(&(struct steering_setup){pipeline->engine, plan, &pipeline->ledger,
                                                 pipeline->encoder, setup->task_area, setup->paused,
                                                 take_records, send_if_room, pipeline},
                        &pipeline->steering));
    if (setup->snapshot) /* a program that could report its tasks is not asked to */
        pipeline->tasks.mapped = NULL;
    pipeline->tuner.governs = plan->default_rate;
    pipeline->waits.metric = (uint32_t)pipeline->metrics.count - 1;
    pipeline->waits.start_ns = pipeline->start_ns;
    catch_up(pipeline, AT_START);
    return NULL;
}
