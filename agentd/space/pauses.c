#include "agentd/space/pauses.h"

#include <string.h>

void pauses_set(struct pauses *pauses, bool paused, uint64_t time_ns)
{
    if (paused == pauses_now(pauses))
        return;
    pauses->changes++;
    pauses->changed_ns = MAX(pauses->changed_ns, time_ns);
    if (paused)
        VEC_PUSH(&pauses->list, {pauses->changed_ns, PAUSE_OPEN});
    else
        pauses->list.items[pauses->list.count - 1].end_ns = pauses->changed_ns;
}

const struct pause *pauses_after(const struct pauses *pauses, uint64_t time_ns)
{
    size_t low = 0, high = pauses->list.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (pauses->list.items[middle].end_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < pauses->list.count ? &pauses->list.items[low] : NULL;
}

void pauses_forget(struct pauses *pauses, uint64_t time_ns)
{
    const struct pause *kept = pauses_after(pauses, time_ns);
    size_t dropped = kept ? (size_t)(kept - pauses->list.items) : pauses->list.count;
    if (dropped)
        pauses->forgotten_ns = pauses->list.items[dropped - 1].end_ns;
    pauses->list.count -= dropped;
    if (kept)
        memmove(pauses->list.items, kept, pauses->list.count * sizeof(*kept));
}
