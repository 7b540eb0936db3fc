/* Brings every stage up to date at a tick or at the end, and seals the batch. */
#include "agentd/serve/pipeline/state.h"

/* Reading the events of thousands of threads takes a while, and may take this share of the time. */
#define TOTALS_ONE_IN 200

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

void pipeline_send_batch(struct pipeline *pipeline)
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

void pipeline_make_room(void *context)
{
    struct pipeline *pipeline = context;
    if (encoder_is_full(pipeline->encoder))
        pipeline_send_batch(pipeline);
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

void pipeline_catch_up(struct pipeline *pipeline, enum occasion occasion)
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
    pipeline_catch_up(pipeline, closes_segment ? AT_SEAM : AT_TICK);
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
        pipeline_send_batch(pipeline);
    }
}

void pipeline_stop(struct pipeline *pipeline, uint64_t total_cpu_ns)
{
    /* The accounts close first: taking thousands of events down takes a while. */
    steering_finish(pipeline->steering);
    pipeline_catch_up(pipeline, AT_END);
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
    pipeline_send_batch(pipeline);
}

bool pipeline_has_snapshot(struct pipeline *pipeline)
{
    pipeline_catch_up(pipeline, AT_TICK);
    return snapshot_is_ready(pipeline->snapshot);
}

void pipeline_send_last(struct pipeline *pipeline)
{
    pipeline_send_batch(pipeline);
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
