/* The kernel's records. The input is a word of options, where the rings start, and their bytes. */
#include "agentd/engine/perf/perf_parse.h"
#include "common/clock.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/agentd/fake_ring.h"

#define RINGS 2
#define RING_SIZE (4 * KIB)
#define EVENT_ID 9

enum {
    WITH_CHAINS = 1,
    WITH_SWITCHES = 2,
    WITH_LOADS = 4,
    ATTACHING = 8,
    OVERLAPPING = 16,
    HANDING_OVER = 32,
    ON_AARCH64 = 64,
};

static struct queue *queue;

static void preview(void *parser, struct ring_record *record)
{
    if (record->header.type == PERF_RECORD_SAMPLE)
        perf_parse_moment(parser, record, &(struct moment){0});
}

static void check(void *context, const struct record *record)
{
    if (record->type == RECORD_SAMPLE)
        REQUIRE(sizeof(*record) + sample_tail_size(&record->sample) <= record->size);
    if (record->type == RECORD_MAP)
        REQUIRE(sizeof(*record) + strlen(record_tail(record)) < record->size);
    if (record->type == RECORD_NAME)
        REQUIRE(strnlen(record->name.text, TASK_NAME_SIZE) < TASK_NAME_SIZE);
}

static void fill(struct ring *ring, struct cursor *input)
{
    ring->tail = ring->control->data_tail = ring->control->data_head = cursor_u16(input) & ~7U;
    size_t size = cursor_u16(input);
    size = MIN(MIN(size, cursor_left(input)), RING_SIZE) & ~(size_t)7;
    fake_ring_put(ring, cursor_take(input, size), size);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    REQUIRE_OK(queue_create(&queue));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint32_t options = cursor_u32(&input);
    struct perf_source source = {.attr.sample_type =
                                     options & WITH_CHAINS ? PERF_SAMPLE_CALLCHAIN : 0,
                                 .per_second = NS_PER_S};
    struct named_event event = {
        .codes = {{.scale = 1}}, .loads = options & WITH_LOADS, .metric = 1};
    AUTO(perf_parser_deinit)
    struct perf_parser parser = {
        .source = &source,
        .arch = options & ON_AARCH64 ? &arch_aarch64 : &arch_x86_64,
        .queue = queue,
        .previous.period = NS_PER_MS,
        .current = {options & HANDING_OVER ? EVENT_ID : 0, options & HANDING_OVER, NS_PER_MS},
        .switches = options & WITH_SWITCHES,
        .attaching = options & ATTACHING,
        .overlapping = options & OVERLAPPING,
        .planned = &(event_list){&event, 1, 1}};
    perf_parser_expect(&parser, EVENT_ID, &event, event.codes);

    struct ring rings[RINGS];
    for (uint32_t cpu = 0; cpu < RINGS; cpu++) {
        rings[cpu] = fake_ring_create(cpu, RING_SIZE);
        fill(&rings[cpu], &input);
        ring_preview(&rings[cpu], &(uint64_t){0}, preview, &parser);
    }
    queue_open(queue);
    rings_merge(rings, RINGS, perf_parse, &parser);
    queue_close(queue);
    queue_consume(queue, check, NULL);
    for (size_t i = 0; i < RINGS; i++)
        fake_ring_destroy(&rings[i]);
    return 0;
}
