/*
 * A look at one thread from outside: whether it is blocked and, if so, in which call, on what, and
 * with which registers and stack. It neither stops nor wakes the thread, needs no engine, and keeps
 * no state. It takes the rights that a debugger would need.
 */
#pragma once

#include "agentd/arch/arch.h"
#include "agentd/host/system_call.h"

enum look_verdict {
    LOOK_GONE,
    LOOK_RUNNING, /* or waiting for a CPU */
    LOOK_BLOCKED,
    LOOK_HIDDEN, /* blocked, and the rest may not be read */
};

struct look {
    enum look_verdict verdict;
    uint64_t time_ns; /* when that was so */
    uint64_t turns;   /* see look_turns() */

    /* The rest is for LOOK_BLOCKED. */
    bool moved; /* it kept running meanwhile, so there is no stack; the rest still holds */
    /* The system call's name, or "[page fault]", "[stopped]" or "[kernel thread]". */
    char cause[CALL_NAME_SIZE];
    struct system_call call;
    struct wait_object object;
    struct registers registers; /* the kernel shows the pc and the stack pointer only */
    size_t stack_size;
};

/* Copies up to `room` bytes of the stack, from the stack pointer upwards. */
void look_at(uint32_t pid, uint32_t tid, struct look *look, void *stack, size_t room);
/* A number that changes whenever the thread runs; 0 if it is gone. */
uint64_t look_turns(uint32_t pid, uint32_t tid);
/* Why a look at that process is LOOK_HIDDEN, and the remedy. For free(). */
char *look_explain_hidden(uint32_t pid);
