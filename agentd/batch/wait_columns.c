#include "agentd/batch/wait_columns.h"

#include "agentd/batch/columns.h"
#include "common/clock.h"

/* Past this many, causes are forgotten, and defined again when they next come. */
#define MOST_RECENT 1024

struct known_cause {
    struct wait_cause cause;
    uint32_t module, id;
};

static void forget_causes(struct wait_columns *columns)
{
    MAP_FOREACH(slot, &columns->recent)
        free(slot->pointer);
    map_deinit(&columns->recent);
}

uint32_t wait_columns_cause(struct wait_columns *columns, const struct wait_cause *cause,
                            uint32_t module)
{
    if (columns->recent.count == MOST_RECENT)
        forget_causes(columns);
    struct map_slot *slot = map_put(&columns->recent, map_hash_words(cause, sizeof(*cause)));
    struct known_cause *known = slot->pointer;
    if (known && known->module == module && memcmp(&known->cause, cause, sizeof(*cause)) == 0)
        return known->id;
    known = slot->pointer = known ?: NEW(struct known_cause);
    *known = (struct known_cause){*cause, module, columns->defined++};

    Pb__Cause *message = NEW(Pb__Cause);
    pb__cause__init(message);
    message->kind = cause->kind;
    message->call = xstrdup(cause->call);
    message->object = bytes_of(xstrdup(cause->object));
    message->address = cause->address;
    message->module = module;
    message->holder = cause->holder;
    VEC_PUSH(&columns->causes, message);
    return known->id;
}

void wait_columns_add_sighting(struct wait_columns *columns, const struct wait_sighting *sighting,
                               uint64_t row_ns)
{
    VEC_PUSH(&columns->seen_row, (uint32_t)columns->cause.count - 1);
    VEC_PUSH(&columns->seen_us, (MAX(sighting->begin_ns, row_ns) - row_ns) / NS_PER_US);
    VEC_PUSH(&columns->seen_length_us, sighting->length_ns / NS_PER_US);
    VEC_PUSH(&columns->seen_weight, sighting->weight_ns / NS_PER_US + 1);
}

Pb__Waits *wait_columns_describe(const struct wait_columns *columns, Pb__Waits *message)
{
    pb__waits__init(message);
    LEND(message, causes, columns->causes);
    LEND(message, cause, columns->cause);
    LEND(message, count, columns->count);
    LEND(message, span_us, columns->span_us);
    LEND(message, closed_thread, columns->closed_thread);
    LEND(message, closed_us, columns->closed_us);
    LEND(message, seen_row, columns->seen_row);
    LEND(message, seen_us, columns->seen_us);
    LEND(message, seen_length_us, columns->seen_length_us);
    LEND(message, seen_weight, columns->seen_weight);
    message->open_until_us = columns->open_until_us;
    return message->n_cause || message->n_closed_thread || message->open_until_us ? message : NULL;
}

void wait_columns_end_batch(struct wait_columns *columns)
{
    VEC_FOREACH(cause, &columns->causes)
        protobuf_c_message_free_unpacked(&(*cause)->base, NULL);
    void *arrays[] = {columns->causes.items,         columns->cause.items,
                      columns->count.items,          columns->span_us.items,
                      columns->closed_thread.items,  columns->closed_us.items,
                      columns->seen_row.items,       columns->seen_us.items,
                      columns->seen_length_us.items, columns->seen_weight.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    *columns = (struct wait_columns){.defined = columns->defined, .recent = columns->recent};
}

void wait_columns_deinit(struct wait_columns *columns)
{
    wait_columns_end_batch(columns);
    forget_causes(columns);
    columns->defined = 0;
}
