/* Hands each record to its stage, and retunes the engine by what they cost. */
#include "agentd/serve/pipeline/escapes.h"
#include "agentd/serve/pipeline/state.h"

#include <stdatomic.h>

/* A process that has had this many will probably have enough more to repay a read of /proc. */
#define SAMPLES_TO_LEARN_STACK 12
#define SAMPLES_TO_LEARN_AGAIN 128
#define RETRY_AFTER_NS (400 * NS_PER_MS)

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
    queue_captor(pipeline->setup.plan.queue)->samples++;
    sample_rows_add(&pipeline->rows, thread, record, time_us, weight_ns);
    if (is_due && sample->has_registers)
        learn_stack_top(pipeline->setup.plan.queue, thread, &pipeline->rows.user);
    tuner_note(&pipeline->tuner, weight_ns, sample->stack_size, &pipeline->rows.user);
    pipeline_make_room(pipeline);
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
        !engine->outdated && (captures == engine->captures || now_ns() < pipeline->retry_ns))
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
