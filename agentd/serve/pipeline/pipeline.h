/* Carries records from the engine through address spaces and the unwinder into batches. */
#pragma once

#include "agentd/batch/outbox.h"
#include "agentd/engine/engine.h"
#include "agentd/serve/archive.h"
#include "agentd/serve/steering.h"
#include "agentd/serve/triggers.h"

struct pipeline_setup {
    struct engine_plan plan; /* less the queue and the notices */
    bool waits, snapshot, native;
    uint32_t cpus;
    int directory;
    int task_area;                 /* a launched command's, or -1 */
    const struct sweeper *sweeper; /* likewise, or NULL */
    bool paused;
    bool windowed; /* only its end is kept, which must not get what the whole left over */
    struct outbox *outbox;
    struct archive *archive;
    struct triggers *triggers;
    /* Fills in what the agent has used so far, less what the engine has pinned. */
    void (*measure)(Pb__Cost *cost);
};

struct pipeline;

/* Sampling has begun when this returns. It fills in the header's fields about the engine. */
MUST_USE struct error *pipeline_start(const struct pipeline_setup *setup, Pb__Header *header,
                                      struct pipeline **pipeline);
struct steering *pipeline_steering(const struct pipeline *pipeline);
/* Readable when records should be processed at once. */
int pipeline_fd(const struct pipeline *pipeline);
void pipeline_process(struct pipeline *pipeline);
/*
 * Processes all that has happened, and sends it as a batch if the link has room. To close the
 * segment it settles every thread's account, so that the next one can be read without this.
 */
void pipeline_tick(struct pipeline *pipeline, bool closes_segment);
/* For a snapshot, every few milliseconds: true once it is time to stop. */
bool pipeline_has_snapshot(struct pipeline *pipeline);
/* False once every process that the user named has exited. */
bool pipeline_has_roots(const struct pipeline *pipeline);

/*
 * Ends the sampling and sends the rest. `total_cpu_ns`, if not 0, is the kernel's total for a
 * launched command; what no thread has been charged with goes to the command.
 */
void pipeline_stop(struct pipeline *pipeline, uint64_t total_cpu_ns);
/* After that, sends one more batch, for identities that have come since. */
void pipeline_send_last(struct pipeline *pipeline);
void pipeline_cost(const struct pipeline *pipeline, Pb__Cost *cost);
