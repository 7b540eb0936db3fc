#include "agentd/runtime/guests.h"
#include "agentd/runtime/hotspot/hotspot.h"
#include "agentd/runtime/jit/jit.h"
#include "agentd/runtime/python/python.h"
#include "agentd/space/symbols.h"

/* Generated code is offered to them in this order. */
static const struct runtime *const modules[] = {
    &hotspot_runtime,
    &jit_runtime,
    &python_runtime,
};

_Static_assert(COUNT_OF(modules) <= MOST_RUNTIMES, "a process has room for each");

/* A module's names start afresh when they take this much memory. */
#define NAMES_BUDGET (8 * MIB)

static void count_guest(struct runtimes *runtimes, const struct runtime *runtime, int change)
{
    runtimes->guests += (size_t)change;
    if (!runtime->reads_memory)
        return;
    runtimes->readers += (size_t)change;
    queue_set_prompt(runtimes->setup.plan->queue, runtimes->readers);
}

static void admit(struct runtimes *runtimes, struct process *process, size_t index,
                  struct guest *guest, const struct mapping *mapping)
{
    struct guests *guests = process->guests = process->guests ?: NEW(struct guests);
    guests->runtimes = runtimes;
    guests->each[index] = guest;
    guests->anchors[index].address = mapping->start;
    guests->anchors[index].binary =
        mapping->binary->kind == PB__MODULE_KIND__MODULE_KIND_ELF ? mapping->binary->number : 0;
    count_guest(runtimes, modules[index], 1);
}

static void dismiss(struct guests *guests, size_t index)
{
    AUTO_FREE struct guest *guest = TAKE(guests->each[index]);
    if (!guest)
        return;
    guest->runtime->destroy(guest);
    count_guest(guests->runtimes, guest->runtime, -1);
    memory_forget(&guests->runtimes->memory);
}

static void on_mapping(void *context, struct process *process, uint32_t tid,
                       const struct mapping *mapping, const struct region *region)
{
    struct runtimes *runtimes = context;
    runtimes->reads_left = RUNTIME_READS_A_WALK;
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        struct guest *guest = process->guests ? process->guests->each[i] : NULL;
        if (!guest) {
            guest = runtimes->candidate = runtimes->candidate ?: NEW(struct guest);
            *guest = (struct guest){modules[i],
                                    runtimes,
                                    &process->space,
                                    tid,
                                    runtimes->setup.plan->queue,
                                    runtimes->setup.sweeper,
                                    NULL};
            if (!modules[i]->recognise(guest, mapping))
                continue;
            admit(runtimes, process, i, TAKE(runtimes->candidate), mapping);
        }
        guest->tid = tid;
        if (modules[i]->mapped)
            modules[i]->mapped(guest, mapping, region);
    }
}

static void offer_all(struct runtimes *runtimes, struct process *process, uint32_t tid)
{
    VEC_FOREACH(mapping, &process->space.mappings)
        on_mapping(runtimes, process, tid, mapping, NULL);
}

static void on_fork(void *context, struct process *child, const struct process *parent)
{
    if (parent->guests)
        offer_all(context, child, child->space.pid);
}

static void on_reread(void *context, struct process *process, uint32_t tid)
{
    struct guests *guests = process->guests;
    bool changed = false;
    /* With no mappings, the process has gone. */
    for (size_t i = 0; guests && process->space.mappings.count && i < COUNT_OF(modules); i++) {
        const struct mapping *anchor =
            address_space_find(&process->space, guests->anchors[i].address);
        if (guests->each[i] && guests->anchors[i].binary &&
            (!anchor || anchor->binary->number != guests->anchors[i].binary)) {
            dismiss(guests, i);
            changed = true;
        }
    }
    if (changed)
        offer_all(context, process, tid);
}

static void on_end(void *context, struct process *process)
{
    for (size_t i = 0; process->guests && i < COUNT_OF(modules); i++)
        dismiss(process->guests, i);
    free(TAKE(process->guests));
}

struct runtimes *runtimes_create(const struct runtimes_setup *setup)
{
    struct runtimes *runtimes = NEW(struct runtimes);
    runtimes->setup = *setup;
    setup->tasks->observer =
        (struct tasks_observer){on_mapping, on_fork, on_reread, on_end, runtimes};
    return runtimes;
}

/* The old binary lasts as long as a wait's stack holds it. Its offsets are never used again. */
static void renew_names(struct runtimes *runtimes, size_t index, struct map_slot *slot)
{
    struct binaries *binaries = runtimes->setup.tasks->binaries;
    struct binary *old = slot->pointer;
    slot->pointer = binaries_add_runtime(binaries, old->path, old->symbols->end);
    MAP_FOREACH(part, &old->symbols->parts)
        binary_release(binaries, part->pointer);
    binary_release(binaries, old);
    MAP_FOREACH(each, &runtimes->setup.tasks->processes) {
        const struct guests *guests = ((struct process *)each->pointer)->guests;
        if (guests && guests->each[index] && modules[index]->forget_frames)
            modules[index]->forget_frames(guests->each[index]);
    }
}

void runtimes_refresh(struct runtimes *runtimes)
{
    memory_forget(&runtimes->memory);
}

void runtimes_settle(struct runtimes *runtimes, bool last)
{
    if (!runtimes->guests)
        return;
    MAP_FOREACH(slot, &runtimes->setup.tasks->processes) {
        const struct guests *guests = ((struct process *)slot->pointer)->guests;
        for (size_t i = 0; guests && i < COUNT_OF(modules); i++) {
            runtimes->reads_left = RUNTIME_READS_A_WALK;
            if (guests->each[i] && modules[i]->settle)
                modules[i]->settle(guests->each[i], last);
        }
    }
}

struct party {
    struct unwind_guide guide;
    struct runtime_walk walks[COUNT_OF(modules)];
    size_t count;
};

static Pb__StackEnd step(struct unwind_guide *guide, struct walk *walk)
{
    struct party *party = (struct party *)guide;
    Pb__StackEnd status = GUIDE_PASS;
    for (size_t i = 0; i < party->count && status == GUIDE_PASS; i++) {
        struct runtime_walk *each = &party->walks[i];
        each->walk = walk;
        const struct runtime *runtime = each->guest->runtime;
        if (runtime->step && (runtime->steps_bare_code || site_is_generated(&walk->site)))
            status = runtime->step(each);
    }
    return status;
}

static bool beside(struct unwind_guide *guide, struct walk *walk, const struct native_frame *frame)
{
    struct party *party = (struct party *)guide;
    bool kept = true;
    for (size_t i = 0; i < party->count && kept; i++) {
        struct runtime_walk *each = &party->walks[i];
        each->walk = walk;
        if (each->guest->runtime->beside)
            kept = each->guest->runtime->beside(each, frame);
    }
    return kept;
}

static void gather(struct party *party, const struct guests *guests, const struct record *record,
                   struct unwind_output *output)
{
    struct runtimes *runtimes = guests->runtimes;
    runtimes->reads_left = RUNTIME_READS_A_WALK;
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        struct runtime_walk walk = {guests->each[i], record, NULL, output};
        if (!walk.guest)
            continue;
        struct map_slot *names = map_find(&runtimes->binaries, (uintptr_t)modules[i]);
        if (names && ((struct binary *)names->pointer)->symbols->bytes > NAMES_BUDGET)
            renew_names(runtimes, i, names);
        walk.guest->tid = record->tid;
        if (modules[i]->begin && !modules[i]->begin(&walk))
            continue;
        party->walks[party->count++] = walk;
        party->guide.step = modules[i]->step ? step : party->guide.step;
        party->guide.beside = modules[i]->beside ? beside : party->guide.beside;
    }
}

void runtimes_walk(struct unwinder *unwinder, const struct process *process,
                   const struct record *record, struct unwind_input *input,
                   struct unwind_output *output)
{
    output->lock = NULL;
    if (!process->guests) {
        unwinder_walk(unwinder, input, output);
        return;
    }
    struct party party = {0};
    output->count = 0;
    gather(&party, process->guests, record, output);
    input->guide = &party.guide;
    unwinder_walk(unwinder, input, output);
    input->guide = NULL;
    for (size_t i = 0; i < party.count; i++) {
        struct runtime_walk *each = &party.walks[i];
        each->walk = NULL;
        if (each->guest->runtime->finish)
            each->guest->runtime->finish(each);
    }
}
