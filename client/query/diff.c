#include "client/query/diff.h"

#include "client/query/diff_frames.h"
#include "common/counters.h"

#include <math.h>

/* For "unchanged" every row must pass, so each test can keep this whole risk. It is two-sided. */
#define UNCHANGED_RISK 0.1
/* A side that would have had this many samples of something had none of it for a reason. */
#define SAMPLES_TO_BE_MISSED 15

const char *const verdict_names[] = {"unchanged", "inconclusive", "improved", "regressed"};

struct judging {
    struct diff *diff;
    const struct items *items;
    struct map limits;
    double threshold;
    double self_sum, total_sum; /* over all rows of both sides, to share out the risk */
};

static void judging_deinit(struct judging *judging)
{
    map_deinit(&judging->limits);
}

static size_t runs_on(const struct judging *judging, enum side side)
{
    return judging->diff->runs.sides[side].list.count;
}

static double mean_on(const struct judging *judging, enum side side, double sum)
{
    return sum / (double)runs_on(judging, side);
}

static struct estimate estimate_on(const struct judging *judging, enum side side,
                                   struct moments moments)
{
    const struct whole *whole = &judging->items->wholes[side];
    struct estimate estimate = estimate_of(moments, runs_on(judging, side));
    double share = whole->is_exact ? fmin(moments.sum / whole->all.total.sum, 1) : 0;
    estimate.sampling = whole->period * (estimate.mean * (1 - share) + whole->period);
    return estimate;
}

/* `doubt` is an error that more runs would not remove. */
static struct change judge(struct judging *judging, struct moments base, struct moments new,
                           double risk, double doubt)
{
    struct estimate a = estimate_on(judging, SIDE_BASE, base);
    struct estimate b = estimate_on(judging, SIDE_NEW, new);
    struct change change = {{a.mean, b.mean},
                            .margin = margin_between(a, b, risk, &judging->limits) + doubt};
    double size = change_size(&change);
    change.significant = fabs(size) > change.margin;
    if (change.significant && fabs(size) > judging->threshold)
        change.verdict = size > 0 ? VERDICT_REGRESSED : VERDICT_IMPROVED;
    else if (fabs(size) > judging->threshold ||
             size + margin_between(a, b, UNCHANGED_RISK, &judging->limits) > judging->threshold)
        change.verdict = VERDICT_INCONCLUSIVE;
    return change;
}

/* How much more of the total one side has than the other in some part, as a share. */
static double imbalance(const struct whole *wholes, double base, double new)
{
    return fabs(base / wholes[SIDE_BASE].all.total.sum - new / wholes[SIDE_NEW].all.total.sum);
}

static enum presence presence_of(const struct judging *judging, const struct item *item)
{
    const struct item_side *base = &item->sides[SIDE_BASE], *new = &item->sides[SIDE_NEW];
    if ((base->total.sum > 0) == (new->total.sum > 0))
        return PRESENCE_BOTH;
    enum side has = new->total.sum > 0 ? SIDE_NEW : SIDE_BASE, lacks = !has;
    double mean = mean_on(judging, has, item->sides[has].total.sum);
    if (mean * (double)runs_on(judging, lacks) <
            SAMPLES_TO_BE_MISSED * judging->items->wholes[lacks].period ||
        item->sides[has].total.sum < SAMPLES_TO_BE_MISSED * judging->items->wholes[has].period)
        return PRESENCE_RARE;
    return has == SIDE_NEW ? PRESENCE_ADDED : PRESENCE_REMOVED;
}

static struct diff_row row_of(struct judging *judging, const struct item *item)
{
    const struct item_side *base = &item->sides[SIDE_BASE], *new = &item->sides[SIDE_NEW];
    const struct whole *wholes = judging->items->wholes;
    struct diff_row row = {item->name, item->module, item->kind, item->file,
                           .presence = presence_of(judging, item)};
    for (enum side side = 0; side < SIDES; side++) {
        double known = wholes[side].has_waits ? 1 : NAN;
        row.line[side] = item->sides[side].line;
        row.self_wait_s[side] = mean_on(judging, side, item->sides[side].self_wait_s) * known;
        row.wait_s[side] = mean_on(judging, side, item->sides[side].wait_s) * known;
        row.count[side] = mean_on(judging, side, item->sides[side].count);
    }
    /* Time that only one side could sample, or follow to its callers, may belong to any row. */
    double unsampled = imbalance(wholes, wholes[SIDE_BASE].unsampled, wholes[SIDE_NEW].unsampled);
    double truncated = imbalance(wholes, wholes[SIDE_BASE].truncated, wholes[SIDE_NEW].truncated);
    double self = base->self.sum + new->self.sum, total = base->total.sum + new->total.sum;
    double runs = (double)(runs_on(judging, SIDE_BASE) + runs_on(judging, SIDE_NEW));
    const struct change *all = &judging->diff->total;
    row.self = judge(judging, base->self, new->self, DIFF_RISK / 4 * self / judging->self_sum,
                     unsampled * 2 * self / runs);
    row.total = judge(judging, base->total, new->total, DIFF_RISK / 4 * total / judging->total_sum,
                      unsampled * 2 * total / runs +
                          truncated * fmax(all->of[SIDE_BASE], all->of[SIDE_NEW]));
    if (self == 0)
        row.self.margin = 0;
    return row;
}

/* The change that a row's verdict rests on, or NULL if it says more of the recording than of code.
 */
static const struct change *evidence_of(const struct diff *diff, const struct diff_row *row)
{
    if (diff->options.subject == DIFF_TASKS)
        return &row->total;
    if (!*row->module && !g_str_equal(row->name, special_node_name(NODE_KERNEL)) &&
        !g_str_equal(row->name, special_node_name(NODE_RUNNABLE)))
        return NULL;
    /* A new wrapper takes on its callees' total without costing anything. */
    return row->presence == PRESENCE_BOTH && row->total.verdict > row->self.verdict ? &row->total
                                                                                    : &row->self;
}

static bool stands_out(const struct diff_row *row)
{
    return row->self.significant || row->presence == PRESENCE_ADDED ||
           row->presence == PRESENCE_REMOVED;
}

/* Every caller repeats a change in its total, so a total counts for little. */
static double size_of(const struct diff_row *row)
{
    return fabs(change_size(&row->self)) + fabs(change_size(&row->total)) / 10;
}

static int compare_rows(const void *left, const void *right)
{
    const struct diff_row *a = left, *b = right;
    const double keys[][2] = {
        {stands_out(a), stands_out(b)},
        {size_of(a), size_of(b)},
        {a->self.of[SIDE_NEW], b->self.of[SIDE_NEW]},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? 1 : -1;
    }
    return strcmp(a->name, b->name) ?: (a->counter > b->counter) - (a->counter < b->counter);
}

static void make_rows(struct diff *diff, struct items *items)
{
    AUTO(judging_deinit) struct judging judging = {diff, .items = items};
    const struct whole *wholes = items->wholes;
    judging.threshold =
        diff->options.threshold * mean_on(&judging, SIDE_BASE, wholes[SIDE_BASE].all.total.sum);
    diff->metric = wholes->metric;
    diff->in_seconds = wholes->in_seconds;
    diff->total =
        judge(&judging, wholes[SIDE_BASE].all.total, wholes[SIDE_NEW].all.total, DIFF_RISK / 2, 0);
    for (enum side side = 0; side < SIDES; side++) {
        diff->samples[side] = wholes[side].samples;
        diff->wait_s[side] =
            wholes[side].has_waits ? mean_on(&judging, side, wholes[side].all.wait_s) : NAN;
        VEC_FOREACH(item, &items->list) {
            judging.self_sum += item->sides[side].self.sum;
            judging.total_sum += item->sides[side].total.sum;
        }
    }
    diff->rows.count = 0;
    VEC_RESERVE(&diff->rows, items->list.count);
    VEC_FOREACH(item, &items->list) {
        const struct item_side *base = &item->sides[SIDE_BASE], *new = &item->sides[SIDE_NEW];
        if (base->total.sum + new->total.sum + base->wait_s + new->wait_s + base->count +
                new->count <=
            0)
            continue;
        struct diff_row row = row_of(&judging, item);
        const struct change *evidence = evidence_of(diff, &row);
        row.verdict = (evidence ?: &row.self)->verdict;
        row.counter = (uint32_t)(item - items->list.items);
        VEC_PUSH(&diff->rows, row);
    }
    qsort(diff->rows.items, diff->rows.count, sizeof(struct diff_row), compare_rows);
    VEC_FOREACH(row, &diff->rows) {
        items->list.items[row->counter].row = (uint32_t)(row - diff->rows.items);
        row->counter = 0;
    }
}

static void reach_verdict(struct diff *diff)
{
    /* What a row must be to overrule the total. An improvement does not excuse a doubt. */
    static const int ranks[] = {[VERDICT_UNCHANGED] = 0,
                                [VERDICT_IMPROVED] = 1,
                                [VERDICT_INCONCLUSIVE] = 2,
                                [VERDICT_REGRESSED] = 3};
    diff->evidence = diff->total;
    VEC_FOREACH(row, &diff->rows) {
        const struct change *change = evidence_of(diff, row);
        if (!change || ranks[change->verdict] <= ranks[diff->evidence.verdict] ||
            (diff->total.verdict == VERDICT_IMPROVED && change->verdict != VERDICT_REGRESSED))
            continue;
        diff->evidence = *change;
        diff->culprit = row->name;
    }
    diff->verdict = diff->evidence.verdict;
}

/* Nothing is known of a counter's noise but what repeats show. */
static void make_counter_rows(struct diff *diff)
{
    AUTO(items_deinit) struct items items;
    items_of_counters(&items, &diff->runs);
    AUTO(map_deinit) struct map limits = {0};
    diff->metric = "system";
    VEC_FOREACH(item, &items.list) {
        const struct item_side *base = &item->sides[SIDE_BASE], *new = &item->sides[SIDE_NEW];
        if (!base->runs && !new->runs)
            continue;
        struct estimate a = estimate_of(base->total, base->runs);
        struct estimate b = estimate_of(new->total, new->runs);
        struct change change = {{a.mean, b.mean}, .margin = NAN};
        if (MIN(base->runs, new->runs) >= ENOUGH_RUNS)
            change.margin = margin_between(a, b, DIFF_RISK / COUNTER_LIMIT, &limits);
        change.significant = fabs(change_size(&change)) > change.margin;
        enum presence presence = !base->runs  ? PRESENCE_ADDED
                                 : !new->runs ? PRESENCE_REMOVED
                                              : PRESENCE_BOTH;
        VEC_PUSH(&diff->rows, {"", "", .file = "", .counter = item->id, .presence = presence,
                               .self = change, .total = change});
    }
}

#define WARN(diff, ...) VEC_PUSH(&(diff)->warnings, xasprintf(__VA_ARGS__))

static void warn_of_runs(struct diff *diff)
{
    const struct side_runs *sides = diff->runs.sides;
    ProtobufCBinaryData base = runs_first_stream(&sides[SIDE_BASE])->header->host->cpu_model;
    ProtobufCBinaryData new = runs_first_stream(&sides[SIDE_NEW])->header->host->cpu_model;
    AUTO_FREE char *base_model = xstrndup(base.data, base.len);
    AUTO_FREE char *new_model = xstrndup(new.data, new.len);
    if (!g_str_equal(base_model, new_model))
        WARN(diff, "The CPU models differ, which changes times by itself: %s in the base, %s now",
             *base_model ? base_model : "an unknown one",
             *new_model ? new_model : "an unknown one");
    else if (diff->frames->other_processor)
        WARN(diff, "The CPU models differ among the hosts, which changes times by itself");
    for (enum side side = 0; side < SIDES; side++) {
        if (sides[side].left_out)
            WARN(diff, "Runs of %s that were cut short are left out: %zu", side_name(side),
                 sides[side].left_out);
        if (sides[side].cut_short)
            WARN(diff,
                 "The recording of %s was cut short, so it has only part of the command's run",
                 side_name(side));
    }
}

static void warn_of_weights(struct diff *diff)
{
    const struct side_runs *sides = diff->runs.sides;
    if (MAX(sides[SIDE_BASE].list.count, sides[SIDE_NEW].list.count) < ENOUGH_RUNS)
        WARN(diff,
             "With fewer than %d runs a side their spread is not known, and is taken to be %.0f%%; "
             "`sonde record --repeat 10` measures it",
             ENOUGH_RUNS, ASSUMED_SPREAD * 100);
    if (isnan(diff->wait_s[SIDE_BASE]) != isnan(diff->wait_s[SIDE_NEW]))
        WARN(diff, "Waits are not compared, as %s was recorded without them",
             side_name(isnan(diff->wait_s[SIDE_NEW])));
    if (diff->options.subject == DIFF_TASKS)
        return;
    if (diff->frames->one_kernel)
        WARN(diff, "Only one side could see into the kernel, so on both its time is [kernel], "
                   "and counts in no caller's total");
    VEC_FOREACH(row, &diff->rows) {
        if (g_str_has_suffix(row->name, "+?") &&
            row->self.of[SIDE_NEW] > diff->total.of[SIDE_NEW] / 100)
            WARN(diff,
                 "%s has functions with no names and differs between the sides, so they are "
                 "compared as one, %s",
                 row->module, row->name);
    }
}

struct error *diff_init(struct diff *diff, const struct query *base, const struct query *new,
                        struct diff_options options)
{
    *diff = (struct diff){.options = options};
    TRY(runs_init(&diff->runs, base, new));
    diff->frames = diff_frames_create(&diff->runs);
    warn_of_runs(diff);
    if (options.subject == DIFF_COUNTERS) {
        make_counter_rows(diff);
        return diff->rows.count ? NULL
                                : error_new("neither side has readings of the machine in that "
                                            "time; choose a longer one");
    }
    AUTO(items_deinit) struct items tasks = {0};
    bool of_tasks = options.subject == DIFF_TASKS;
    TRY(of_tasks ? items_of_tasks(&tasks, &diff->runs) : diff_frames_weigh(diff->frames, false));
    make_rows(diff, of_tasks ? &tasks : &diff->frames->functions);
    reach_verdict(diff);
    warn_of_weights(diff);
    if (options.subject == DIFF_LINES) {
        TRY(diff_frames_weigh(diff->frames, true));
        make_rows(diff, &diff->frames->lines);
    }
    return NULL;
}

void diff_deinit(struct diff *diff)
{
    diff_frames_destroy(TAKE(diff->frames));
    runs_deinit(&diff->runs);
    VEC_DEINIT(&diff->rows);
    VEC_FOREACH(warning, &diff->warnings)
        free(*warning);
    VEC_DEINIT(&diff->warnings);
}
