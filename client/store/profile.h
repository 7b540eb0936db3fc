/*
 * The streams of one result or several, decoded, checked and merged into tables. Ids are indexes
 * into these tables, and each is in range. What segments restated is here once. Strings are as the
 * target gave them: they are made safe where they are shown.
 */
#pragma once

#include "client/store/result.h"
#include "common/cursor.h"
#include "common/map.h"
#include "common/vec.h"
#include "proto/profile.pb-c.h"

/* A name that the target sent. */
struct module_symbol {
    uint64_t start, size;
    const char *name, *file;
    uint32_t line;
    bool inlined;
    const Pb__Code *code; /* or NULL. Its rows have been checked, and it has all the bytes. */
};

/* Two files at one path are two modules. */
struct module {
    Pb__ModuleKind kind;
    const char *path;
    const char *name; /* the path's last part */
    uint32_t stream;  /* the first that used it */
    bool identified;  /* `digest` and `size` are set, though the file may not be archived */
    struct digest digest;
    uint64_t size;
    uint64_t modified_unix_s;          /* of the file on the target, or 0 */
    const char *problem;               /* why the target could not supply the file, or NULL */
    VEC(struct module_symbol) symbols; /* sorted */
    struct map renamings;              /* an offset to the one that it stands for */
    struct map codes;                  /* by their symbols' starts; it owns them */
};

/* A distinct address; see Module in proto/profile.proto for what its offset means. */
struct location {
    uint32_t module;
    uint64_t offset;
};

/* In an offset: the rest is the address of a variable, and no stack has this location. */
#define LOCATION_OF_DATA (UINT64_C(1) << 63)

/* A frame and its callers. The first few stand for no address. */
struct node {
    uint32_t parent; /* always a lower id */
    uint32_t location;
    uint16_t depth;
    uint8_t end; /* the Pb__StackEnd at the far end of its callers */
};

enum {
    /* Ids below these are the roots, one for each Pb__StackEnd. These are the stacks of
     * pseudo-samples, which hold the time that no sample stands for. */
    NODE_KERNEL = PB__STACK_END__STACK_END_FIRST_NODE,
    NODE_UNSAMPLED,
    NODE_RUNNABLE,
    NODE_HIDDEN,
    NODE_FIRST_FRAME,
};

static inline bool node_is_pseudo(uint32_t node)
{
    return node >= NODE_KERNEL && node < NODE_FIRST_FRAME;
}

/* A thread under one pair of names. Equal names are the same pointer. */
struct thread {
    uint32_t stream, pid, tid;
    uint32_t life; /* shared by all the names that the thread has had */
    const char *name, *process;
};

#define TIME_BITS 48
#define MAX_TIME_US ((UINT64_C(1) << TIME_BITS) - 1)
#define CPU_UNKNOWN UINT16_MAX

/* Samples lead to nodes at random, so a loop asks for the memory that it needs this far ahead. */
#define SAMPLES_AHEAD 24

struct sample {
    __extension__ uint64_t time_us : TIME_BITS, cpu : 16; /* from the start of its own stream */
    uint32_t thread, node;
    double weight; /* seconds, or a count of events */
};

/* What the kernel counted of an event, over the whole recording. */
struct event_total {
    double count;   /* NAN if it is unknown */
    double running; /* the share of the time that it had a counter; weights are scaled for it */
    const char *unit;
    bool user_only;
};

struct metric {
    const char *name;
    struct event_total total;
    bool is_part; /* it describes another event's samples, as the latency of loads does */
    VEC(struct sample) samples; /* by stream, and otherwise in no particular order */
};

/* Every profile has the first two, which are in seconds. The rest count events. */
enum {
    METRIC_CPU,
    METRIC_WAIT,
    METRIC_FIRST_EVENT
};

#define NO_VARIABLE UINT32_MAX
#define CAUSE_UNKNOWN 0 /* every profile has this one */

/* See Cause in proto/profile.proto. */
struct cause {
    Pb__WaitKind kind;
    const char *call, *object;
    uint64_t address;
    uint32_t variable; /* the location of that address */
    uint32_t holder;
};

/* More about a sample of METRIC_WAIT, whose weight is spread evenly over `span_us` from its time.
 */
struct wait {
    uint64_t span_us;
    uint32_t cause, count;
    uint32_t first_sighting, sightings; /* if it has any, they say better when it was */
};

struct sighting {
    uint64_t time_us, length_us;
    double weight; /* against the others of its wait */
};

struct loss {
    Pb__LossCause cause;
    uint64_t samples, begin_us, end_us;
};

/* One value from a reading of the machine: a Pb__Counter, or the CPU time of another process. */
struct reading_point {
    uint64_t begin_us, end_us, value;
    const char *process; /* NULL for a counter */
    uint32_t counter, pid;
};

struct mark {
    uint64_t time_us;
    const char *text, *host;
};

struct pause {
    uint64_t begin_us, end_us;
    uint64_t paused_us;  /* less than all of that time if it stands for many short ones */
    uint64_t earlier_us; /* the sum of the stream's earlier pauses */
};

struct task {
    const char *name;
    Pb__TaskKind kind;
};

struct task_instance {
    uint64_t begin_ns, end_ns;
    uint64_t length_ns; /* less the pauses */
    uint32_t thread, task;
    bool unfinished, interrupted;
};

/* Instances of about one length that ended in one batch's time, and are not listed. */
struct task_tally {
    uint64_t begin_us, end_us, count, total_ns;
    uint32_t thread, task;
};

struct stream {
    const struct result *result; /* the one that it is in, which has its modules' files */
    Pb__Header *header;          /* its `host` is never NULL, and it has a metric */
    const char *host;            /* as the user knows it; equal names are the same pointer */
    bool finished;               /* it has its footer, and all that came before */
    bool has_waits;
    bool interrupted; /* the user ended it before its time */
    bool has_gaps;    /* a flight recorder dropped some of it */
    size_t first_reading, reading_count;
    uint64_t end_us;
    uint64_t stream_bytes, file_bytes;
    uint64_t agent_cpu_us, agent_peak_kib;
    VEC(struct loss) losses;
    VEC(struct mark) marks;
    VEC(const char *) notices;              /* the agent's, each once */
    VEC(struct pause) pauses;               /* in order */
    uint64_t dropped_tasks, unplaced_tasks; /* as in Tasks in proto/profile.proto */
    Pb__Snapshot *snapshot;                 /* or NULL */
};

/* A host of `record --hosts`. It has a stream too if it failed midway. */
struct host_failure {
    const char *host, *reason;
};

struct profile {
    VEC(struct stream) streams;
    VEC(struct host_failure) failures;
    VEC(struct module) modules;
    VEC(struct location) locations;
    VEC(struct node) nodes;
    VEC(struct thread) threads;
    VEC(struct metric) metrics;
    VEC(struct wait) waits; /* one for each sample of METRIC_WAIT */
    VEC(struct sighting) sightings;
    VEC(struct cause) causes;
    VEC(struct reading_point) readings;
    VEC(struct task) tasks;
    VEC(struct task_instance) instances;
    VEC(struct task_tally) tallies;
    bool has_waits;
    bool condensed; /* see profile_load_merged() */
    char *damage;   /* one line about what had to be left out, or NULL */
    struct _GTree *strings;
};

/* Damage costs only what it touches, and is no error. The profile needs profile_deinit() anyway. */
MUST_USE struct error *profile_load(const struct result *result, struct profile *profile);

/* The CPU samples that a condensed profile keeps. */
struct sieve {
    uint64_t begin_us, end_us;
    bool (*takes)(const void *context, const struct thread *thread);
    const void *context;
};

/*
 * The streams of all, in order. Results share no module, so that each keeps its own names.
 *
 * With a sieve the profile is condensed, to save most of its memory. It then serves only to add up
 * stacks by stream: a CPU sample stands for all that the sieve kept of its stream and node, its
 * `cpu` is their number, and its thread is any one of theirs.
 */
MUST_USE struct error *profile_load_merged(const struct result *const *results, size_t count,
                                           const struct sieve *sieve, struct profile *profile);
/* One stream, from memory instead of from the result. */
MUST_USE struct error *profile_load_journal(const struct result *result, struct cursor journal,
                                            struct profile *profile);
void profile_deinit(struct profile *profile);

static inline const struct result *module_result(const struct profile *profile,
                                                 const struct module *module)
{
    return profile->streams.items[module->stream].result;
}
