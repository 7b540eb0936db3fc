#include "agentd/engine/events/event_set.h"

/* Events are opened and read one after another, so even those that share nothing differ a little.
 */
#define ALWAYS_RUNNING 0.995

/* Row 0 is the reference's. */
static size_t slot_of(const struct event_set *set, size_t row, size_t index)
{
    return row * set->cpus.count + index;
}

static size_t slot_count(const struct event_set *set)
{
    return slot_of(set, set->events->count + 1, 0);
}

void event_set_init(struct event_set *set)
{
    set->carried = xcalloc(slot_count(set), sizeof(*set->carried));
    pb__totals__init(&set->totals);
    set->totals.n_events = set->events->count;
    set->totals.events = xcalloc(set->events->count, sizeof(Pb__Total *));
    for (size_t i = 0; i < set->events->count; i++) {
        struct named_event *event = &set->events->items[i];
        Pb__Total *total = set->totals.events[i] = NEW(Pb__Total);
        pb__total__init(total);
        total->name = event->name;
        total->unit = event->codes[0].unit;
        total->user_only = event->user_only;
    }
}

void event_set_deinit(struct event_set *set)
{
    for (size_t i = 0; i < set->totals.n_events; i++)
        free(set->totals.events[i]);
    free(set->totals.events);
    free(set->carried);
    VEC_DEINIT(&set->cpus);
}

static struct error *open_one(const struct event_opening *opening, const struct named_event *event,
                              struct perf_place place, size_t slot)
{
    const struct event_code *code = event_code_on(event, place.cpu);
    if (!code)
        return NULL;
    struct perf_event_attr attr = opening->attr;
    if (event->period) {
        /* With this bit, software events would give a sample every time. */
        attr.sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
        attr.freq = 0;
        attr.sample_period = event->period;
    }
    int fds[2];
    if (!event_open(event, code, &attr, place, fds))
        return error_errno("cannot open the event %s", event->name);
    AUTO_CLOSE int fd = fds[0], leader = fds[1];
    if (opening->opened)
        TRY(opening->opened(opening->context, fd, event, code));
    if (leader >= 0)
        TRY(keeper_add(opening->keeper, take_fd(&leader)));
    return keeper_add_counter(opening->keeper, take_fd(&fd), slot);
}

struct error *event_set_open(struct event_set *set, const struct event_opening *opening,
                             struct perf_place place, size_t index, int reference)
{
    opening->keeper->slot_count = slot_count(set);
    TRY(keeper_add_counter(opening->keeper, reference, slot_of(set, 0, index)));
    for (size_t i = 0; i < set->events->count; i++)
        TRY(open_one(opening, &set->events->items[i], place, slot_of(set, i + 1, index)));
    return NULL;
}

/* The sums wrap, so a sign of -1 subtracts. */
static void carry(struct event_set *set, struct keeper *keeper, uint64_t sign)
{
    const struct reading *readings = keeper ? keeper_read(keeper) : NULL;
    set->totals.inflated |= keeper && !readings;
    for (size_t slot = 0; readings && slot < slot_count(set); slot++) {
        set->carried[slot].count += sign * readings[slot].count;
        set->carried[slot].running_ns += sign * readings[slot].running_ns;
    }
}

void event_set_hand_over(struct event_set *set, struct keeper *from, struct keeper *to)
{
    carry(set, from, 1);
    carry(set, to, UINT64_MAX);
}

static void add_up(const struct event_set *set, const struct reading *readings, size_t row,
                   Pb__Total *total)
{
    const struct named_event *event = &set->events->items[row - 1];
    double running_ns = 0, wanted_ns = 0;
    total->count = 0;
    for (size_t i = 0; i < set->cpus.count; i++) {
        const struct event_code *code = event_code_on(event, set->cpus.items[i]);
        size_t own = slot_of(set, row, i), reference = slot_of(set, 0, i);
        if (!code)
            continue;
        total->count += code->scale * (double)(readings[own].count + set->carried[own].count);
        running_ns += (double)(readings[own].running_ns + set->carried[own].running_ns);
        wanted_ns += (double)(readings[reference].running_ns + set->carried[reference].running_ns);
    }
    bool shares = event_uses_pmu(event) && running_ns < wanted_ns * ALWAYS_RUNNING;
    total->running = shares ? running_ns / wanted_ns : 1;
}

Pb__Totals *event_set_read(struct event_set *set, struct keeper *keeper)
{
    const struct reading *readings = keeper_read(keeper);
    for (size_t i = 0; readings && i < set->events->count; i++)
        add_up(set, readings, i + 1, set->totals.events[i]);
    return readings ? &set->totals : NULL;
}
