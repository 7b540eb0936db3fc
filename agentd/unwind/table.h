/*
 * What is known about one binary: a rule for each place that was asked about, found once from the
 * best source that covers it. Places are offsets in the file. For a caller (`after_call`), the
 * place is its return address.
 */
#pragma once

#include "agentd/space/binary.h"
#include "agentd/unwind/cfi_source.h"
#include "agentd/unwind/rule.h"
#include "agentd/unwind/state.h"
#include "agentd/unwind/trace.h"
#include "common/go_table.h"
#include "common/vec.h"

#include <sys/queue.h>

/* Estimates, in bytes. */
struct footprint {
    size_t heap;
    size_t pages; /* of mapped files */
};

struct unwind_table {
    struct map places; /* to an index into `rules` */
    VEC(struct rule) rules;
    uint64_t last_walk;

    struct binary *binary;
    Elf *elf; /* NULL if the file is not ELF for this processor */
    struct code code;
    struct cfi_source eh_frame, debug_frame;
    bool sought_others, is_go; /* the other sources are opened when .eh_frame first fails */
    struct go_table go;
    struct map distinct_rules; /* from a hash to an index into `rules`, plus 1 */
    struct map answers;
    uint64_t text_size;
    /* What was read since the pages were released, besides code. */
    struct map chunks_searched;
    size_t symbols_size;
    struct footprint footprint, *total; /* the table keeps its share of the total up to date */
    LIST_ENTRY(unwind_table) link;
};

struct unwind_table *table_create(struct binary *binary, const struct arch *arch,
                                  struct footprint *total);
void table_destroy(struct unwind_table *table);
/* Gives back the file's resident pages, and keeps the rules. */
void table_release_pages(struct unwind_table *table);

static inline uint64_t table_key(uint64_t place, bool after_call)
{
    return (place << 2 >> 1) | after_call;
}

/* Rules that these return last until the table's next new one. */
const struct rule *table_find_rule(struct unwind_table *table, uint64_t place, bool after_call);
const struct rule *table_set_rule(struct unwind_table *table, uint64_t place, bool after_call,
                                  const struct rule *rule);

static inline const struct rule *table_rule(struct unwind_table *table, uint64_t place,
                                            bool after_call)
{
    const struct map_slot *slot = map_find(&table->places, table_key(place, after_call));
    return slot ? &table->rules.items[slot->number] : table_find_rule(table, place, after_call);
}

/* The step for RULE_EXPRESSIONS. */
Pb__StackEnd table_step(struct unwind_table *table, uint64_t place, bool after_call,
                        struct state *state);
/* trace_call_target(), trace_jumps_on() and trace_frame_size(), remembered. */
uint64_t table_call_target(struct unwind_table *table, uint64_t place);
bool table_jumps_on(struct unwind_table *table, uint64_t entry);
uint64_t table_frame_size(struct unwind_table *table, uint64_t place);
