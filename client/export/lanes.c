#include "client/export/lanes.h"

#include "client/query/machine.h"
#include "client/query/tasks.h"

#include <math.h>

/* A viewer places a sample at one time, so a long wait is cut up for it to show in any range. */
#define SHORTEST_PIECE_US 10000
#define MOST_PIECES 200

struct filling {
    const struct profile *profile;
    struct lanes *lanes;
    struct map lane_ids; /* by life */
    uint64_t piece_us;
    double scale, owed;
};

static struct lane *lane_for(struct filling *filling, uint32_t id)
{
    const struct thread *thread = &filling->profile->threads.items[id];
    __auto_type list = &filling->lanes->list;
    size_t index = map_id(&filling->lane_ids, thread->life);
    if (index == list->count)
        VEC_PUSH(list, {.thread = thread});
    list->items[index].thread = MAX(list->items[index].thread, thread);
    return &list->items[index];
}

static void add_part(void *context, const struct sample_part *part)
{
    struct filling *filling = context;
    struct lane *lane = lane_for(filling, part->sample->thread);
    uint64_t pieces = CLAMP(part->length_us / filling->piece_us, 1, MOST_PIECES);
    for (uint64_t i = 0; i < pieces; i++) {
        filling->owed += part->weight * filling->scale / (double)pieces;
        double amount = CLAMP(round(filling->owed), 0, 0x1p53);
        filling->owed = fmin(filling->owed - amount, 1);
        VEC_PUSH(&lane->moments, {part->begin_us + part->length_us * i / pieces, (uint64_t)amount,
                                  part->node, part->cause != NULL});
    }
}

static void add_task(void *context, const struct task_part *part)
{
    if (!part->instance)
        return;
    struct lane *lane = lane_for(context, part->thread);
    VEC_PUSH(&lane->tasks, part->instance);
}

static int compare_moments(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    return ORDER(a->time_us, b->time_us) ?: ORDER(a->node, b->node);
}

static int compare_tasks(const void *left, const void *right)
{
    const struct task_instance *a = *(void *const *)left, *b = *(void *const *)right;
    return ORDER(a->begin_ns, b->begin_ns) ?: ORDER(b->end_ns, a->end_ns);
}

static int compare_lanes(const void *left, const void *right)
{
    const struct thread *a = ((const struct lane *)left)->thread;
    const struct thread *b = ((const struct lane *)right)->thread;
    return ORDER(a->stream, b->stream)
               ?: ORDER(a->pid, b->pid) ?: ORDER(a->tid, b->tid) ?: ORDER(a->life, b->life);
}

static void label_lanes(struct lanes *lanes, const struct profile *profile)
{
    AUTO(map_deinit) struct map tids = {0};
    VEC_FOREACH(lane, &lanes->list)
        map_put(&tids, lane->thread->tid);
    bool real = profile->streams.count == 1 && tids.count == lanes->list.count;
    uint32_t number = 0, pid = 0;
    VEC_FOREACH(lane, &lanes->list) {
        const struct thread *thread = lane->thread, *before = number ? lane[-1].thread : NULL;
        number++;
        if (!before || before->stream != thread->stream || before->pid != thread->pid)
            pid = number;
        lane->pid = real ? thread->pid : pid;
        lane->tid = real ? thread->tid : number;
        lane->process = real ? xstrdup(thread->process)
                             : xasprintf("%s %u on %s", thread->process, thread->pid,
                                         profile->streams.items[thread->stream].host);
        lane->name = real ? xstrdup(thread->name) : xasprintf("%s %u", thread->name, thread->tid);
    }
}

static void add_marks(struct lanes *lanes, const struct query *query)
{
    const struct filter *filter = query->filter;
    VEC_FOREACH(lane, &lanes->list) {
        if (lane > lanes->list.items && lane[-1].thread->stream == lane->thread->stream)
            continue;
        VEC_FOREACH(mark, &query->profile->streams.items[lane->thread->stream].marks) {
            if (mark->time_us >= filter->begin_us && mark->time_us < (filter->end_us ?: UINT64_MAX))
                VEC_PUSH(&lane->marks, mark);
        }
    }
}

struct error *lanes_init(struct lanes *lanes, const struct export_job *job)
{
    *lanes = (struct lanes){0};
    struct steps window = steps_of(job->query, 1);
    struct filling filling = {
        .profile = job->query->profile,
        .lanes = lanes,
        .piece_us = MAX((window.end_us - window.begin_us) / MOST_PIECES, SHORTEST_PIECE_US),
        .scale = job->selection->in_seconds ? 1e9 : 1};
    for (size_t id = job->selection->first_metric; id <= job->selection->last_metric; id++)
        selection_each(job->query, id, add_part, &filling);
    struct error *error = tasks_each(job->query, add_task, &filling);
    map_deinit(&filling.lane_ids);
    if (error || !lanes->list.count)
        return error;
    qsort(lanes->list.items, lanes->list.count, sizeof(struct lane), compare_lanes);
    VEC_FOREACH(lane, &lanes->list) {
        if (lane->moments.count)
            qsort(lane->moments.items, lane->moments.count, sizeof(struct moment), compare_moments);
        if (lane->tasks.count)
            qsort(lane->tasks.items, lane->tasks.count, sizeof(void *), compare_tasks);
    }
    label_lanes(lanes, filling.profile);
    add_marks(lanes, job->query);
    return NULL;
}

void lanes_deinit(struct lanes *lanes)
{
    VEC_FOREACH(lane, &lanes->list) {
        free(lane->process);
        free(lane->name);
        VEC_DEINIT(&lane->moments);
        VEC_DEINIT(&lane->tasks);
        VEC_DEINIT(&lane->marks);
    }
    VEC_DEINIT(&lanes->list);
}
