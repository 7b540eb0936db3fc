#include "agentd/serve/counting.h"

#include "agentd/engine/perf/counter.h"
#include "common/clock.h"

#define HEARTBEAT_NS (450 * NS_PER_MS)

struct counting {
    struct engine_plan plan;
    struct outbox *outbox;
    struct counter *counter;
    uint64_t next_beat_ns;
};

static void add_notice(void *outbox, const char *message)
{
    outbox_add_notice(outbox, message);
}

struct error *counting_start(const struct pipeline_setup *setup, Pb__Header *header,
                             struct counting **out)
{
    struct counting *counting = *out = NEW(struct counting);
    *counting = (struct counting){.plan = setup->plan, .outbox = setup->outbox};
    counting->plan.notice = add_notice;
    counting->plan.context = setup->outbox;
    TRY(counter_start(&counting->plan, &counting->counter));
    header->start_unix_ns = clock_ns(CLOCK_REALTIME);
    return NULL;
}

static void send_batch(struct counting *counting, uint64_t elapsed_ns)
{
    Pb__Batch batch = PB__BATCH__INIT;
    batch.end_us = elapsed_ns / NS_PER_US;
    outbox_send(counting->outbox, &batch);
    counting->next_beat_ns = elapsed_ns + HEARTBEAT_NS;
}

bool counting_tick(struct counting *counting)
{
    uint64_t elapsed_ns = counter_elapsed_ns(counting->counter);
    if (elapsed_ns >= counting->next_beat_ns && !outbox_is_full(counting->outbox))
        send_batch(counting, elapsed_ns);
    return counter_has_roots(counting->counter);
}

struct error *counting_stop(struct counting *counting)
{
    uint64_t elapsed_ns = counter_elapsed_ns(counting->counter);
    Pb__Totals *totals;
    TRY(counter_read(counting->counter, &totals));
    outbox_set_totals(counting->outbox, totals);
    send_batch(counting, elapsed_ns);
    counter_stop(counting->counter);
    return NULL;
}
