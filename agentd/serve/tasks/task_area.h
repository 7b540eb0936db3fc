/*
 * The memory that instrumented programs share with the agent; collector/sonde.h has its layout. A
 * launched command is given one, and a running program offers its own. Either can write anything
 * there at any moment.
 */
#pragma once

#define SONDE_LAYOUT_ONLY
#include "agentd/collector/sonde.h"
#include "agentd/host/procfs.h"
#include "common/error.h"

struct task_area {
    struct sonde_area *shared;
    int fd, bell_fd;
    bool closing;
};

/* A descriptor for a new one, or -1 if the limits here do not allow it. */
int task_area_create(int directory);

/* True for the mapping by which a program says that it offers one. */
bool task_area_is_marker(const struct region *region);
/* Opens what a marker points to, for this agent alone. */
MUST_USE struct error *task_area_claim(uint32_t tid, const struct region *marker, int *fd);

/* Takes the descriptor. A program's ring makes the eventfd `bell_fd` readable. NULL on failure. */
struct task_area *task_area_listen(int fd, int bell_fd);
/* Programs stop writing a minute after the last call of this. */
void task_area_renew(struct task_area *area);
/* Makes the slot of a thread that has gone free for another. */
void task_area_clear_slot(struct task_area *area, size_t index);
/* The programs stop writing. */
void task_area_close(struct task_area *area);
