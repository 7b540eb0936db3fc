#include "client/query/wait_groups.h"

#include "common/gil.h"

#include <math.h>

#define NO_GROUP UINT32_MAX
#define LEAST_TO_JOIN 4

struct grouper {
    const struct query *query;
    const struct thread_times *times;
    struct wait_groups *groups;
    GTree *ids;        /* a group's key, to its index plus 1 */
    bool *never_spins; /* by node */
    struct map known;  /* a node and a cause, to their struct resolved */
    struct map
        places; /* a process and the place of a call, to the one lock that it takes, plus 1 */
};

struct resolved {
    struct wait_caller caller;
    uint64_t scope; /* what `group` is for, plus 1 */
    uint32_t group;
};

static void grouper_deinit(struct grouper *grouper)
{
    g_tree_unref(grouper->ids);
    free(grouper->never_spins);
    MAP_FOREACH(slot, &grouper->known)
        free(slot->pointer);
    map_deinit(&grouper->known);
    map_deinit(&grouper->places);
}

static int compare_keys(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

static struct grouper grouper_for(struct wait_groups *groups, const struct query *query)
{
    *groups = (struct wait_groups){0};
    VEC_RESERVE(&groups->rows, 1);
    return (struct grouper){
        .query = query, .groups = groups, .ids = g_tree_new_full(compare_keys, NULL, g_free, NULL)};
}

static const struct thread *thread_of(const struct grouper *grouper, const struct sample_part *part)
{
    return &grouper->query->profile->threads.items[part->sample->thread];
}

static struct resolved *resolve(struct grouper *grouper, const struct sample_part *part)
{
    uint32_t node = part->sample->node;
    uint32_t cause =
        part->cause ? (uint32_t)(part->cause - grouper->query->profile->causes.items) : NO_GROUP;
    struct map_slot *slot = map_put(&grouper->known, (uint64_t)node << 32 | cause);
    if (!slot->pointer) {
        struct resolved *resolved = slot->pointer = NEW(struct resolved);
        resolved->caller = wait_caller_of(grouper->query, node);
    }
    return slot->pointer;
}

/* Finds the group that has `new`'s cause, object and `apart`, or adds it. It takes the object. */
static uint32_t intern(struct grouper *grouper, struct wait_group new, const char *apart,
                       uint64_t scope)
{
    char *key = g_strdup_printf("%" G_GUINT64_FORMAT " %p %p %s", scope, (const void *)new.cause,
                                (const void *)apart, new.object);
    uint32_t id = GPOINTER_TO_UINT(g_tree_lookup(grouper->ids, key));
    if (id) {
        g_free(key);
        g_free(new.object);
        return id - 1;
    }
    VEC_PUSH(&grouper->groups->rows, new);
    g_tree_insert(grouper->ids, key, GSIZE_TO_POINTER(grouper->groups->rows.count));
    return (uint32_t)grouper->groups->rows.count - 1;
}

static struct wait_group *add_to(struct grouper *grouper, uint32_t id,
                                 const struct sample_part *part)
{
    struct wait_group *group = &grouper->groups->rows.items[id];
    *(part->cause ? &group->seconds : &group->spin_s) += part->weight;
    group->count += part->waits;
    map_put(&group->threads, thread_of(grouper, part)->life);
    return group;
}

static int compare_groups(const void *left, const void *right)
{
    const struct wait_group *a = left, *b = right;
    double first = a->seconds + a->spin_s, second = b->seconds + b->spin_s;
    return a->idle - b->idle ?: (first < second) - (first > second) ?: strcmp(a->object, b->object);
}

static void sort(struct wait_groups *groups)
{
    qsort(groups->rows.items, groups->rows.count, sizeof(*groups->rows.items), compare_groups);
}

static void add_by_cause(void *context, const struct sample_part *part)
{
    struct grouper *grouper = context;
    struct resolved *resolved = resolve(grouper, part);
    bool idle = grouper->times->lives[thread_of(grouper, part)->life].idle;
    if (resolved->scope != idle + 1U) {
        struct wait_group new = {.cause = cause_name(part->cause),
                                 .object = cause_object(grouper->query, part->cause),
                                 .caller = resolved->caller,
                                 .idle = idle};
        resolved->scope = idle + 1U;
        resolved->group = intern(grouper, new, new.caller.function, idle);
    }
    add_to(grouper, resolved->group, part);
}

static bool is_on_own_address(const struct wait_group *group)
{
    return group->threads.count == 1 && g_str_has_prefix(group->object, "0x");
}

static uint64_t kind_key(const struct wait_group *group)
{
    return (uint64_t)(uintptr_t)group->caller.function << 1 | group->idle;
}

/* Where each thread of a pool sleeps on a word of its own, no single row would show their sum. */
static void join_own_addresses(struct wait_groups *groups)
{
    AUTO(map_deinit) struct map counts = {0}, joined = {0};
    VEC_FOREACH(group, &groups->rows)
        map_put(&counts, kind_key(group))->number += is_on_own_address(group);
    size_t kept = 0;
    VEC_FOREACH(group, &groups->rows) {
        uint64_t count = map_find(&counts, kind_key(group))->number;
        if (!is_on_own_address(group) || count < LEAST_TO_JOIN) {
            groups->rows.items[kept++] = *group;
            continue;
        }
        g_free(group->object);
        struct wait_group *first = map_pointer(&joined, kind_key(group));
        if (!first) {
            group->object = g_strdup_printf("%" G_GUINT64_FORMAT " addresses", count);
            map_put(&joined, kind_key(group))->pointer = &groups->rows.items[kept];
            groups->rows.items[kept++] = *group;
            continue;
        }
        first->seconds += group->seconds;
        first->count += group->count;
        MAP_FOREACH(slot, &group->threads)
            map_put(&first->threads, map_key(slot));
        map_deinit(&group->threads);
    }
    groups->rows.count = kept;
}

void wait_groups_by_cause(struct wait_groups *groups, const struct query *query,
                          const struct thread_times *times)
{
    AUTO(grouper_deinit) struct grouper grouper = grouper_for(groups, query);
    grouper.times = times;
    selection_each(query, METRIC_WAIT, add_by_cause, &grouper);
    join_own_addresses(groups);
    sort(groups);
}

static enum lock_kind lock_kind(const struct cause *cause, const struct wait_caller *caller)
{
    if (cause->address)
        return cause->holder ? LOCK_MUTEX : caller->lock;
    if (g_str_equal(cause->call, "futex") && g_str_equal(cause->object, GIL_OBJECT))
        return LOCK_GIL;
    if (g_str_equal(cause->call, "flock") || g_str_equal(cause->call, "fcntl"))
        return LOCK_FILE;
    return g_str_equal(cause->call, "semop") || g_str_equal(cause->call, "semtimedop")
               ? LOCK_SEMAPHORE
               : LOCK_NONE;
}

static uint64_t process_of(const struct thread *thread)
{
    return (uint64_t)thread->stream << 32 | thread->pid;
}

/* Pids need 22 bits. */
static uint64_t place_key(const struct thread *thread, const struct wait_caller *caller)
{
    return (uint64_t)(thread->pid ^ thread->stream << 22) << 32 | caller->node;
}

static uint64_t nanoseconds(double seconds)
{
    return (uint64_t)(fmin(seconds, 1e9) * 1e9);
}

static void add_lock_wait(void *context, const struct sample_part *part)
{
    struct grouper *grouper = context;
    const struct thread *thread = thread_of(grouper, part);
    struct resolved *resolved = resolve(grouper, part);
    struct wait_caller caller = resolved->caller;
    caller.lock = lock_kind(part->cause, &caller);
    if (caller.lock == LOCK_NONE)
        return;
    /* A file is the same for all, but an address only within its process. */
    uint64_t scope =
        part->cause->address || caller.lock == LOCK_GIL ? process_of(thread) : thread->stream;
    if (resolved->scope != scope + 1) {
        struct wait_group new = {.object = cause_object(grouper->query, part->cause),
                                 .caller = caller,
                                 .waiter = thread};
        resolved->scope = scope + 1;
        resolved->group = intern(grouper, new, NULL, scope);
    }
    struct wait_group *group = add_to(grouper, resolved->group, part);
    group->caller.lock = group->caller.lock ?: caller.lock;
    map_put(&group->caller_ns, (uintptr_t)caller.function)->number += nanoseconds(part->weight);
    if (part->cause->holder)
        map_put(&group->holder_ns, part->cause->holder)->number += nanoseconds(part->weight);
    struct map_slot *place = map_put(&grouper->places, place_key(thread, &caller));
    place->number =
        !place->number || place->number == resolved->group + 1 ? resolved->group + 1 : NO_GROUP;
}

static bool is_spin_lock(const char *function)
{
    static const char *const parts[] = {"spin_lock", "spinlock",   "SpinLock",
                                        "Spinlock",  "spin_mutex", "spin_delay"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(function, parts[i]))
            return !strstr(function, "unlock") && !strstr(function, "Unlock");
    }
    return g_str_equal(function, "s_lock");
}

static bool is_in_kernel(const struct profile *profile, uint32_t node)
{
    return node < NODE_FIRST_FRAME ||
           profile->modules
                   .items[profile->locations.items[profile->nodes.items[node].location].module]
                   .kind == PB__MODULE_KIND__MODULE_KIND_KERNEL;
}

/* A sample does not say which lock it was about, but its caller may have waited for only one. */
static void add_spinning(void *context, const struct sample_part *part)
{
    struct grouper *grouper = context;
    if (grouper->never_spins[part->sample->node] ||
        is_in_kernel(grouper->query->profile, part->sample->node))
        return;
    const struct thread *thread = thread_of(grouper, part);
    struct resolved *resolved = resolve(grouper, part);
    struct wait_caller caller = resolved->caller;
    if (resolved->scope != process_of(thread) + 1) {
        resolved->scope = process_of(thread) + 1;
        const struct map_slot *place = map_find(&grouper->places, place_key(thread, &caller));
        resolved->group = NO_GROUP;
        if (is_spin_lock(caller.called) || is_spin_lock(caller.function)) {
            caller.lock = LOCK_SPIN;
            struct wait_group new = {.object = g_strdup(""), .caller = caller, .waiter = thread};
            resolved->group = intern(grouper, new, caller.function, process_of(thread));
        } else if (place && place->number != NO_GROUP && *caller.called) {
            resolved->group = (uint32_t)place->number - 1;
        } else if (!*caller.called || !grouper->places.count) {
            grouper->never_spins[part->sample->node] = true;
        }
    }
    if (resolved->group != NO_GROUP)
        add_to(grouper, resolved->group, part);
}

/* The key with the largest number, or `fallback`. */
static uint64_t foremost(const struct map *map, uint64_t fallback)
{
    const struct map_slot *best = NULL;
    MAP_FOREACH(slot, map)
        best = best && best->number >= slot->number ? best : slot;
    return best ? map_key(best) : fallback;
}

void wait_groups_by_lock(struct wait_groups *groups, const struct query *query)
{
    AUTO(grouper_deinit) struct grouper grouper = grouper_for(groups, query);
    selection_each(query, METRIC_WAIT, add_lock_wait, &grouper);
    grouper.never_spins = xcalloc(query->profile->nodes.count, sizeof(bool));
    selection_each(query, METRIC_CPU, add_spinning, &grouper);
    AUTO(map_deinit) struct map names = {0};
    VEC_FOREACH(thread, &query->profile->threads)
        map_put(&names, (uint64_t)thread->stream << 32 | thread->tid)->pointer =
            (void *)thread->name;
    VEC_FOREACH(group, &groups->rows) {
        group->caller.function =
            (const char *)(uintptr_t)foremost(&group->caller_ns, (uintptr_t)group->caller.function);
        group->holder = (uint32_t)foremost(&group->holder_ns, 0);
        group->holder_name =
            map_pointer(&names, (uint64_t)group->waiter->stream << 32 | group->holder) ?: "";
    }
    sort(groups);
}

void wait_groups_deinit(struct wait_groups *groups)
{
    VEC_FOREACH(group, &groups->rows) {
        g_free(group->object);
        map_deinit(&group->threads);
        map_deinit(&group->caller_ns);
        map_deinit(&group->holder_ns);
    }
    VEC_DEINIT(&groups->rows);
}
