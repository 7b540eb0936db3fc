/*
 * One JVM, and what has been learnt of its code. Code and classes are freed and their addresses
 * used again, so each thing that is kept has the time at which it was last found unchanged, and is
 * looked at again for a sample that is too much later.
 */
#pragma once

#include "agentd/runtime/hotspot/layout.h"
#include "common/clock.h"

/* The registers that HotSpot gives fixed jobs, by DWARF number. */
enum {
    RAX = 0,
    RDX = 1,
    RBX = 3, /* the method that is being entered */
    RBP = 6,
    RSP = 7,
    R13 = 13, /* then the caller's stack pointer, and later the interpreter's place in bytecode */
    R15 = 15, /* the JavaThread */
};

#define WORD ((uint64_t)8)
#define NAME_SIZE 512
/* All that is known of its code is dropped when it takes this much, apart from the maps. */
#define JVM_BUDGET (8 * MIB)
/* Something that is replaced so soon after its use shows that the JVM is recycling fast. */
#define RECENT_NS (400 * NS_PER_MS)

struct jvm {
    struct guest *guest;
    struct layout layout;
    uint64_t sample_ns; /* of the walk in progress */
    /* What was checked since these times holds for this walk. */
    uint64_t callers_trusted_ns, classes_trusted_ns;
    uint64_t wary_until_ns;
    uint64_t unloaded_classes, unloading_seen_ns;
    uint64_t agentless_ns; /* when it was last seen to have no agent that can redefine classes */

    /* What these point to is in `pages`, and all is dropped together. */
    struct map classes, methods, frames, blobs, scopes, places;
    struct entry_code *entries;
    struct binary *names; /* what `frames` has offsets in */
    VEC(uint8_t *) pages;
    size_t page_left, kept;
    uint32_t last_blob;
    uint64_t nmethod_name; /* the address of the name that compiled methods share */
};

/* A frame, and those that it is inlined into. */
struct chain {
    struct frame frame;
    const struct chain *outer;
};

/* Call it before each walk. */
void jvm_set_time(struct jvm *jvm, uint64_t sample_ns);
/* Zeroed memory that lasts until jvm_forget(). */
void *jvm_allocate(struct jvm *jvm, size_t size);
const struct chain *jvm_chain(struct jvm *jvm, struct frame frame, const struct chain *outer);
void jvm_forget(struct jvm *jvm);
/* Notes that what was last found unchanged at that time has been replaced. */
void jvm_note_change(struct jvm *jvm, uint64_t checked_ns);

/* What it had shortly before that still holds for its last samples. */
bool jvm_has_gone(const struct jvm *jvm);

/* A field of the structure at `base`; 0 if it cannot be read. */
uint64_t jvm_u64(const struct jvm *jvm, uint64_t base, enum field field);
uint32_t jvm_u32(const struct jvm *jvm, uint64_t base, enum field field);
uint16_t jvm_u16(const struct jvm *jvm, uint64_t base, enum field field);
/* A Symbol's text, cut to fit; its length, or 0. */
size_t jvm_symbol(const struct jvm *jvm, uint64_t symbol, char text[NAME_SIZE]);
/* The same for an entry in a constant pool. */
size_t jvm_pool_symbol(const struct jvm *jvm, uint64_t pool, uint32_t index, char text[NAME_SIZE]);
/* Takes a number in HotSpot's UNSIGNED5 encoding. */
uint32_t jvm_number(const struct jvm *jvm, struct cursor *bytes);
