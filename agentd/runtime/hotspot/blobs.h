/* The pieces of the code cache: compiled methods, the interpreter, and stubs. */
#pragma once

#include "agentd/runtime/hotspot/methods.h"

enum blob_kind {
    BLOB_METHOD,
    BLOB_INTERPRETER,
    BLOB_ADAPTER, /* between calling conventions; it leaves the caller's stack pointer in r13 */
    /* These two reshape the stack, so their callers are found only while they call the JVM. */
    BLOB_THROWER,
    BLOB_DEOPTIMIZER, /* the interpreter frames that it builds are blank until it has done */
    BLOB_STUB,
};

struct blob {
    uint64_t checked_ns;
    uint64_t start, code, end; /* of its header, and of its instructions */
    struct blob_identity {
        uint64_t name;
        uint32_t size, compile_id;
    } identity;
    uint64_t first_seen_ns;
    bool doubtful; /* a sample from before then may well be of what it replaced */
    bool gone;
    enum blob_kind kind;
    uint32_t frame_size; /* in bytes, with the return address; 0 if it has no fixed one */

    /* The rest is for BLOB_METHOD. */
    uint32_t saved_pc; /* where a deoptimised frame has its true pc */
    uint32_t pc_count, serial;
    uint64_t method, stubs, deopt, deopt_handle, pcs, scopes, metadata;
    struct pc_record *records; /* NULL until one is needed */
};

/* The compiler's record of which bytecodes a place in a compiled method stands for. */
struct pc_record {
    int32_t offset;
    uint32_t scope; /* 0 if it has none */
};

/* Unless it has been checked since that time, this looks at it again. */
bool blob_is_current(struct jvm *jvm, struct blob *blob, uint64_t since_ns);
/* The current blob that holds the address, or NULL. */
struct blob *blob_at(struct jvm *jvm, uint64_t address, uint64_t since_ns);

/* The first for that address or a higher one, or else zeroes. NULL if they cannot be read. */
const struct pc_record *blob_find_record(struct jvm *jvm, struct blob *blob, uint64_t address);
/* NULL if they cannot be read. */
const struct chain *blob_scope_frames(struct jvm *jvm, const struct blob *blob, uint32_t scope);
/* Names the stub that holds the address, and gives its start. */
struct frame blob_stub_frame(const struct jvm *jvm, const struct blob *blob, uint64_t address,
                             uint64_t *start);
