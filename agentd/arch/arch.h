/* What differs between processors. Each is one table, compiled and tested on every host. */
#pragma once

#include "common/base.h"

#define REGISTER_LIMIT 32

/* A thread's user registers, by DWARF number. */
struct registers {
    uint64_t pc;
    uint64_t value[REGISTER_LIMIT];
    uint32_t known; /* a bit for each value */
    bool compat;    /* a 32-bit process on a 64-bit kernel */
};

struct arch {
    const char *name; /* as `uname -m` */
    unsigned sp;      /* the stack pointer's DWARF number */
    /* For `sample_regs_user`. A sample holds a value for each bit, lowest first. */
    uint64_t perf_mask;
    void (*registers_from_perf)(const uint64_t *values, bool compat, struct registers *registers);
};

/* The processor that this program was built for. */
const struct arch *arch_native(void);
