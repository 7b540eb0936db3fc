#include "agentd/engine/capture.h"

#include "common/clock.h"

/* Each change of mind opens every event again. */
#define SAMPLES_TO_GIVE_UP 2000
#define GIVE_UP_AFTER_NS (2 * NS_PER_S)

void captor_need(struct captor *captor, capture_fn *take, uint64_t time_ns)
{
    captor->take = take;
    captor->needed_ns = time_ns;
    captor->samples_since = 0;
}

bool captor_is_needed(const struct captor *captor)
{
    return captor->take && (captor->samples_since < SAMPLES_TO_GIVE_UP ||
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
