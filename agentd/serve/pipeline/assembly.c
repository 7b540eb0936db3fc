/* Creates the stages, connects them, and starts the engine. */
#include "agentd/runtime/python/python.h"
#include "agentd/serve/pipeline/state.h"

static void send_if_room(void *context)
{
    struct pipeline *pipeline = context;
    if (!outbox_is_full(pipeline->setup.outbox))
        pipeline_send_batch(pipeline);
}

static void take_records(void *context)
{
    struct pipeline *pipeline = context;
    pipeline->engine->ops->flush(pipeline->engine);
    pipeline_process(pipeline);
}

static void retire(void *context, struct thread *thread)
{
    struct pipeline *pipeline = context;
    waits_retire(&pipeline->waits, thread, !outbox_is_full(pipeline->setup.outbox));
}

static void charge(void *context, struct thread *thread, uint64_t total_ns, uint64_t system_ns)
{
    struct pipeline *pipeline = context;
    charges_add(&pipeline->charges, thread, total_ns, system_ns,
                pipeline->stop_ns || !outbox_is_full(pipeline->setup.outbox));
    pipeline_make_room(pipeline);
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
    pipeline_make_room(context);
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
    if (pipeline->setup.native)
        pipeline->tasks.observer = (struct tasks_observer){0};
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
                                     .make_room = pipeline_make_room};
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
    queue_captor(plan->queue)->grudging = plan->scope.kind == SCOPE_SYSTEM && !plan->frugal;
    prepare_stages(pipeline);
    if (setup->snapshot)
        TRY(snapshot_take(&pipeline->waits, &plan->scope, &pipeline->snapshot));
    TRY(engine_start(plan, &pipeline->engine));
    const struct engine *engine = pipeline->engine;
    TRY(check_events(plan, engine));
    pipeline->start_ns = engine->start_ns;
    describe(pipeline, header);

    pipeline->ledger.splits = engine->metric.per_second && !engine->kernel_sampled;
    pipeline->ledger.polled = pipeline->rows.polls = engine->polls;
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
    pipeline_catch_up(pipeline, AT_START);
    return NULL;
}
