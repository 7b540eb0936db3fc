#include "client/query/slices.h"

#include "client/query/machine.h"

#define SHORTEST_STEP_US 100

struct pending_sample {
    uint32_t node, cause;
    double weight;
};

/* A thread's samples come roughly in order, so they are held only until one falls elsewhere. */
struct open_slice {
    uint64_t begin_us, end_us;
    VEC(struct pending_sample) samples;
};

struct stack_tally {
    uint32_t cell; /* in the slice that is being closed, if that cell names the stack */
    double weight;
};

struct slicer {
    const struct query *query;
    const struct steps *steps;
    slice_fn *each;
    void *context;
    struct sliced_stacks *stacks;
    size_t metric;
    bool is_asked;           /* by the filter */
    struct open_slice *open; /* by life */
    uint32_t *stack_of;      /* by node, plus 1 */
    struct map wait_stacks;  /* likewise by cause and node */
    VEC(struct stack_tally) tallies;
    VEC(struct slice_cell) cells;
};

struct steps fine_steps_of(const struct query *query, size_t most)
{
    struct steps steps = steps_of(query, 1);
    uint64_t length_us = steps.end_us - steps.begin_us;
    steps.step_us = SHORTEST_STEP_US;
    for (unsigned turn = 0; howmany(length_us, steps.step_us) > most; turn++)
        steps.step_us = steps.step_us * (turn % 3 == 1 ? 5 : 4) / 2;
    steps.count = MAX(howmany(length_us, steps.step_us), 1);
    return steps;
}

static uint32_t add_stack(struct slicer *slicer, const struct pending_sample *sample)
{
    VEC_PUSH(&slicer->stacks->selection.stacks, {.process = "", .node = sample->node});
    VEC_PUSH(&slicer->stacks->causes, sample->cause);
    VEC_PUSH(&slicer->tallies, {0});
    return (uint32_t)slicer->tallies.count;
}

static uint32_t stack_for(struct slicer *slicer, const struct pending_sample *sample)
{
    if (sample->cause == CAUSE_UNKNOWN) {
        uint32_t *known = &slicer->stack_of[sample->node];
        return (*known ?: (*known = add_stack(slicer, sample))) - 1;
    }
    struct map_slot *slot =
        map_put(&slicer->wait_stacks, (uint64_t)sample->cause << 32 | sample->node);
    slot->number = slot->number ?: add_stack(slicer, sample);
    return (uint32_t)slot->number - 1;
}

static void close_slice(struct slicer *slicer, uint32_t life)
{
    struct open_slice *open = &slicer->open[life];
    if (!open->samples.count)
        return;
    VEC_RESERVE(&slicer->cells, open->samples.count);
    struct slice_cell *cells = slicer->cells.items;
    for (size_t i = 0; i < open->samples.count; i++) {
        const struct pending_sample *sample = &open->samples.items[i];
        if (open->samples.count - i > SAMPLES_AHEAD)
            __builtin_prefetch(&slicer->stack_of[sample[SAMPLES_AHEAD].node]);
        cells[i] = (struct slice_cell){stack_for(slicer, sample), sample->weight};
        __builtin_prefetch(&slicer->tallies.items[cells[i].stack]);
    }
    uint32_t count = 0;
    for (size_t i = 0; i < open->samples.count; i++) {
        struct stack_tally *tally = &slicer->tallies.items[cells[i].stack];
        tally->weight += slicer->is_asked ? cells[i].weight : 0;
        if ((tally->cell < count) & (cells[MIN(tally->cell, count)].stack == cells[i].stack)) {
            cells[tally->cell].weight += cells[i].weight;
        } else {
            tally->cell = count++;
            cells[tally->cell] = cells[i];
        }
    }
    slicer->each(slicer->context,
                 &(struct slice){slicer->metric, life, open->begin_us, open->end_us,
                                 open->samples.items->weight, cells, count});
    open->samples.count = 0;
}

/* The time that a part lasts, or else the step that it lies in. */
static struct open_slice place_part(const struct slicer *slicer, const struct sample_part *part)
{
    const struct steps *steps = slicer->steps;
    const struct profile *profile = slicer->query->profile;
    uint64_t time_us = part->sample->time_us, begin_us = MAX(time_us, steps->begin_us), end_us = 0;
    if (part->cause) {
        size_t row = (size_t)(part->sample - profile->metrics.items[METRIC_WAIT].samples.items);
        end_us = MIN(time_us + profile->waits.items[row].span_us,
                     slicer->query->filter->end_us ?: UINT64_MAX);
    }
    uint64_t step = MIN((begin_us - steps->begin_us) / steps->step_us, steps->count - 1);
    uint64_t edge_us = steps->begin_us + step * steps->step_us;
    return end_us > edge_us + steps->step_us
               ? (struct open_slice){.begin_us = begin_us, .end_us = end_us}
               : (struct open_slice){.begin_us = edge_us, .end_us = edge_us + steps->step_us};
}

static void add_part(void *context, const struct sample_part *part)
{
    struct slicer *slicer = context;
    const struct profile *profile = slicer->query->profile;
    uint32_t life = profile->threads.items[part->sample->thread].life;
    struct open_slice *open = &slicer->open[life];
    uint64_t time_us = part->sample->time_us;
    if (part->weight <= 0)
        return;
    if (part->cause || time_us < open->begin_us || time_us >= open->end_us) {
        struct open_slice place = place_part(slicer, part);
        if (place.begin_us != open->begin_us || place.end_us != open->end_us)
            close_slice(slicer, life);
        open->begin_us = place.begin_us;
        open->end_us = place.end_us;
    }
    uint32_t cause = part->cause ? (uint32_t)(part->cause - profile->causes.items) : CAUSE_UNKNOWN;
    VEC_PUSH(&open->samples, {part->node, cause, part->weight});
}

void slices_each(const struct query *query, const struct steps *steps, slice_fn *each,
                 void *context, struct sliced_stacks *stacks)
{
    const struct profile *profile = query->profile;
    *stacks = (struct sliced_stacks){0};
    size_t first, last;
    error_destroy(selection_check(query, &first, &last));
    AUTO_FREE struct open_slice *open = xcalloc(profile->threads.count, sizeof(*open));
    AUTO_FREE uint32_t *stack_of = xcalloc(profile->nodes.count, sizeof(*stack_of));
    struct slicer slicer = {
        query, steps, each, context, stacks, .open = open, .stack_of = stack_of};
    for (; slicer.metric < profile->metrics.count; slicer.metric++) {
        slicer.is_asked = slicer.metric >= first && slicer.metric <= last;
        selection_each(query, slicer.metric, add_part, &slicer);
        for (uint32_t life = 0; life < profile->threads.count; life++) {
            close_slice(&slicer, life);
            VEC_DEINIT(&open[life].samples);
            open[life].end_us = 0;
        }
    }
    for (size_t i = 0; i < slicer.tallies.count; i++)
        stacks->selection.stacks.items[i].weight = slicer.tallies.items[i].weight;
    map_deinit(&slicer.wait_stacks);
    VEC_DEINIT(&slicer.tallies);
    VEC_DEINIT(&slicer.cells);
}

void sliced_stacks_deinit(struct sliced_stacks *stacks)
{
    selection_deinit(&stacks->selection);
    VEC_DEINIT(&stacks->causes);
}
