/*
 * Holds a thread still for a moment: seize, interrupt, and then detach. Between holds the agent is
 * nobody's tracer. If it dies during one the kernel lets the thread go, with any signal that it had
 * stopped for. If it is stopped during one, a timer in the kernel continues it.
 *
 * Every call must come from one thread, whose end releases whatever is left.
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

#include <time.h>

struct hold {
    uint32_t pid, tid;
    bool displaced; /* it is waiting for the CPU that the caller is on */
    int signal;     /* once it has stopped: the one to pass on, or 0 */
};

struct holder {
    timer_t watchdog;
    bool armed;
    VEC(struct hold) late; /* interrupted, and not yet stopped */
};

enum hold_state {
    HOLD_STOPPED,
    HOLD_LATE,
    HOLD_GONE,
    HOLD_REFUSED, /* errno says why */
};

MUST_USE struct error *holder_init(struct holder *holder);
void holder_deinit(struct holder *holder);

/*
 * Whether a thread of that process is late. No other may be stopped then: an exec waits for the
 * other threads to be reaped, and a seize would wait for the exec.
 */
bool holder_is_waiting_on(const struct holder *holder, uint32_t pid);
/* Does beforehand what would otherwise delay the next stop. */
void holder_prepare(struct holder *holder);
/* Waits a few milliseconds at most. A thread that is late is left to holder_wait(). */
enum hold_state holder_stop(struct holder *holder, struct hold *hold);
void holder_release(struct holder *holder, const struct hold *hold);

/* Must release the thread. */
typedef void hold_fn(void *context, const struct hold *hold);
/* Sleeps until about that time, and meanwhile hands over each late thread as it stops. */
void holder_wait(struct holder *holder, uint64_t until_ns, hold_fn *each, void *context);
