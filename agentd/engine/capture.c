#include "agentd/engine/capture.h"

#include "common/clock.h"

/* Each change of mind opens every event again. */
#define SAMPLES_TO_GIVE_UP 2000
#define GIVE_UP_AFTER_NS (2 * NS_PER_S)
/* For a grudging captor, each need pays for this many samples, and that many must be paid for. */
#define WORTH_SAMPLES 25
#define SAMPLES_TO_BEGIN 500

void captor_need(struct captor *captor, capture_fn *take, uint64_t time_ns)
{
    captor->take = take;
    captor->paid_samples = MIN(MAX(captor->paid_samples, captor->samples) + WORTH_SAMPLES,
                               captor->samples + SAMPLES_TO_GIVE_UP);
    if (captor->grudging && captor->paid_samples < captor->samples + SAMPLES_TO_BEGIN)
        return;
    captor->needed_ns = time_ns;
    captor->needed_samples = captor->samples;
}

bool captor_is_needed(const struct captor *captor)
{
    return captor->needed_ns && (captor->samples < captor->needed_samples + SAMPLES_TO_GIVE_UP ||
                                 now_ns() < captor->needed_ns + GIVE_UP_AFTER_NS);
}

void captor_take_look(const struct captor *captor, uint32_t pid, uint32_t tid,
                      const struct look *look)
{
    if (look->verdict == LOOK_BLOCKED && look->stack_size)
        captor_take(captor, &(struct moment){pid, tid, look->time_ns,
                                             look->registers.value[arch_native()->sp],
                                             .turns = look->turns});
}
