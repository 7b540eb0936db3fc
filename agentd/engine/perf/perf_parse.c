#include "agentd/engine/perf/perf_parse.h"

#include "common/clock.h"

#include <limits.h>
#include <sys/sysmacros.h>

/* Throttling ends at the next scheduler tick, though a thread that slept is told later. */
#define LONGEST_THROTTLE_NS (10 * NS_PER_MS)
#define RECENT_RECORDS 16384

static uint64_t choice_key(uint32_t tid, uint32_t metric, uint32_t cpu)
{
    return (uint64_t)tid << 32 | metric << 16 | cpu;
}

/* The period of the sample's generation, or 0 if it does not count. */
static uint64_t admit(struct perf_parser *parser, const struct ring_record *from, uint32_t metric,
                      uint64_t time_ns)
{
    const struct sample_id *id = &from->id;
    uint32_t cpu = from->ring->cpu; /* it bounds a loop, so it is not the record's word for it */
    bool is_current = id->id >= parser->current.first_id;
    if (is_current != (time_ns >= parser->current.since_ns))
        return 0;
    if (parser->overlapping) {
        struct map_slot *chosen = map_put(&parser->chosen, choice_key(id->tid, metric, cpu));
        if (!chosen->number || (is_current && chosen->number < parser->current.first_id))
            chosen->number = id->id;
        parser->cpu_limit = MAX(parser->cpu_limit, cpu + 1);
        parser->metric_limit = MAX(parser->metric_limit, metric + 1);
        if (chosen->number != id->id)
            return 0;
    }
    return is_current ? parser->current.period : parser->previous.period;
}

/* Leaves a cursor over the chain's addresses, less the marker that opens them. */
static struct ring_cursor take_kernel_chain(struct ring_cursor *body)
{
    uint64_t depth = ring_u64(body);
    struct ring_cursor chain = *body;
    ring_skip(body, MIN(depth, UINT16_MAX) * sizeof(uint64_t));
    chain.end = body->at;
    if (depth && ring_u64(&chain) != (uint64_t)PERF_CONTEXT_KERNEL)
        chain.at = chain.end;
    return chain;
}

void perf_parser_expect(struct perf_parser *parser, uint64_t id, const struct named_event *event,
                        const struct event_code *code)
{
    map_put(&parser->events, id)->number =
        (uint64_t)((event - parser->planned->items) * CORE_PMU_LIMIT + (code - event->codes));
}

void perf_parser_prune(struct perf_parser *parser)
{
    struct map kept = {0};
    MAP_FOREACH(slot, &parser->events) {
        if (map_key(slot) >= parser->previous.first_id)
            map_put(&kept, map_key(slot))->number = slot->number;
    }
    map_deinit(&parser->events);
    parser->events = kept;
}

static void take_load(struct ring_cursor *body, struct record_sample *sample)
{
    /* The upper bits, if any, are other latencies. */
    uint32_t cycles = (uint32_t)ring_u64(body);
    sample->load_cycles = (uint16_t)MIN(cycles, UINT16_MAX);
    sample->load_source = (uint16_t)load_source(ring_u64(body));
}

/* Returns their ABI. */
static inline uint64_t take_registers(const struct arch *arch, struct ring_cursor *body,
                                      struct registers *registers)
{
    uint64_t abi = ring_u64(body), values[64];
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        ring_read(body, values, (size_t)__builtin_popcountll(arch->perf_mask) * sizeof(uint64_t));
        arch->registers_from_perf(values, abi == PERF_SAMPLE_REGS_ABI_32, registers);
    }
    return abi;
}

bool perf_parse_moment(const struct perf_parser *parser, struct ring_record *sample,
                       struct moment *moment)
{
    if (parser->planned) {
        queue_open(parser->queue);
        const struct map_slot *known = map_find(&parser->events, sample->id.id);
        if (known && !parser->planned->items[known->number / CORE_PMU_LIMIT].period)
            ring_u64(&sample->body);
        queue_close(parser->queue);
    }
    if (parser->source->attr.sample_type & PERF_SAMPLE_CALLCHAIN)
        take_kernel_chain(&sample->body);
    struct registers registers;
    if (take_registers(parser->arch, &sample->body, &registers) != PERF_SAMPLE_REGS_ABI_64)
        return false;
    *moment = (struct moment){sample->id.pid, sample->id.tid,
                              sample->id.time + parser->source->clock_offset,
                              .sp = registers.value[parser->arch->sp]};
    return true;
}

static void parse_sample(struct perf_parser *parser, struct ring_record *from,
                         struct record *record)
{
    const struct map_slot *known = map_find(&parser->events, from->id.id);
    const struct named_event *event =
        known ? &parser->planned->items[known->number / CORE_PMU_LIMIT] : NULL;
    uint32_t metric = event ? event->metric : 0;
    struct record_sample *sample = &record->sample;
    *sample = (struct record_sample){
        .metric = metric,
        .weight = admit(parser, from, metric, record->time_ns),
        .cpu = from->id.cpu,
        .in_kernel = (from->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
    };
    if (!sample->weight)
        return;
    struct ring_cursor *body = &from->body, chain = {.ring = from->ring};
    if (event)
        sample->weight = saturate((double)(event->period ?: ring_u64(body)) *
                                  event->codes[known->number % CORE_PMU_LIMIT].scale);
    if (parser->source->attr.sample_type & PERF_SAMPLE_CALLCHAIN)
        chain = take_kernel_chain(body);
    sample->kernel_depth = (uint32_t)((chain.end - chain.at) / sizeof(uint64_t));

    struct registers registers;
    uint64_t abi = take_registers(parser->arch, body, &registers);
    sample->has_registers = abi != PERF_SAMPLE_REGS_ABI_NONE;

    uint64_t window = ring_u64(body);
    struct ring_cursor stack = *body;
    ring_skip(body, window);
    uint64_t valid = window ? ring_u64(body) : 0;
    sample->stack_size = (uint32_t)MIN(valid, window);
    if (abi == PERF_SAMPLE_REGS_ABI_64)
        sample->stack_size = stack_tops_trim(queue_stack_tops(parser->queue), record->tid,
                                             registers.value[parser->arch->sp], sample->stack_size);
    sample->window_full = window && sample->stack_size == window;
    if (event && event->loads)
        take_load(body, sample);
    if (body->failed)
        return;

    record->type = RECORD_SAMPLE;
    struct record *added = queue_add(parser->queue, record, sample_tail_size(sample));
    if (!added)
        return;
    if (sample->has_registers)
        *sample_registers(added) = registers;
    ring_read(&chain, sample_kernel_chain(added), sample->kernel_depth * sizeof(uint64_t));
    ring_read(&stack, sample_stack(added), sample->stack_size);
}

static void parse_mapping(struct perf_parser *parser, struct ring_cursor *body,
                          struct record *record)
{
    struct {
        uint32_t pid, tid;
        uint64_t start, size, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
    } map;
    ring_read(body, &map, sizeof(map));
    size_t path_size = MIN(body->end - body->at, PATH_MAX);
    record->type = RECORD_MAP;
    record->map.generation = map.generation;
    record->map.region = (struct region){.start = map.start,
                                         .end = map.start + map.size,
                                         .offset = map.offset,
                                         .device = makedev(map.major, map.minor),
                                         .inode = map.inode,
                                         .executable = true};
    struct record *added = body->failed ? NULL : queue_add(parser->queue, record, path_size + 1);
    if (!added)
        return;
    char *path = record_tail(added);
    ring_read(body, path, path_size);
    path[path_size] = '\0';
}

/* An exited thread's time can no longer be read, so it is added up from its turns on a CPU. */
static void end_turn(struct perf_parser *parser, struct ring *ring, const struct record *record)
{
    uint32_t runner = ring->runner;
    ring->runner = 0;
    if (runner != record->tid || record->time_ns <= ring->turn_since_ns)
        return;
    uint64_t length_ns = record->time_ns - ring->turn_since_ns;
    struct map_slot *ran = map_find(&parser->ran, record->tid);
    if (ran)
        ran->number += length_ns;
    switch_budget_pay(&parser->budget, record->time_ns, length_ns);
    if (parser->budget.spent)
        queue_hurry(parser->queue);
}

static void follow_turns(struct perf_parser *parser, const struct ring_record *from,
                         const struct record *record)
{
    uint32_t type = from->header.type;
    if (type == PERF_RECORD_LOST)
        from->ring->runner = 0;
    /* A thread that was running when its events began has no switch to say so. */
    if (!from->ring->runner && (type == PERF_RECORD_SAMPLE || type == PERF_RECORD_COMM)) {
        from->ring->runner = record->tid;
        from->ring->turn_since_ns = record->time_ns;
    }
    if (type != PERF_RECORD_SWITCH && type != PERF_RECORD_SWITCH_CPU_WIDE)
        return;
    end_turn(parser, from->ring, record);
    if (!(from->header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
        from->ring->runner = record->tid;
        from->ring->turn_since_ns = record->time_ns;
    }
}

static void report_turns(struct perf_parser *parser, struct ring *ring, struct record *record)
{
    end_turn(parser, ring, record);
    const struct map_slot *ran = map_find(&parser->ran, record->tid);
    record->type = RECORD_RAN;
    record->ran_ns = ran ? ran->number : 0;
    if (record->ran_ns)
        queue_add(parser->queue, record, 0);
    map_remove(&parser->ran, record->tid);
}

/* A thread born while its parent's events were being opened may lack some, and passes that on. */
static void note_birth(struct perf_parser *parser, const struct record *record)
{
    const struct map_slot *parent = map_find(&parser->births, record->fork.parent_tid);
    bool partial = parent ? !parent->number : record->time_ns <= parser->opening_until_ns;
    map_put(&parser->births, record->tid)->number = partial ? 0 : record->time_ns;
}

static void parse_task(struct perf_parser *parser, struct ring_record *from, struct record *record)
{
    struct {
        uint32_t pid, parent_pid, tid, parent_tid;
    } task;
    ring_read(&from->body, &task, sizeof(task));
    record->pid = task.pid;
    record->tid = task.tid;
    stack_tops_set(queue_stack_tops(parser->queue), task.tid, 0);
    if (from->header.type == PERF_RECORD_FORK) {
        record->type = RECORD_FORK;
        record->fork.parent_pid = task.parent_pid;
        record->fork.parent_tid = task.parent_tid;
        if (parser->switches)
            map_put(&parser->ran, task.tid)->number = 0;
        if (parser->attaching && from->id.id >= parser->current.first_id)
            note_birth(parser, record);
    } else {
        record->type = RECORD_EXIT;
        for (uint32_t cpu = 0; cpu < parser->cpu_limit; cpu++) {
            for (uint32_t metric = 0; metric < parser->metric_limit; metric++)
                map_remove(&parser->chosen, choice_key(task.tid, metric, cpu));
        }
    }
    queue_add(parser->queue, record, 0);
    if (record->type == RECORD_EXIT && parser->switches)
        report_turns(parser, from->ring, record);
}

/* One thread can rename another, so the ids in the body are the ones that count. */
static void take_ids(struct ring_cursor *body, struct record *record)
{
    ring_read(body, &record->pid, sizeof(record->pid));
    ring_read(body, &record->tid, sizeof(record->tid));
}

static void parse_name(struct perf_parser *parser, struct ring_record *from, struct record *record)
{
    struct ring_cursor *body = &from->body;
    take_ids(body, record);
    record->type = RECORD_NAME;
    memset(&record->name, 0, sizeof(record->name));
    ring_read(body, record->name.text, MIN(body->end - body->at, TASK_NAME_SIZE - 1));
    record->name.exec = from->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    stack_tops_set(queue_stack_tops(parser->queue), record->tid, 0);
    queue_add(parser->queue, record, 0);
}

static void add_loss(struct perf_parser *parser, struct record *record, Pb__LossCause cause,
                     uint64_t samples, uint64_t since_ns)
{
    record->type = RECORD_LOSS;
    record->loss.cause = cause;
    record->loss.samples = samples;
    record->loss.since_ns = since_ns;
    record->loss.definitions = cause == PB__LOSS_CAUSE__LOSS_CAUSE_RING;
    queue_add(parser->queue, record, 0);
}

static void end_throttle(struct perf_parser *parser, uint32_t cpu, struct record *record)
{
    const struct map_slot *since = map_find(&parser->throttled, cpu);
    if (!since)
        return;
    uint64_t length = MIN(record->time_ns - since->number, LONGEST_THROTTLE_NS);
    uint64_t samples =
        length * (parser->source->per_second / 1000) / NS_PER_MS / parser->current.period;
    if (samples)
        add_loss(parser, record, PB__LOSS_CAUSE__LOSS_CAUSE_THROTTLE, samples, since->number);
    map_remove(&parser->throttled, cpu);
}

/* Before Linux 4.17 a preempted thread passes for blocked, until the kernel's accounting is read.
 */
static enum thread_state state_after(const struct perf_event_header *header)
{
    if (!(header->misc & PERF_RECORD_MISC_SWITCH_OUT))
        return THREAD_RUNNING;
    return header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? THREAD_RUNNABLE : THREAD_BLOCKED;
}

/*
 * The kernel counts lost records. Those are samples while a ring has room for small ones, and after
 * that the mix that the ring had lately.
 */
static uint64_t lost_samples(const struct ring *ring, uint64_t records)
{
    uint64_t lately = (uint64_t)ring->recent_samples + ring->recent_switches;
    return ring->choked && lately ? (records * ring->recent_samples + lately - 1) / lately
                                  : records;
}

static void note_mix(struct ring *ring, uint32_t type)
{
    /* Once samples are being dropped, the mix that is left is not the program's. */
    if (ring->may_have_lost && ring->tail + LARGEST_RECORD >= ring->ahead)
        return;
    ring->recent_samples += type == PERF_RECORD_SAMPLE;
    ring->recent_switches += type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE;
    if (ring->recent_samples + ring->recent_switches > RECENT_RECORDS) {
        ring->recent_samples /= 2;
        ring->recent_switches /= 2;
    }
}

void perf_parse(void *context, struct ring_record *from)
{
    struct perf_parser *parser = context;
    uint64_t offset = parser->source->clock_offset;
    struct record record = {
        .pid = from->id.pid, .tid = from->id.tid, .time_ns = from->id.time + offset};
    if (record.pid == parser->ignored_pid && from->header.type != PERF_RECORD_LOST)
        return;
    if (parser->switches)
        follow_turns(parser, from, &record);
    note_mix(from->ring, from->header.type);
    switch (from->header.type) {
    case PERF_RECORD_SAMPLE:
        parse_sample(parser, from, &record);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        record.type = RECORD_SWITCH;
        record.switched.state = state_after(&from->header);
        record.switched.polled = false;
        if (parser->switches)
            queue_add(parser->queue, &record, 0);
        break;
    case PERF_RECORD_MMAP2:
        parse_mapping(parser, &from->body, &record);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        parse_task(parser, from, &record);
        break;
    case PERF_RECORD_COMM:
        parse_name(parser, from, &record);
        break;
    case PERF_RECORD_LOST:
        ring_skip(&from->body, sizeof(uint64_t)); /* the id */
        from->ring->may_have_lost = false;
        add_loss(parser, &record, PB__LOSS_CAUSE__LOSS_CAUSE_RING,
                 lost_samples(from->ring, ring_u64(&from->body)), from->ring->last_time + offset);
        break;
    case PERF_RECORD_THROTTLE:
        if (!map_find(&parser->events, from->id.id))
            map_put(&parser->throttled, from->id.cpu)->number = record.time_ns;
        break;
    case PERF_RECORD_UNTHROTTLE:
        if (!map_find(&parser->events, from->id.id))
            end_throttle(parser, from->id.cpu, &record);
        break;
    default:
        break;
    }
    /* A loss is reported only by the ring's next record, and there may never be one. */
    struct ring *ring = from->ring;
    ring->choked = ring->brimful && ring->tail + from->header.size == ring->ahead;
    if (ring->choked)
        add_loss(parser, &record, PB__LOSS_CAUSE__LOSS_CAUSE_RING, 0, record.time_ns);
}

void perf_parser_deinit(struct perf_parser *parser)
{
    map_deinit(&parser->births);
    map_deinit(&parser->chosen);
    map_deinit(&parser->ran);
    map_deinit(&parser->throttled);
    map_deinit(&parser->events);
}
