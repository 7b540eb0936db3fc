/* What runtimes.c and services.c share. Modules have no use for it. */
#pragma once

#include "agentd/runtime/memory.h"
#include "agentd/runtime/runtime.h"
#include "agentd/runtime/runtimes.h"

#define MOST_RUNTIMES 4

/* The guests of one process, by their modules' places in the list. */
struct guests {
    struct runtimes *runtimes;
    struct guest *each[MOST_RUNTIMES];
    /* The file, if any, that each was recognised by: if that is gone, there was an exec that went
     * unreported. */
    struct {
        uint64_t address;
        uint32_t binary;
    } anchors[MOST_RUNTIMES];
};

struct runtimes {
    struct runtimes_setup setup;
    struct guest *candidate; /* what `recognise` is given; a module may keep its address */
    struct memory memory;
    size_t reads_left;
    size_t guests, readers; /* the latter are those whose modules read memory */
    struct map said;        /* the formats of the notices so far */
    /* By a module's address, the binary whose offsets stand for its frames. */
    struct map binaries;
};
