/* Fills a profile's tables, so that each thing is in them once and none outgrows its limit. */
#pragma once

#include "client/store/profile.h"
#include "common/map.h"

#include <glib.h>

enum limit {
    LIMIT_SAMPLES,
    LIMIT_NODES,
    LIMIT_LOCATIONS,
    LIMIT_SYMBOLS,
    LIMIT_THREADS,
    LIMIT_MODULES,
    LIMIT_METRICS,
    LIMIT_RECORDS, /* accounting rows, losses and files */
    LIMIT_TASKS,
    LIMIT_TEXT,
    LIMIT_DECODED,
    LIMIT_COUNT,
};

struct tables {
    struct profile *profile;
    const struct sieve *sieve; /* NULL unless it is condensed */
    GTree *threads, *modules;  /* not hash tables: crafted names could make those slow */
    struct map lives, nodes;
    VEC(struct map) locations; /* for each module */
    uint64_t used[LIMIT_COUNT];
    struct error *refusal; /* set when a limit is passed; the loader must then stop */
};

void tables_init(struct tables *tables, struct profile *profile);
/* Also sorts each module's symbols. */
void tables_deinit(struct tables *tables);

/* False, with `refusal` set, if `count` is past the limit. */
bool tables_allow(struct tables *tables, enum limit limit, uint64_t count);
/* Likewise for a running total. */
bool tables_spend(struct tables *tables, enum limit limit, uint64_t more);

/* These find or add. A string ends at its first NUL, and is cut if it is absurdly long. */
const char *tables_string(struct tables *tables, ProtobufCBinaryData text);
/* Fills in the thread's `life`. */
uint32_t tables_thread(struct tables *tables, struct thread thread, uint32_t serial);
/* `file` is the module's file number in its stream. */
uint32_t tables_module(struct tables *tables, struct module module, uint32_t file);
uint32_t tables_location(struct tables *tables, uint32_t module, uint64_t offset);
uint32_t tables_node(struct tables *tables, uint32_t parent, uint32_t location);
uint32_t tables_event(struct tables *tables, const char *name);
