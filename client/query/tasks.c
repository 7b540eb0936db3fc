#include "client/query/tasks.h"

#include <math.h>

#define SORT(vec, compare)                                                                         \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

/* A listed instance, or a tally of some that have about one length. */
struct chosen {
    uint32_t task;
    uint64_t count; /* 0 for one that is unfinished */
    double length_s;
    const struct task_instance *instance;
    const struct task_tally *tally;
};

struct choice {
    VEC(struct chosen) items; /* by task, and then longest first */
};

static void choice_deinit(struct choice *choice)
{
    VEC_DEINIT(&choice->items);
}

static int compare_chosen(const void *left, const void *right)
{
    const struct chosen *a = left, *b = right;
    return ORDER(a->task, b->task) ?: ORDER(b->length_s, a->length_s);
}

static struct error *choose_names(const struct query *query, bool *wanted)
{
    const struct profile *profile = query->profile;
    char **names = query->filter->tasks;
    bool any = false;
    for (size_t i = 0; i < profile->tasks.count; i++)
        any |= wanted[i] =
            !names || g_strv_contains((const char *const *)names, profile->tasks.items[i].name);
    if (any || (!names && !query->filter->slowest))
        return NULL;
    return profile->tasks.count
               ? error_new("this result has no task '%s'; --view tasks lists them", names[0])
               : error_new("this result has no tasks; record a program that uses ITT or sonde.h");
}

/* The end of the items that are of the same task as the one at `first`, and their count. */
static size_t group_end(const struct choice *choice, size_t first, uint64_t *count)
{
    const struct chosen *items = choice->items.items;
    size_t end = first;
    for (*count = 0; end < choice->items.count && items[end].task == items[first].task; end++)
        *count += items[end].count;
    return end;
}

static void keep_slowest(struct choice *choice, double share)
{
    size_t kept = 0;
    for (size_t at = 0; at < choice->items.count;) {
        uint64_t count;
        size_t end = group_end(choice, at, &count);
        for (uint64_t room = (uint64_t)ceil((double)count * share - 1e-9); at < end; at++) {
            struct chosen item = choice->items.items[at];
            item.count = MIN(item.count, room);
            room -= item.count;
            if (item.count)
                choice->items.items[kept++] = item;
        }
    }
    choice->items.count = kept;
}

static struct error *choose(struct choice *choice, const struct query *query, bool at_any_time)
{
    const struct profile *profile = query->profile;
    const struct filter *filter = query->filter;
    AUTO_FREE bool *wanted = xcalloc(profile->tasks.count + 1, sizeof(bool));
    TRY(choose_names(query, wanted));
    AUTO_FREE bool *threads = xcalloc(profile->threads.count + 1, sizeof(bool));
    for (size_t i = 0; i < profile->threads.count; i++)
        threads[i] = filter_takes_thread(filter, &profile->threads.items[i]);
    uint64_t begin_us = at_any_time ? 0 : filter->begin_us;
    uint64_t end_us = at_any_time || !filter->end_us ? UINT64_MAX : filter->end_us;

    VEC_FOREACH(each, &profile->instances) {
        uint64_t time_us = each->begin_ns / 1000;
        if (wanted[each->task] && threads[each->thread] && time_us >= begin_us && time_us < end_us)
            VEC_PUSH(&choice->items,
                     {each->task, !each->unfinished, (double)each->length_ns / 1e9, each, NULL});
    }
    VEC_FOREACH(each, &profile->tallies) {
        double inside =
            (double)MIN(each->end_us + 1, end_us) - (double)MAX(each->begin_us, begin_us);
        double count =
            round((double)each->count * inside / (double)(each->end_us + 1 - each->begin_us));
        if (wanted[each->task] && threads[each->thread] && count > 0)
            VEC_PUSH(&choice->items,
                     {each->task, (uint64_t)count,
                      (double)each->total_ns / 1e9 / (double)each->count, NULL, each});
    }
    SORT(&choice->items, compare_chosen);
    if (filter->slowest)
        keep_slowest(choice, filter->slowest);
    return NULL;
}

struct error *tasks_each(const struct query *query, task_part_fn *each, void *context)
{
    AUTO(choice_deinit) struct choice choice = {0};
    TRY(choose(&choice, query, false));
    VEC_FOREACH(item, &choice.items) {
        struct task_part part = {.task = item->task,
                                 .count = item->count,
                                 .instance = item->instance,
                                 .total_s = item->length_s * (double)MAX(item->count, 1)};
        if (item->instance) {
            part.thread = item->instance->thread;
            part.begin_us = item->instance->begin_ns / 1000;
        } else {
            part.thread = item->tally->thread;
            part.begin_us = MAX(item->tally->begin_us, query->filter->begin_us);
            part.span_us =
                MIN(item->tally->end_us + 1, query->filter->end_us ?: UINT64_MAX) - part.begin_us;
        }
        each(context, &part);
    }
    return NULL;
}

/* A stretch of one owner's time. In a sorted list, `before` is the weight of all the earlier ones.
 */
struct covered {
    uint64_t owner, begin_ns, end_ns;
    double before;
};

static int compare_covered(const void *left, const void *right)
{
    const struct covered *a = left, *b = right;
    return ORDER(a->owner, b->owner) ?: ORDER(a->begin_ns, b->begin_ns);
}

/* The first span that is that owner's and ends after that time, or a later owner's. */
static const struct covered *span_after(const struct task_cover *cover, uint64_t owner,
                                        uint64_t time_ns)
{
    size_t low = 0, high = cover->spans.count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct covered *span = &cover->spans.items[middle];
        if (span->owner < owner || (span->owner == owner && span->end_ns <= time_ns))
            low = middle + 1;
        else
            high = middle;
    }
    return &cover->spans.items[low];
}

static uint64_t owner_of(const struct profile *profile, uint32_t id, bool process)
{
    const struct thread *thread = &profile->threads.items[id];
    return process ? (uint64_t)(thread->stream + 1) << 32 | thread->pid : thread->life;
}

/* A sample's time is rounded down to a microsecond. */
static uint64_t moment_ns(uint64_t time_us)
{
    return time_us * 1000 + 500;
}

/* Sorts the spans, whose `before` is their own weight, and adds one that is after them all. */
static void accumulate(struct task_cover *cover)
{
    VEC_PUSH(&cover->spans, {.owner = UINT64_MAX});
    double sum = 0;
    VEC_FOREACH(span, &cover->spans) {
        double own = span->before;
        span->before = sum;
        sum += own;
    }
}

struct error *task_cover_init(struct task_cover *cover, const struct query *query)
{
    *cover = (struct task_cover){0};
    if (!query->filter->tasks && !query->filter->slowest)
        return NULL;
    const struct profile *profile = cover->profile = query->profile;
    struct filter filter = *query->filter;
    if (!filter.slowest) /* a frame that another thread ended holds this one's samples too */
        filter.threads = NULL;
    AUTO(choice_deinit) struct choice choice = {0};
    TRY(choose(&choice, &(struct query){profile, query->names, &filter}, !filter.slowest));
    VEC_FOREACH(item, &choice.items) {
        bool frame = profile->tasks.items[item->task].kind == PB__TASK_KIND__TASK_KIND_FRAME;
        cover->has_frames |= frame;
        if (item->instance)
            VEC_PUSH(&cover->spans, {owner_of(profile, item->instance->thread, frame),
                                     item->instance->begin_ns, item->instance->end_ns, 0});
    }
    SORT(&cover->spans, compare_covered);
    struct covered *last = NULL;
    VEC_FOREACH(span, &cover->spans) {
        if (last && last->owner == span->owner && span->begin_ns <= last->end_ns) {
            last->end_ns = MAX(last->end_ns, span->end_ns);
        } else {
            last = last ? last + 1 : span;
            *last = *span;
        }
        last->before = (double)(last->end_ns - last->begin_ns);
    }
    cover->spans.count = last ? (size_t)(last - cover->spans.items) + 1 : 0;
    accumulate(cover);
    return NULL;
}

void task_cover_deinit(struct task_cover *cover)
{
    VEC_DEINIT(&cover->spans);
}

static double covered_until(const struct task_cover *cover, uint64_t owner, uint64_t time_ns)
{
    const struct covered *span = span_after(cover, owner, time_ns);
    bool inside = span->owner == owner && span->begin_ns < time_ns;
    return span->before + (inside ? (double)(time_ns - span->begin_ns) : 0);
}

double task_cover_share(const struct task_cover *cover, uint32_t thread, uint64_t time_us,
                        double length_s)
{
    uint64_t begin_ns = moment_ns(time_us), length_ns = (uint64_t)CLAMP(length_s * 1e9, 1, 0x1p62);
    double covered = 0;
    for (int process = 0; process <= cover->has_frames; process++) {
        uint64_t owner = owner_of(cover->profile, thread, process);
        covered = fmax(covered, covered_until(cover, owner, begin_ns + length_ns) -
                                    covered_until(cover, owner, begin_ns));
    }
    return fmin(covered / (double)length_ns, 1);
}

double task_cover_sighted_share(const struct task_cover *cover, uint32_t thread,
                                const struct wait *wait)
{
    double all = 0, inside = 0;
    for (size_t i = 0; i < wait->sightings; i++) {
        const struct sighting *seen = &cover->profile->sightings.items[wait->first_sighting + i];
        all += seen->weight;
        inside += seen->weight *
                  task_cover_share(cover, thread, seen->time_us, (double)seen->length_us / 1e6);
    }
    return inside > 0 ? inside / all : 0;
}

/* Each CPU sample as a span of no length. */
static void index_samples(struct task_cover *index, const struct profile *profile)
{
    VEC_FOREACH(sample, &profile->metrics.items[METRIC_CPU].samples) {
        uint64_t time_ns = moment_ns(sample->time_us);
        VEC_PUSH(&index->spans,
                 {owner_of(profile, sample->thread, false), time_ns, time_ns, sample->weight});
    }
    SORT(&index->spans, compare_covered);
    accumulate(index);
}

/* The length that this share of them does not exceed. */
static double percentile(const struct chosen *item, uint64_t count, double share)
{
    uint64_t longer = count - (uint64_t)ceil((double)count * share - 1e-9);
    for (; count && longer >= item->count; item++)
        longer -= item->count;
    return count ? item->length_s : NAN;
}

static int compare_totals(const void *left, const void *right)
{
    const struct task_total *a = left, *b = right;
    return ORDER(b->total_s, a->total_s) ?: ORDER(a->task, b->task);
}

struct error *task_totals_init(struct task_totals *totals, const struct query *query)
{
    *totals = (struct task_totals){0};
    AUTO(choice_deinit) struct choice choice = {0};
    TRY(choose(&choice, query, false));
    AUTO(task_cover_deinit) struct task_cover samples = {0};
    if (choice.items.count)
        index_samples(&samples, query->profile);
    for (size_t at = 0; at < choice.items.count;) {
        const struct chosen *first = &choice.items.items[at];
        struct task_total row = {.task = first->task};
        for (size_t end = group_end(&choice, at, &row.count); at < end; at++) {
            const struct chosen *item = &choice.items.items[at];
            row.unfinished += !item->count;
            row.total_s += item->length_s * (double)MAX(item->count, 1);
            if (!item->instance)
                continue;
            uint64_t owner = owner_of(query->profile, item->instance->thread, false);
            row.running_s += span_after(&samples, owner, item->instance->end_ns)->before -
                             span_after(&samples, owner, item->instance->begin_ns)->before;
        }
        row.running_s = fmin(row.running_s, row.total_s);
        row.median_s = percentile(first, row.count, 0.5);
        row.p99_s = percentile(first, row.count, 0.99);
        row.max_s = percentile(first, row.count, 1);
        VEC_PUSH(&totals->rows, row);
    }
    SORT(&totals->rows, compare_totals);
    return NULL;
}

void task_totals_deinit(struct task_totals *totals)
{
    VEC_DEINIT(&totals->rows);
}
