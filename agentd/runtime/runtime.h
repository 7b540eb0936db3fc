/*
 * What a language runtime's module implements, and what it may call. A module is one `struct
 * runtime`, listed in runtimes.c. All of it runs on the main thread, some time after the sample:
 * the process has moved on, may have gone, and its memory and files are hostile. A module that is
 * not sure adds no frame, and ends the stack or leaves it native.
 */
#pragma once

#include "agentd/engine/queue.h"
#include "agentd/space/address_space.h"
#include "agentd/space/symbols.h"
#include "agentd/unwind/guide.h"

/* One process as one module sees it. It ends at the process's exit or exec. */
struct guest {
    const struct runtime *runtime;
    struct runtimes *runtimes;
    const struct address_space *space; /* which has the pid */
    uint32_t tid;                      /* the thread that was last heard of */
    struct queue *queue;               /* to ask the engine for a capture */
    const struct sweeper *sweeper;     /* a launched command's, or NULL */
    void *state;                       /* the module's */
};

/* One stack on its way to frames: a sample's, or a blocked thread's. */
struct runtime_walk {
    struct guest *guest;
    /* A RECORD_SAMPLE or a RECORD_LOOK, with the tid and the time. See record_capture(). */
    const struct record *record;
    /* The registers and the copy of the stack, at the current frame. NULL in begin and finish. */
    struct walk *walk;
    struct unwind_output *output; /* the frames so far, innermost first */
};

/* All but `module`, `recognise` and `destroy` may be left out. */
struct runtime {
    const char *module; /* what reports give as its frames' module, such as "[python]" */
    /* While it has a guest, records are taken every 25 ms and not every 450. */
    bool reads_memory;
    /* `step` also gets the code in ELF files that no unwind table covers. */
    bool steps_bare_code;

    /*
     * Sees each executable mapping of each process, at an attach, an exec or a dlopen, until it
     * returns true, and may then set `guest->state`. A forked child of a guest starts afresh, with
     * its mappings in address order. Keep it to a look at `mapping->binary`, and put off real work
     * until the first walk: the library is not yet relocated, and the process may never be sampled.
     */
    bool (*recognise)(struct guest *guest, const struct mapping *mapping);
    /* Sees that mapping and all later ones, perhaps twice. A forked child's come with no region. */
    void (*mapped)(struct guest *guest, const struct mapping *mapping, const struct region *region);
    void (*destroy)(struct guest *guest);
    /* The frames from runtime_frame() that it has kept are void. Never called during a walk. */
    void (*forget_frames)(struct guest *guest);

    /* About twice a second, and when the recording ends. */
    void (*settle)(struct guest *guest, bool last);

    /* Before each walk. False leaves the module out of this one. */
    bool (*begin)(struct runtime_walk *walk);
    /*
     * The pc is in anonymous or memfd memory. It adds the frames that are there, innermost first,
     * and returns STEPPED after runtime_return(), or the END() of the stack. GUIDE_PASS leaves the
     * step to the next module, and then to the unwinder's checked frame pointers.
     */
    Pb__StackEnd (*step)(struct runtime_walk *walk);
    /*
     * A native frame has been stepped over, and is about to be added: what this adds are its
     * callees. False leaves the native frame out.
     */
    bool (*beside)(struct runtime_walk *walk, const struct native_frame *native);
    /* After each walk. It may add outer frames, or rewrite `output`. */
    void (*finish)(struct runtime_walk *walk);
};

/*
 * A frame with that name; `file` may be "" and `line` 0. Equal arguments give equal frames, in any
 * process. Long text is cut. It hashes the text, so keep the frames of what is sampled often.
 */
struct frame runtime_frame(struct guest *guest, const char *function, const char *file,
                           uint32_t line, bool inlined);

/* The same, where names are unique only within a file: reports give that as the module. */
struct frame runtime_frame_in_file(struct guest *guest, const char *function, const char *file,
                                   uint32_t line);

/* The first of `symbol.size` new frames, one for each byte of some code. It takes `symbol.code`. */
struct frame runtime_range(struct guest *guest, struct symbol symbol);
/* The frame at that offset, which has been used, turns out to be another. Not during a walk. */
void runtime_rename(struct guest *guest, uint64_t offset, struct frame real);

/* False if the stack has as many frames as it may: return END(DEPTH). */
static inline bool runtime_add(struct runtime_walk *walk, struct frame frame)
{
    return unwind_output_add(walk->output, frame);
}

/* Moves to the caller, of which only these are known; `fp` may be 0 for unknown. */
static inline Pb__StackEnd runtime_return(struct runtime_walk *walk, uint64_t pc, uint64_t sp,
                                          uint64_t fp)
{
    struct registers *registers = &walk->walk->state.registers;
    const struct arch *arch = walk->walk->state.arch;
    registers->pc = pc & walk->walk->code_mask;
    registers->value[arch->sp] = sp;
    registers->value[arch->fp] = fp;
    registers->known = REGISTER_BIT(arch->sp) | (fp ? REGISTER_BIT(arch->fp) : 0);
    walk->walk->after_call = true;
    walk->walk->loose_sp = false;
    return STEPPED;
}

/*
 * Reads the process's memory as it was at some moment after the record, through a cache. On failure
 * `bytes` is zeroed. It raises the notice if the memory may not be read, and fails once a walk has
 * made RUNTIME_READS_A_WALK reads, so that a loop which ends at a failed read always ends.
 */
MUST_USE bool runtime_read(struct guest *guest, uint64_t address, void *bytes, size_t size);
#define RUNTIME_READS_A_WALK 200000

/* The same with no notice, for what the module can do without. */
MUST_USE bool runtime_peek(struct guest *guest, uint64_t address, void *bytes, size_t size);
/* These give 0 on failure. */
uint64_t runtime_read_u64(struct guest *guest, uint64_t address);
uint32_t runtime_read_u32(struct guest *guest, uint64_t address);
/* A string that ends with a NUL, cut to fit. "" and false on failure. */
bool runtime_read_string(struct guest *guest, uint64_t address, char *text, size_t size);

/* True once a second for a thread, and sooner if it has no title or has been renamed. */
bool runtime_title_is_due(const struct runtime_walk *walk);
/* Gives the walk's thread the runtime's own name for it, which may be longer than the kernel's. */
void runtime_set_title(const struct runtime_walk *walk, const char *title);

struct runtime_symbol {
    const char *name;
    uint64_t address, size; /* in the process; 0 if the binary does not define it */
};

/* Fills in those that the mapping's binary defines, in one pass over .dynsym and .symtab. */
void runtime_find_symbols(const struct mapping *mapping, struct runtime_symbol *symbols,
                          size_t count);

/* Says it once a recording for each `format`, with "NAME (PID): " before it. */
void runtime_notice(struct guest *guest, const char *format, ...) PRINTF_LIKE(2);
