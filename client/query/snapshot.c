#include "client/query/snapshot.h"

#include "client/query/wait_caller.h"

#define LEAST_YIELDS 3

#define ORDER_BY(a, b)                                                                             \
    do {                                                                                           \
        __auto_type first_ = (a);                                                                  \
        __auto_type second_ = (b);                                                                 \
        if (first_ != second_)                                                                     \
            return first_ < second_ ? -1 : 1;                                                      \
    } while (0)

static void add_threads(struct snapshot *snapshot, const struct query *query, struct map *by_tid)
{
    static const Pb__Sighting blocked = PB__SIGHTING__INIT;
    const struct profile *profile = query->profile;
    VEC_RESERVE(&snapshot->threads, profile->waits.count);
    for (size_t i = 0; i < profile->waits.count; i++) {
        const struct sample *row = &profile->metrics.items[METRIC_WAIT].samples.items[i];
        const struct thread *thread = &profile->threads.items[row->thread];
        struct seen_thread *seen = &snapshot->threads.items[snapshot->threads.count++];
        *seen = (struct seen_thread){.thread = thread,
                                     .sighting = &blocked,
                                     .cause = &profile->causes.items[profile->waits.items[i].cause],
                                     .node = row->node,
                                     .place = row->node};
        map_put(by_tid, thread->tid)->pointer = seen;
    }
}

/* The real function at a stack's innermost address. */
static uint32_t leaf_of(const struct query *query, uint32_t node)
{
    size_t count;
    return names_at(query->names, query->profile->nodes.items[node].location, &count)->function;
}

/* A running thread is at another address in each sample, so only the function counts there. */
static void add_samples(const struct query *query, const struct map *by_tid)
{
    const struct profile *profile = query->profile;
    struct map places = {0}, votes = {0};
    VEC_FOREACH(sample, &profile->metrics.items[METRIC_CPU].samples) {
        uint32_t tid = profile->threads.items[sample->thread].tid, node = sample->node;
        struct seen_thread *seen = map_pointer(by_tid, tid);
        if (!seen || seen->sighting->state != PB__THREAD_STATE__THREAD_STATE_RUNNING ||
            node < NODE_FIRST_FRAME)
            continue;
        struct map_slot *place = map_put(
            &places, (uint64_t)profile->nodes.items[node].parent << 32 | leaf_of(query, node));
        place->number = place->number ?: node;
        uint64_t count = ++map_put(&votes, place->number << 32 | tid)->number;
        seen->samples++;
        if (count > seen->agreed) {
            seen->agreed = (uint32_t)count;
            seen->node = node;
            seen->place = place->number;
        }
    }
    map_deinit(&places);
    map_deinit(&votes);
}

static const char *spin_evidence(const struct query *query, const struct seen_thread *seen)
{
    if (seen->sighting->spin == PB__SPIN__SPIN_SLEPT)
        return NULL;
    if (seen->agreed >= LEAST_YIELDS && seen->agreed * 2 > seen->samples &&
        g_str_has_suffix(names_string(query->names, leaf_of(query, seen->node)), "sched_yield"))
        return "it keeps yielding the CPU";
    if (seen->sighting->spin == PB__SPIN__SPIN_HINT)
        return "it keeps running the spin-wait instruction";
    return seen->sighting->spin == PB__SPIN__SPIN_SAME_REGISTERS
               ? "it loops, and its registers do not change"
               : NULL;
}

static void classify(const struct query *query, struct seen_thread *seen)
{
    switch (seen->sighting->state) {
    case PB__THREAD_STATE__THREAD_STATE_RUNNING:
        seen->cause = NULL;
        seen->evidence = spin_evidence(query, seen);
        seen->activity = seen->evidence ? ACTIVITY_SPINNING : ACTIVITY_RUNNING;
        break;
    case PB__THREAD_STATE__THREAD_STATE_UNINTERRUPTIBLE:
        seen->activity = ACTIVITY_UNINTERRUPTIBLE;
        break;
    case PB__THREAD_STATE__THREAD_STATE_STOPPED:
        seen->activity = ACTIVITY_STOPPED;
        break;
    default:
        seen->activity = ACTIVITY_BLOCKED;
    }
    seen->object = seen->cause ? cause_object(query, seen->cause) : g_strdup("");
}

/* The thread without which this one's wait will never end, or NULL. */
static struct seen_thread *stuck_on(const struct seen_thread *seen)
{
    return seen->cause && seen->sighting->steady && !seen->sighting->timed ? seen->awaits : NULL;
}

/* A thread awaits one other at most, so a walk either ends, joins an earlier one or loops. */
static void find_deadlocks(struct snapshot *snapshot)
{
    struct seen_thread *threads = snapshot->threads.items;
    AUTO_FREE size_t *walk_of = xcalloc(snapshot->threads.count, sizeof(*walk_of));
    for (size_t walk = 1; walk <= snapshot->threads.count; walk++) {
        struct seen_thread *start = &threads[walk - 1], *end = start;
        for (; end && !walk_of[end - threads]; end = stuck_on(end))
            walk_of[end - threads] = walk;
        if (end && walk_of[end - threads] == walk) {
            struct seen_thread *lowest = end;
            for (struct seen_thread *at = end; at->activity != ACTIVITY_DEADLOCKED;
                 at = at->awaits) {
                at->activity = ACTIVITY_DEADLOCKED;
                lowest = at->thread->tid < lowest->thread->tid ? at : lowest;
            }
            VEC_PUSH(&snapshot->deadlocks, lowest);
        }
        if (!end || (end->activity != ACTIVITY_DEADLOCKED && !end->behind_deadlock))
            continue;
        for (struct seen_thread *at = start; at != end; at = at->awaits)
            at->behind_deadlock = true;
    }
}

static int compare_kinds(const struct seen_thread *a, const struct seen_thread *b)
{
    ORDER_BY(a->activity, b->activity);
    ORDER_BY(a->place, b->place);
    ORDER_BY(g_strcmp0(a->evidence, b->evidence), 0);
    return a->cause && b->cause ? strcmp(a->cause->call, b->cause->call) : 0;
}

static int compare_threads(const void *left, const void *right)
{
    const struct seen_thread *a = *(void *const *)left, *b = *(void *const *)right;
    ORDER_BY(compare_kinds(a, b), 0);
    ORDER_BY(a->first_waiter, b->first_waiter);
    ORDER_BY(a->sighting->awaits, b->sighting->awaits);
    ORDER_BY(strcmp(a->thread->name, b->thread->name), 0);
    ORDER_BY(a->thread->tid, b->thread->tid);
    return 0;
}

/* The thread that is unlike the others is more often the one that matters. */
static int compare_groups(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    ORDER_BY(a->threads[0]->activity, b->threads[0]->activity);
    ORDER_BY(a->count, b->count);
    ORDER_BY(a->threads[0]->thread->tid, b->threads[0]->thread->tid);
    return 0;
}

static void find_first_waiters(struct snapshot *snapshot)
{
    g_autoptr(GTree) firsts = g_tree_new((GCompareFunc)strcmp);
    VEC_FOREACH(seen, &snapshot->threads) {
        const struct thread *first = g_tree_lookup(firsts, seen->object);
        if (!first || seen->thread->tid < first->tid)
            g_tree_insert(firsts, seen->object, (void *)seen->thread);
    }
    VEC_FOREACH(seen, &snapshot->threads)
        seen->first_waiter = ((const struct thread *)g_tree_lookup(firsts, seen->object))->tid;
}

static void group(struct snapshot *snapshot)
{
    size_t count = snapshot->threads.count;
    struct seen_thread **sorted = snapshot->sorted = xcalloc(count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &snapshot->threads.items[i];
    qsort(sorted, count, sizeof(void *), compare_threads);
    for (size_t i = 0; i < count; i++) {
        if (!i || compare_kinds(sorted[i - 1], sorted[i]))
            VEC_PUSH(&snapshot->groups, {&sorted[i], 0});
        snapshot->groups.items[snapshot->groups.count - 1].count++;
        snapshot->counts[sorted[i]->activity]++;
    }
    qsort(snapshot->groups.items, snapshot->groups.count, sizeof(struct thread_group),
          compare_groups);
}

struct error *snapshot_init(struct snapshot *snapshot, const struct query *query)
{
    *snapshot = (struct snapshot){0};
    const Pb__Snapshot *given = query->profile->streams.items[0].snapshot;
    if (!given || query->profile->damage)
        return error_new("the agent sent no whole snapshot; use an agent of this release");
    snapshot->hidden = *given->hidden ? given->hidden : NULL;

    AUTO(map_deinit) struct map by_tid = {0};
    add_threads(snapshot, query, &by_tid);
    if (!snapshot->threads.count)
        return error_new("the process has exited; check that it is still running");
    for (size_t i = 0; i < given->n_threads; i++) {
        const Pb__Sighting *sighting = given->threads[i];
        struct seen_thread *seen = map_pointer(&by_tid, sighting->tid);
        if (seen) {
            seen->sighting = sighting;
            seen->awaits = sighting->awaits ? map_pointer(&by_tid, sighting->awaits) : NULL;
        }
    }
    add_samples(query, &by_tid);
    VEC_FOREACH(seen, &snapshot->threads)
        classify(query, seen);
    find_deadlocks(snapshot);
    find_first_waiters(snapshot);
    group(snapshot);
    return NULL;
}

void snapshot_deinit(struct snapshot *snapshot)
{
    VEC_FOREACH(seen, &snapshot->threads)
        g_free(seen->object);
    VEC_DEINIT(&snapshot->threads);
    VEC_DEINIT(&snapshot->groups);
    VEC_DEINIT(&snapshot->deadlocks);
    free(snapshot->sorted);
}
