/* The kernel's symbols, from /proc/kallsyms. Reading all of it takes tens of milliseconds. */
#pragma once

#include "common/base.h"

struct kallsym {
    uint64_t address; /* 0 where this user may not see addresses */
    bool code;
    const char *name;
    const char *owner; /* "[xfs]", "[bpf]", or "" for the kernel proper */
};

/* Returns false to stop. */
typedef bool kallsym_fn(void *context, const struct kallsym *symbol);
void kallsyms_each(kallsym_fn *each, void *context);

/* 0 if it is hidden. It reads a few lines only. */
uint64_t kallsyms_text_start(void);

struct kernel_text {
    uint64_t start, size; /* 0 if hidden */
    int fd;               /* the file of names that proto/profile.proto describes, or -1 */
};

/* The file is kept in `directory` until the next boot, so that later runs read a few lines only. */
struct kernel_text kallsyms_open_text(int directory);
