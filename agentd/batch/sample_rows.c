#include "agentd/batch/sample_rows.h"

#include "agentd/engine/events/event_plan.h"
#include "agentd/engine/perf/stale_sp.h"
#include "agentd/runtime/runtimes.h"
#include "agentd/space/stack_holes.h"
#include "common/clock.h"

static void unwind_user(struct sample_rows *rows, struct thread *thread,
                        const struct record *record)
{
    const struct record_sample *sample = &record->sample;
    struct registers *registers = sample_registers(record);
    const struct address_space *space = &thread->process->space;
    /* Inside exec the registers are still those of a program that is gone. */
    thread->in_exec = thread->in_exec && sample->in_kernel &&
                      !(sample->has_registers && address_space_find(space, registers->pc));
    if (thread->in_exec || !sample->has_registers) {
        rows->user.count = rows->user.stack_used = 0;
        rows->user.end = sample->kernel_depth ? PB__STACK_END__STACK_END_WHOLE
                                              : PB__STACK_END__STACK_END_NO_REGISTERS;
        return;
    }
    const struct mapping *leaf =
        rows->stale_sp && sample->in_kernel ? address_space_find(space, registers->pc) : NULL;
    if (leaf)
        stale_sp_distrust(registers, record->tid, leaf->binary->fd,
                          registers->pc - leaf->start + leaf->offset);
    struct unwind_input input = {.space = space,
                                 .registers = registers,
                                 .stack = sample_stack(record),
                                 .stack_size = sample->stack_size,
                                 .window_full = sample->window_full,
                                 .in_kernel = sample->in_kernel};
    runtimes_walk(rows->unwinder, thread->process, record, &input, &rows->user);
    if (rows->user.end == PB__STACK_END__STACK_END_UNREADABLE)
        stack_holes_fill(thread->tid, rows->user.copy_end, rows->user.missed);
}

static size_t name_kernel(struct sample_rows *rows, const struct thread *thread,
                          const struct record *record)
{
    const uint64_t *chain = sample_kernel_chain(record);
    struct frame *frames = rows->kernel_frames;
    size_t count = 0;
    size_t depth = rows->kernel ? MIN(record->sample.kernel_depth, KERNEL_FRAME_LIMIT) : 0;
    for (size_t i = 0; i < depth; i++) {
        struct symbol symbol;
        struct frame frame = kernel_frame(rows->kernel, chain[i] - (i > 0), &symbol);
        if (symbol.name)
            encoder_add_symbol(rows->encoder, thread, &symbol);
        bool hidden = !symbol.name && frame.binary->fd < 0;
        if (!hidden || !count || frames[count - 1].binary != frame.binary)
            frames[count++] = frame;
    }
    return count;
}

static void add_load_rows(struct sample_rows *rows, const struct record_sample *sample,
                          struct row row)
{
    row.metric = sample->metric + sample->load_source;
    encoder_add_row(rows->encoder, &row);
    row.metric = sample->metric + LOAD_CYCLES;
    row.weight *= sample->load_cycles;
    encoder_add_row(rows->encoder, &row);
}

void sample_rows_add(struct sample_rows *rows, struct thread *thread, const struct record *record,
                     uint64_t time_us, uint64_t cpu_ns)
{
    const struct record_sample *sample = &record->sample;
    if (cpu_ns && !rows->polls)
        rows->interval_us = (uint32_t)(cpu_ns / NS_PER_US);
    unwind_user(rows, thread, record);
    struct row row = {.thread = thread,
                      .metric = sample->metric,
                      .cpu = sample->cpu,
                      .time_us = time_us,
                      .weight = sample->weight,
                      .interval_us = rows->interval_us,
                      .user = rows->user.frames,
                      .user_count = rows->user.count,
                      .kernel = rows->kernel_frames,
                      .kernel_count = name_kernel(rows, thread, record),
                      .end = rows->user.end};
    encoder_add_row(rows->encoder, &row);
    if (sample->load_source)
        add_load_rows(rows, sample, row);
}
