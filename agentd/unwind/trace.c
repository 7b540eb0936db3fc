#include "agentd/unwind/trace.h"

#include "agentd/unwind/machine.h"
#include "common/vec.h"

#define STEP_LIMIT 2048
#define PENDING_LIMIT 48
#define PROLOGUE_DISTANCE 4096
#define PROLOGUE_ATTEMPTS 6
#define START_LENGTH 48
/* Goals other than a place. */
#define ANY_RETURN UINT64_MAX
#define ANY_TAIL_JUMP (UINT64_MAX - 1)

static void note_read(struct code *code, uint64_t at)
{
    if (at < cursor_left(&code->bytes))
        map_put(&code->chunks_read, at / CHUNK_SIZE);
}

struct instruction code_decode(struct code *code, uint64_t at)
{
    struct instruction instruction;
    struct cursor bytes = code->bytes;
    note_read(code, at);
    cursor_take(&bytes, at);
    code->arch->decode(bytes, &instruction);
    return instruction;
}

enum landmark code_landmark(struct code *code, uint64_t at)
{
    note_read(code, at);
    return at <= cursor_left(&code->bytes) ? code->arch->landmark(code->bytes, at) : LANDMARK_NONE;
}

struct path {
    uint64_t at;
    unsigned calls; /* each may be one that never returns, so the path with fewest goes first */
    struct machine machine;
};

struct search {
    struct code *code;
    uint64_t goal;
    VEC(struct path) pending;
    struct map visited;
    size_t steps;
    struct machine *arrival; /* or NULL */
};

static void search_deinit(struct search *search)
{
    VEC_DEINIT(&search->pending);
    map_deinit(&search->visited);
}

static void postpone(struct search *search, const struct path *path, uint64_t at)
{
    if (at >= cursor_left(&search->code->bytes) || search->pending.count == PENDING_LIMIT ||
        map_put(&search->visited, at)->number++)
        return;
    VEC_PUSH(&search->pending, *path);
    search->pending.items[search->pending.count - 1].at = at;
}

static struct path take_best(struct search *search)
{
    struct path *best = search->pending.items;
    VEC_FOREACH(path, &search->pending) {
        if (path->calls < best->calls)
            best = path;
    }
    struct path taken = *best;
    *best = search->pending.items[--search->pending.count];
    return taken;
}

/* Runs a path until it ends or forks. True if it gave the rule. */
static bool follow(struct search *search, struct path *path, struct rule *rule)
{
    for (; search->steps < STEP_LIMIT; search->steps++) {
        if (path->at == search->goal) {
            if (search->arrival)
                *search->arrival = path->machine;
            return machine_rule_from_entry(&path->machine, rule);
        }
        struct instruction instruction = code_decode(search->code, path->at);
        uint64_t target = path->at + (uint64_t)instruction.distance;
        path->at += instruction.size;
        machine_apply(&path->machine, &instruction);
        switch (instruction.flow) {
        case FLOW_NEXT:
            break;
        case FLOW_BRANCH:
            postpone(search, path, target);
            break;
        case FLOW_JUMP:
            postpone(search, path, target);
            return false;
        case FLOW_CALL:
        case FLOW_COMPUTED_CALL:
            machine_call(&path->machine);
            path->calls++;
            postpone(search, path, path->at);
            return false;
        case FLOW_TAIL_CALL:
        case FLOW_RETURN:
            return search->goal == ANY_RETURN && machine_rule_at_return(&path->machine, rule);
        case FLOW_COMPUTED_JUMP:
            return search->goal == ANY_TAIL_JUMP && !path->calls;
        default:
            return false;
        }
    }
    return false;
}

static bool explore(struct code *code, struct path path, uint64_t goal, struct rule *rule,
                    struct machine *arrival)
{
    AUTO(search_deinit) struct search search = {.code = code, .goal = goal, .arrival = arrival};
    while (!follow(&search, &path, rule)) {
        if (!search.pending.count || ++search.steps >= STEP_LIMIT)
            return false;
        path = take_best(&search);
    }
    return true;
}

bool trace_to_return(struct code *code, uint64_t at, bool after_call, struct rule *rule)
{
    struct path path = {.at = at};
    machine_init(&path.machine, code->arch);
    if (after_call)
        machine_call(&path.machine);
    return explore(code, path, ANY_RETURN, rule, NULL);
}

static bool run_from_entry(struct code *code, uint64_t entry, uint64_t at, struct rule *rule,
                           struct machine *arrival)
{
    struct path path = {.at = entry};
    machine_init_at_entry(&path.machine, code->arch);
    *rule = (struct rule){0};
    return explore(code, path, at, rule, arrival);
}

bool trace_from_entry(struct code *code, uint64_t entry, uint64_t at, struct rule *rule)
{
    return run_from_entry(code, entry, at, rule, NULL);
}

bool trace_jumps_on(struct code *code, uint64_t entry)
{
    struct rule unused;
    return trace_from_entry(code, entry, ANY_TAIL_JUMP, &unused);
}

static bool pushes_frame_pointer(struct code *code, uint64_t at)
{
    struct instruction instruction = code_decode(code, at);
    const struct effect *first = instruction.effects;
    return instruction.effect_count > 1 && first->kind == EFFECT_STORE &&
           first->reg == code->arch->fp && first->base == code->arch->sp && first->offset < 0;
}

static bool run_from_prologue(struct code *code, uint64_t at, struct rule *rule,
                              struct machine *arrival)
{
    uint64_t reach = MIN(at, PROLOGUE_DISTANCE);
    for (uint64_t back = 1, attempts = 0; back <= reach && attempts < PROLOGUE_ATTEMPTS; back++) {
        if (!pushes_frame_pointer(code, at - back))
            continue;
        /* What looks like a push can be a part of another instruction. */
        if (run_from_entry(code, at - back, at, rule, arrival) && rule->base == code->arch->fp)
            return true;
        attempts++;
    }
    return false;
}

bool trace_from_prologue(struct code *code, uint64_t at, struct rule *rule)
{
    return run_from_prologue(code, at, rule, NULL);
}

uint64_t trace_frame_size(struct code *code, uint64_t at)
{
    struct rule rule;
    struct machine machine;
    if (!run_from_prologue(code, at, &rule, &machine))
        return NO_FRAME_SIZE;
    struct symbolic sp = machine.registers[code->arch->sp], fp = machine.registers[code->arch->fp];
    return sp.kind == fp.kind && sp.base == fp.base && sp.offset <= fp.offset
               ? (uint64_t)(fp.offset - sp.offset)
               : NO_FRAME_SIZE;
}

bool trace_is_start(struct code *code, uint64_t entry, uint64_t at)
{
    uint64_t next = entry;
    for (unsigned count = 0; count < START_LENGTH && next <= at; count++) {
        struct instruction instruction = code_decode(code, next);
        uint64_t target = next + (uint64_t)instruction.distance;
        next += instruction.size;
        if (at < next)
            return true;
        /* A call that never returns may have its target straight after it. */
        if (instruction.flow == FLOW_CALL && target >= next && target <= at)
            return false;
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH &&
            instruction.flow != FLOW_CALL && instruction.flow != FLOW_COMPUTED_CALL)
            return false;
    }
    return false;
}

static bool is_plt_stub(struct code *code, uint64_t at)
{
    struct instruction instruction = code_decode(code, at);
    for (int count = 0; count < 4 && instruction.flow == FLOW_NEXT; count++)
        instruction = code_decode(code, at += instruction.size);
    return instruction.flow == FLOW_TAIL_CALL;
}

uint64_t trace_call_target(struct code *code, uint64_t at)
{
    for (const uint8_t *size = code->arch->call_sizes; *size; size++) {
        struct instruction instruction = code_decode(code, at - *size);
        uint64_t target = at - *size + (uint64_t)instruction.distance;
        if (instruction.size != *size)
            continue;
        if (instruction.flow == FLOW_COMPUTED_CALL)
            return UNKNOWN_TARGET;
        if (instruction.flow == FLOW_CALL && target < cursor_left(&code->bytes))
            return is_plt_stub(code, target) ? UNKNOWN_TARGET : target;
    }
    return NO_CALL;
}
