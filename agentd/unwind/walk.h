/* A walk in progress, which is at one frame. */
#pragma once

#include "agentd/unwind/tables.h"

struct walk {
    struct state state;
    struct site site; /* of the pc */
    bool after_call;  /* the pc is a return address */
    bool loose_sp;    /* see RULE_LOOSE_SP */
    struct tables *tables;
    const struct address_space *space;
    uint64_t code_mask; /* takes the signature off a return address */
};

static inline bool walk_locate(const struct walk *walk, uint64_t address, bool after_call,
                               struct site *site)
{
    /* A call that never returns can be the last instruction in a mapping. */
    if (!tables_enter(walk->tables, walk->space, walk->state.arch, address - after_call, site))
        return false;
    site->place += after_call;
    return true;
}

static inline bool site_is_generated(const struct site *site)
{
    Pb__ModuleKind kind = site->mapping->binary->kind;
    return kind == PB__MODULE_KIND__MODULE_KIND_ANONYMOUS ||
           kind == PB__MODULE_KIND__MODULE_KIND_RUNTIME;
}
