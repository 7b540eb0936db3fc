#include "client/query/diff_items.h"

#include "client/query/machine.h"
#include "client/query/tasks.h"

#include <math.h>

/* A function's lines are moved by the best of the distances between this many of its heaviest. */
#define ANCHOR_LINES 4

void items_deinit(struct items *items)
{
    VEC_DEINIT(&items->list);
}

static struct error *add_tasks(struct items *items, GHashTable *ids, enum side side,
                               const struct query *query, double scale)
{
    AUTO(task_totals_deinit) struct task_totals totals;
    TRY(task_totals_init(&totals, query));
    /* A task, a frame and an event may share a name, so a run's rows are summed by name first. */
    AUTO_FREE struct task_total *sums =
        xcalloc(items->list.count + totals.rows.count, sizeof(*sums));
    double all_s = 0;
    VEC_FOREACH(row, &totals.rows) {
        const char *name = query->profile->tasks.items[row->task].name;
        if (!g_hash_table_contains(ids, name)) {
            g_hash_table_insert(ids, (char *)name, GSIZE_TO_POINTER(items->list.count));
            VEC_PUSH(&items->list, {name, "", .file = ""});
        }
        struct task_total *sum = &sums[GPOINTER_TO_SIZE(g_hash_table_lookup(ids, name))];
        sum->count += row->count;
        sum->running_s += row->running_s;
        sum->total_s += row->total_s;
        all_s += row->total_s;
        items->wholes[side].samples += row->count + row->unfinished;
        items->wholes[side].all.wait_s += (row->total_s - row->running_s) * scale;
    }
    for (size_t i = 0; i < items->list.count; i++) {
        struct item_side *item = &items->list.items[i].sides[side];
        moments_add(&item->self, sums[i].running_s * scale);
        moments_add(&item->total, sums[i].total_s * scale);
        item->self_wait_s = item->wait_s += (sums[i].total_s - sums[i].running_s) * scale;
        item->count += (double)sums[i].count * scale;
    }
    moments_add(&items->wholes[side].all.total, all_s * scale);
    return NULL;
}

struct error *items_of_tasks(struct items *items, const struct runs *runs)
{
    *items = (struct items){0};
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    for (enum side side = 0; side < SIDES; side++) {
        struct error *error = NULL;
        VEC_FOREACH(run, &runs->sides[side].list) {
            struct filter filter;
            struct query query = query_of_streams(runs->sides[side].query, &run->streams, &filter);
            error = error ?: add_tasks(items, ids, side, &query, run->scale);
        }
        if (!error && items->wholes[side].all.total.sum <= 0)
            error = error_new("it has no tasks that pass the filters; record a program that uses "
                              "ITT or sonde.h");
        TRY(error_wrap(error, "%s cannot be compared", side_name(side)));
        items->wholes[side].metric = "task";
        items->wholes[side].in_seconds = items->wholes[side].has_waits = true;
    }
    return NULL;
}

static void add_counters(struct items *items, enum side side, const struct query *whole,
                         const struct run *run)
{
    struct filter filter;
    struct query query = query_of_streams(whole, &run->streams, &filter);
    struct steps window = steps_of(&query, 1);
    AUTO_FREE struct machine_step *machine = machine_over(&query, &window);
    for (unsigned id = 0; id < COUNTER_LIMIT; id++) {
        const struct statistic *counter = &machine->counters[id];
        struct item_side *item = &items->list.items[id].sides[side];
        if (counter->covered_s <= 0)
            continue;
        bool of_all_cpus = id <= COUNTER(CPU_STEAL);
        moments_add(&item->total,
                    counter->sum / (of_all_cpus ? counter->cpu_s : counter->covered_s));
        item->runs++;
    }
}

void items_of_counters(struct items *items, const struct runs *runs)
{
    *items = (struct items){0};
    for (uint32_t id = 0; id < COUNTER_LIMIT; id++)
        VEC_PUSH(&items->list, {"", "", "", .id = id});
    for (enum side side = 0; side < SIDES; side++) {
        VEC_FOREACH(run, &runs->sides[side].list)
            add_counters(items, side, runs->sides[side].query, run);
    }
}

static uint32_t line_of(const struct item *item)
{
    return MAX(item->sides[SIDE_BASE].line, item->sides[SIDE_NEW].line);
}

static int compare_lines(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id)
                          : (line_of(a) > line_of(b)) - (line_of(a) < line_of(b));
}

/* One function's lines, in order. */
struct body {
    struct item *lines;
    size_t count;
};

/* How well the sides agree if the new one is `distance` further on. `partners` may be NULL. */
static double overlap(struct body body, int64_t distance, size_t *partners)
{
    double sum = 0;
    for (size_t i = 0, j = 0; i < body.count; i++) {
        int64_t wanted = line_of(&body.lines[i]) + distance;
        while (j + 1 < body.count && line_of(&body.lines[j]) < wanted)
            j++;
        double shared =
            fmin(body.lines[i].sides[SIDE_BASE].total.sum, body.lines[j].sides[SIDE_NEW].total.sum);
        if (line_of(&body.lines[j]) != wanted || shared <= 0)
            continue;
        sum += sqrt(shared);
        if (partners)
            partners[i] = j + 1;
    }
    return sum;
}

static size_t find_anchors(struct body body, enum side side, const struct item **anchors)
{
    size_t count = 0;
    for (const struct item *line = body.lines; line < body.lines + body.count; line++) {
        if (line->sides[side].total.sum <= 0)
            continue;
        size_t at = count;
        for (; at && anchors[at - 1]->sides[side].total.sum < line->sides[side].total.sum; at--)
            anchors[at] = anchors[at - 1];
        anchors[at] = line;
        count = MIN(count + 1, ANCHOR_LINES);
    }
    return count;
}

static int64_t best_distance(struct body body)
{
    const struct item *base[ANCHOR_LINES + 1], *new[ANCHOR_LINES + 1];
    size_t base_count = find_anchors(body, SIDE_BASE, base);
    size_t new_count = find_anchors(body, SIDE_NEW, new);
    int64_t best = 0;
    double most = overlap(body, 0, NULL) * 1.1; /* staying put wins a near tie */
    for (size_t i = 0; i < base_count * new_count; i++) {
        int64_t distance = (int64_t)line_of(new[i % new_count]) - line_of(base[i / new_count]);
        double shared = overlap(body, distance, NULL);
        best = shared > most ? distance : best;
        most = fmax(most, shared);
    }
    return best;
}

/* Each item keeps its new side and takes the base side of its partner. Others get their own. */
static void move_lines(struct body body, int64_t distance, struct items *unpaired)
{
    AUTO_FREE size_t *partners = xcalloc(body.count, sizeof(*partners));
    AUTO_FREE struct item_side *bases = xcalloc(body.count, sizeof(*bases));
    overlap(body, distance, partners);
    for (size_t i = 0; i < body.count; i++) {
        struct item alone = body.lines[i];
        alone.sides[SIDE_NEW] = (struct item_side){0};
        if (partners[i])
            bases[partners[i] - 1] = alone.sides[SIDE_BASE];
        else
            VEC_PUSH(&unpaired->list, alone);
    }
    for (size_t i = 0; i < body.count; i++)
        body.lines[i].sides[SIDE_BASE] = bases[i];
}

void items_follow_moved_lines(struct items *lines, const bool *rebuilt)
{
    struct item *list = lines->list.items;
    qsort(list, lines->list.count, sizeof(*list), compare_lines);
    AUTO(items_deinit) struct items unpaired = {0};
    for (size_t first = 0, end = 0; first < lines->list.count; first = end) {
        while (end < lines->list.count && list[end].id == list[first].id)
            end++;
        first += !line_of(&list[first]);
        struct body body = {list + first, end - first};
        int64_t distance = body.count && rebuilt[body.lines->id] ? best_distance(body) : 0;
        if (distance)
            move_lines(body, distance, &unpaired);
    }
    VEC_FOREACH(line, &unpaired.list)
        VEC_PUSH(&lines->list, *line);
}
