/* Turns a sample into a row: its user stack unwound, and its kernel chain made into frames. */
#pragma once

#include "agentd/batch/encoder.h"
#include "agentd/unwind/unwind.h"

#define KERNEL_FRAME_LIMIT 256

/* The caller sets all down to `polls`, and the rest starts as zeroes. */
struct sample_rows {
    struct unwinder *unwinder;
    struct encoder *encoder;
    struct kernel *kernel; /* NULL leaves kernel frames out */
    bool stale_sp;         /* in a system call, this kernel reports a wrong stack pointer */
    bool polls;            /* samples come at no regular interval */

    uint32_t interval_us;      /* of the last sample of CPU time */
    struct unwind_output user; /* the last sample's */
    struct frame kernel_frames[KERNEL_FRAME_LIMIT];
};

/* `cpu_ns` is the CPU time that the sample stands for; 0 for an event's. */
void sample_rows_add(struct sample_rows *rows, struct thread *thread, const struct record *record,
                     uint64_t time_us, uint64_t cpu_ns);
