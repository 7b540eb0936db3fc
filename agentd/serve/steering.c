#include "agentd/serve/steering.h"

#include "agentd/serve/tasks/instrumented.h"
#include "common/clock.h"
#include "common/message.h"

#include <sys/eventfd.h>

/* A program's pause must have lasted this long before the engine rests. */
#define REST_AFTER_NS (250 * NS_PER_MS)
/* The kernel's accounts are read at a change only if it is this recent, and this long after the
 * last. Around any other, the samples have to do. */
#define PROMPT_NS (3 * NS_PER_MS)
#define CALM_NS (20 * NS_PER_MS)
/* A record can come this late. */
#define MEMORY_NS NS_PER_S
#define MOST_PAUSES 65536
#define BATCH_MARKS 256
#define BATCH_PAUSES 256

struct steering {
    struct steering_setup setup;
    uint64_t start_ns;
    struct instrumented programs;
    uint64_t polled_ns;

    struct pauses pauses;
    uint64_t followed, followed_ns; /* the changes that the ledger knows of, and when it learnt */
    bool resting;

    /* Those of the batch that is filling, or until `sealed` is cleared, of the last. */
    VEC(Pb__Mark *) marks;
    VEC(Pb__Pause *) reported;
    bool sealed;
    uint64_t reported_ns;
};

static uint64_t stream_us(const struct steering *steering, uint64_t time_ns)
{
    return (MAX(time_ns, steering->start_ns) - steering->start_ns) / NS_PER_US;
}

static void open_batch(struct steering *steering)
{
    if (!steering->sealed)
        return;
    VEC_FOREACH(mark, &steering->marks)
        pb__mark__free_unpacked(*mark, NULL);
    VEC_FOREACH(pause, &steering->reported)
        free(*pause);
    steering->marks.count = steering->reported.count = 0;
    steering->sealed = false;
}

static void add_mark(struct steering *steering, uint64_t time_ns, const char *text)
{
    open_batch(steering);
    Pb__Mark *mark = NEW(Pb__Mark);
    pb__mark__init(mark);
    mark->time_us = stream_us(steering, time_ns);
    mark->text = bytes_of(xstrdup(text));
    VEC_PUSH(&steering->marks, mark);
}

/* No single program may pause the recording of a whole cgroup or system. */
static bool obey(void *context, uint32_t action, uint64_t time_ns, const char *text)
{
    struct steering *steering = context;
    open_batch(steering);
    if (action == SONDE_MARK ? steering->marks.count >= BATCH_MARKS
                             : action == SONDE_PAUSE && steering->pauses.list.count >= MOST_PAUSES)
        return false;
    if (action == SONDE_MARK)
        add_mark(steering, time_ns, text);
    else if (!scope_is_open(&steering->setup.plan->scope))
        pauses_set(&steering->pauses, action == SONDE_PAUSE, time_ns);
    return true;
}

static void poll_orders(struct steering *steering)
{
    steering->polled_ns = now_ns();
    instrumented_poll(&steering->programs);
}

bool steering_admits(struct steering *steering, uint32_t tid, uint64_t time_ns)
{
    if (time_ns > steering->polled_ns)
        poll_orders(steering);
    const struct pause *pause = pauses_after(&steering->pauses, time_ns);
    if (pause && pause->begin_ns <= time_ns)
        return false;
    instrumented_see_sample(&steering->programs, tid, time_ns);
    return true;
}

static void set_resting(struct steering *steering, bool resting)
{
    struct engine *engine = steering->setup.engine;
    struct tasks *tasks = steering->setup.ledger->tasks;
    if (resting == steering->resting)
        return;
    steering->resting = resting;
    id_list pids = {0};
    tasks_list(tasks, false, &pids);
    watch_rest(steering->setup.plan->watch, resting);
    engine->ops->pause(engine, resting, &pids);
    VEC_DEINIT(&pids);
    if (!resting)
        tasks_distrust(tasks);
}

/* Returns whether it has settled the ledger for everyone. */
static bool follow_changes(struct steering *steering)
{
    const struct pauses *pauses = &steering->pauses;
    struct ledger *ledger = steering->setup.ledger;
    if (pauses->changes == steering->followed)
        return false;
    uint64_t now = now_ns();
    bool paused = pauses_now(pauses), calm = now - steering->followed_ns > CALM_NS;
    bool closes = paused && calm && pauses->changes == steering->followed + 1 &&
                  now - pauses->changed_ns < PROMPT_NS;
    if (closes)
        ledger_settle(ledger, true);
    ledger_interrupt(ledger, paused);
    if (!paused && calm)
        ledger_settle(ledger, true);
    steering->followed = pauses->changes;
    steering->followed_ns = now;
    return closes || (!paused && calm);
}

static void take_all(struct steering *steering, enum read_depth depth)
{
    instrumented_mark(&steering->programs);
    poll_orders(steering);
    if (!pauses_now(&steering->pauses))
        set_resting(steering, false);
    steering->setup.take_records(steering->setup.context);
    poll_orders(steering);
    instrumented_read(&steering->programs, depth);
}

void steering_attend(struct steering *steering)
{
    eventfd_t rings;
    eventfd_read(steering->programs.bell_fd, &rings);
    take_all(steering, READ_RINGS);
    follow_changes(steering);
}

void steering_take(struct steering *steering)
{
    take_all(steering, READ_ALL);
}

void steering_settle(struct steering *steering, bool everyone)
{
    if (!follow_changes(steering))
        ledger_settle(steering->setup.ledger, everyone);
    if (!everyone && pauses_now(&steering->pauses) &&
        now_ns() - steering->pauses.changed_ns > REST_AFTER_NS)
        set_resting(steering, true);
}

void steering_finish(struct steering *steering)
{
    take_all(steering, READ_LAST);
    steering_close(steering);
}

void steering_close(struct steering *steering)
{
    steering->setup.ledger->tasks->mapped = NULL;
    instrumented_close(&steering->programs);
}

void steering_pause(struct steering *steering, bool paused)
{
    take_all(steering, READ_RINGS);
    if (!follow_changes(steering) && paused && !pauses_now(&steering->pauses))
        ledger_settle(steering->setup.ledger, true);
    pauses_set(&steering->pauses, paused, now_ns());
    instrumented_set_pause(&steering->programs, paused ? steering->pauses.changed_ns : 0);
    set_resting(steering, paused);
    steering->followed_ns = paused ? now_ns() : 0;
    take_all(steering, READ_RINGS);
    follow_changes(steering);
}

void steering_rest(struct steering *steering)
{
    poll_orders(steering);
    set_resting(steering, pauses_now(&steering->pauses));
}

void steering_mark(struct steering *steering, const char *text)
{
    add_mark(steering, now_ns(), text);
}

bool steering_is_paused(const struct steering *steering)
{
    return pauses_now(&steering->pauses);
}

bool steering_has_paused(const struct steering *steering)
{
    return steering->pauses.changes;
}

bool steering_has_programs(const struct steering *steering)
{
    return steering->programs.in_use;
}

int steering_fd(const struct steering *steering)
{
    return steering->programs.bell_fd;
}

/* Past the most that a batch takes, neighbours are joined. */
static void report_pauses(struct steering *steering, uint64_t until_ns)
{
    const struct pause *first = pauses_after(&steering->pauses, steering->reported_ns);
    size_t count =
        first ? steering->pauses.list.count - (size_t)(first - steering->pauses.list.items) : 0;
    Pb__Pause *joined = NULL;
    for (size_t i = 0; i < count && first[i].begin_ns < until_ns; i++) {
        uint64_t begin_us = stream_us(steering, MAX(first[i].begin_ns, steering->reported_ns));
        if (i % howmany(count, BATCH_PAUSES) == 0) {
            joined = NEW(Pb__Pause);
            pb__pause__init(joined);
            joined->begin_us = joined->end_us = begin_us;
            VEC_PUSH(&steering->reported, joined);
        }
        joined->active_us += begin_us - joined->end_us;
        joined->end_us = stream_us(steering, MIN(first[i].end_ns, until_ns));
    }
    steering->reported_ns = until_ns;
    pauses_forget(&steering->pauses, until_ns - MIN(until_ns, MEMORY_NS));
}

const struct task_rows *steering_tasks(const struct steering *steering)
{
    return &steering->programs.sink.rows;
}

void steering_seal(struct steering *steering, Pb__Batch *batch)
{
    struct task_rows *rows = &steering->programs.sink.rows;
    encoder_set_tasks(steering->setup.encoder, task_rows_message(rows));
    encoder_seal(steering->setup.encoder, batch);
    task_rows_deinit(rows);

    open_batch(steering);
    report_pauses(steering, steering->start_ns + batch->end_us * NS_PER_US);
    steering->sealed = true;
    batch->paused = pauses_now(&steering->pauses);
    batch->n_marks = steering->marks.count;
    batch->marks = steering->marks.items;
    batch->n_pauses = steering->reported.count;
    batch->pauses = steering->reported.items;
}

static void on_mapping(void *context, uint32_t pid, uint32_t tid, const struct region *region)
{
    instrumented_see_mapping(&((struct steering *)context)->programs, pid, tid, region);
}

static void on_notice(void *context, const char *message)
{
    engine_notice(((struct steering *)context)->setup.plan, "%s", message);
}

struct error *steering_create(const struct steering_setup *setup, struct steering **out)
{
    int bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell_fd < 0)
        return error_errno("cannot create an eventfd");
    struct steering *steering = *out = NEW(struct steering);
    struct tasks *tasks = setup->ledger->tasks;
    steering->setup = *setup;
    steering->start_ns = steering->reported_ns = setup->engine->start_ns;
    steering->programs = (struct instrumented){.sink = {.tasks = tasks,
                                                        .encoder = setup->encoder,
                                                        .pauses = &steering->pauses,
                                                        .start_ns = steering->start_ns,
                                                        .seal = setup->seal,
                                                        .context = setup->context},
                                               .bell_fd = bell_fd,
                                               .order = obey,
                                               .notice = on_notice,
                                               .context = steering};
    tasks->mapped = on_mapping;
    tasks->context = steering;
    if (setup->area >= 0)
        instrumented_add_launched(&steering->programs, setup->area, setup->plan->scope.children);
    if (setup->paused) {
        pauses_set(&steering->pauses, true, steering->start_ns);
        instrumented_set_pause(&steering->programs, steering->start_ns);
        ledger_interrupt(setup->ledger, true);
        steering->followed = steering->pauses.changes;
    }
    return NULL;
}
