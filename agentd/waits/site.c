#include "agentd/waits/site.h"

#include "agentd/runtime/runtimes.h"
#include "common/clock.h"
#include "common/elf_file.h"

/* Past this many frames in all, a new stack keeps only its innermost ones. */
#define MOST_FRAMES (256 * KIB)
#define FEW_FRAMES 16
/* Reading tables of sockets may take this share of the time, after a first few milliseconds. */
#define SOCKETS_ONE_IN 300
#define SOCKETS_BURST_NS (10 * NS_PER_S)

static void describe_object(struct site_finder *finder, uint32_t tid, struct wait_object *object)
{
    if (!object->socket)
        return;
    uint64_t now = now_ns(), before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    sockets_describe(&finder->sockets, tid, object, finder->sockets_paid_ns < now);
    finder->sockets_paid_ns = MAX(finder->sockets_paid_ns, now - MIN(now, SOCKETS_BURST_NS)) +
                              (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) * SOCKETS_ONE_IN;
}

/* A binary's data follows its code, so only the nearest code below can be the variable's. */
static void place_in_binary(const struct address_space *space, struct wait_cause *cause)
{
    size_t above = address_space_search(space, cause->address);
    const struct mapping *code = above ? &space->mappings.items[above - 1] : NULL;
    if (!code || code->binary->fd < 0 || cause->address - code->end > UINT32_MAX)
        return;
    AUTO(elf_close) Elf *elf = elf_open(code->binary->fd);
    uint64_t start;
    if (!elf || !elf_offset_to_address(elf, code->offset, &start))
        return;
    uint64_t address = cause->address - code->start + start;
    GElf_Phdr segment;
    for (size_t index = 0; !cause->binary && elf_next_segment(elf, PT_LOAD, &index, &segment);) {
        if (address - segment.p_vaddr < segment.p_memsz) {
            cause->binary = binary_hold(code->binary);
            cause->address = address;
        }
    }
}

static void unwind(struct site_finder *finder, const struct thread *thread,
                   const struct record *record)
{
    const struct look *look = record_tail(record);
    struct unwind_output *stack = finder->scratch;
    stack->count = 0;
    stack->lock = NULL;
    stack->end = PB__STACK_END__STACK_END_NO_REGISTERS;
    if (look->verdict != LOOK_BLOCKED || !look->registers.pc)
        return;
    struct unwind_input input = {.space = &thread->process->space,
                                 .registers = &look->registers,
                                 .stack = (const uint8_t *)(look + 1),
                                 .stack_size = look->stack_size,
                                 .window_full = record->look.window_full,
                                 .in_kernel = true};
    runtimes_walk(finder->unwinder, thread->process, record, &input, stack);
    if (finder->frames > MOST_FRAMES && stack->count > FEW_FRAMES) {
        stack->count = FEW_FRAMES;
        stack->end = PB__STACK_END__STACK_END_DEPTH;
    }
}

static bool is_same(const struct wait_site *site, const struct wait_cause *cause,
                    const struct unwind_output *stack)
{
    return site->depth == stack->count && site->end == stack->end &&
           site->futex == cause->address && site->cause.kind == cause->kind &&
           site->cause.holder == cause->holder && strcmp(site->cause.call, cause->call) == 0 &&
           strcmp(site->cause.object, cause->object) == 0 &&
           memcmp(site->frames, stack->frames, site->depth * sizeof(*site->frames)) == 0;
}

struct wait_site *site_find(struct site_finder *finder, site_list *sites,
                            const struct thread *thread, const struct record *record)
{
    const struct look *look = record_tail(record);
    const struct unwind_output *stack = finder->scratch;
    struct wait_object object = look->object;
    describe_object(finder, thread->tid, &object);
    unwind(finder, thread, record);
    if (stack->lock) {
        object = (struct wait_object){0};
        strncpy(object.text, stack->lock, sizeof(object.text) - 1);
    }
    struct wait_cause cause = {.kind = look->verdict == LOOK_HIDDEN
                                           ? PB__WAIT_KIND__WAIT_KIND_HIDDEN
                                           : PB__WAIT_KIND__WAIT_KIND_SEEN,
                               .holder = object.holder,
                               .address = object.futex};
    memcpy(cause.call, look->cause, strlen(look->cause));
    memcpy(cause.object, object.text, strlen(object.text));
    VEC_FOREACH(site, sites) {
        if (is_same(*site, &cause, stack))
            return *site;
    }

    struct wait_site *site = xcalloc(1, sizeof(*site) + stack->count * sizeof(*site->frames));
    *site = (struct wait_site){
        .cause = cause, .futex = object.futex, .end = stack->end, .depth = stack->count};
    for (size_t i = 0; i < site->depth; i++)
        site->frames[i] =
            (struct frame){binary_hold(stack->frames[i].binary), stack->frames[i].offset};
    if (site->futex)
        place_in_binary(&thread->process->space, &site->cause);
    finder->frames += site->depth;
    VEC_PUSH(sites, site);
    return site;
}

void site_destroy(struct site_finder *finder, struct wait_site *site)
{
    for (size_t i = 0; i < site->depth; i++)
        binary_release(finder->binaries, site->frames[i].binary);
    binary_release(finder->binaries, site->cause.binary);
    finder->frames -= site->depth;
    VEC_DEINIT(&site->sightings);
    free(site);
}
