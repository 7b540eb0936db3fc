/* The registers of a thread that is held, and the system call that it is returning from. */
#pragma once

#include "agentd/arch/arch.h"

#include <sys/user.h>

struct held_thread {
    uint32_t tid;
    int memory; /* its /proc/PID/mem */
    int signal; /* the one that it stopped for, or 0 */
    struct user_regs_struct raw;
    struct registers registers;
};

#define CALL_FOREIGN (-1) /* a number from a 32-bit process's table */

struct held_call {
    long number;
    int64_t result;
    uint64_t arguments[3];
};

/* Fills in the registers. */
bool held_read(struct held_thread *thread);
/* False if it was not stopped on its way out of a call. */
bool held_call(const struct held_thread *thread, struct held_call *call);
/* Whether it has yet to run the first instruction of a new program. */
bool held_is_fresh(const struct held_thread *thread);

/* Has it make the call again. A signal handler that runs first still makes the call fail. */
void held_resume_call(const struct held_thread *thread, const struct held_call *call);
/* Has it make that call, by the instruction at `pc`. */
void held_make_call(const struct held_thread *thread, const struct held_call *call, uint64_t pc);

/* The instruction that makes a system call. */
#if defined(__x86_64__)
#define CALL_INSTRUCTION "\x0f\x05"
#else
#define CALL_INSTRUCTION "\x01\x00\x00\xd4"
#endif
#define CALL_SIZE (sizeof(CALL_INSTRUCTION) - 1)
