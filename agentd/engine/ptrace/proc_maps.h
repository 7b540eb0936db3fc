/*
 * One process's memory, for an engine that the kernel does not tell of new mappings. It reads
 * /proc/PID/maps when there is a sign of change, and queues what is new.
 */
#pragma once

#include "agentd/engine/queue.h"
#include "common/map.h"

struct proc_maps {
    int memory;         /* /proc/PID/mem, or -1. It reads as empty after an exec */
    struct map code;    /* a hash of each executable mapping that has been queued */
    VEC(uint64_t) ends; /* of the writable mappings, where a stack must end */
    uint64_t code_kib;  /* the signs, as of the last reading */
    uint64_t faults;
    uint64_t affordable_at; /* when a weak sign is worth another reading */
};

/* False, with errno set, if the agent may not trace the process. */
bool proc_maps_open(struct proc_maps *maps, uint32_t tid);

/* `faults` is how many page faults the process is known to have had. */
void proc_maps_refresh(struct proc_maps *maps, struct queue *queue, uint32_t pid, uint32_t tid,
                       uint64_t faults);

/* Copies up to `size` bytes of the stack at `sp`, and returns how many. */
size_t proc_maps_read_stack(const struct proc_maps *maps, uint64_t sp, void *to, size_t size);

/* Leaves it closed and empty, ready for use. */
void proc_maps_deinit(struct proc_maps *maps);
