#include "agentd/runtime/jit/jit.h"

#include "agentd/runtime/jit/frames.h"
#include "agentd/runtime/jit/naming.h"
#include "agentd/runtime/jit/sweeper.h"
#include "agentd/runtime/jit/switches.h"
#include "agentd/unwind/evidence.h"

/* How much code is read on each side of a pc, to trace it. */
#define BYTES_BEFORE (8 * KIB)
#define BYTES_AFTER (2 * KIB)
#define MOST_RULES 16384

struct traced {
    struct rule rule;
    uint64_t frame_size; /* for .NET's callers; else NO_FRAME_SIZE */
    uint32_t record;     /* of the piece that was there */
};

struct jit {
    struct naming naming;
    bool announced, switched; /* Sonde has turned its output on */
    bool sampled;
    struct map places; /* a pc and `after_call`, to an index into `traced`, plus 1 */
    VEC(struct traced) traced;
};

static bool recognise(struct guest *guest, const struct mapping *mapping)
{
    if (mapping->binary->kind != PB__MODULE_KIND__MODULE_KIND_ANONYMOUS ||
        mapping->start > INT64_MAX) /* the vsyscall page */
        return false;
    struct jit *jit = guest->state = NEW(struct jit);
    naming_init(&jit->naming, guest);
    VEC_FOREACH(each, &guest->space->mappings)
        jit->naming.dialect = jit->naming.dialect ?: dialect_of_path(each->binary->path);
    return true;
}

static void mapped(struct guest *guest, const struct mapping *mapping, const struct region *region)
{
    struct jit *jit = guest->state;
    struct naming *naming = &jit->naming;
    if (region && region->inode)
        naming->dialect = naming->dialect ?: dialect_of_path(region->path);
    if (region && naming->dump.fd < 0)
        naming->dump.fd = outputs_open_mapped(guest->tid, region);
    if (naming->dialect && !jit->announced && guest->sweeper) {
        jit->announced = true;
        jit->switched = switches_caused(guest->space->pid, getpid()) &
                        (naming->dialect == DIALECT_NODE ? CAUSED_MAP : CAUSED_DUMP);
        sweeper_tell(guest->sweeper, guest->space->pid);
    }
}

static void forget_rules(struct jit *jit)
{
    map_deinit(&jit->places);
    VEC_DEINIT(&jit->traced);
}

static void forget_frames(struct guest *guest)
{
    naming_forget_frames(&((struct jit *)guest->state)->naming);
}

static void explain_files(struct guest *guest, const struct naming *naming)
{
    if (naming->refusal && !naming_has_file(naming))
        runtime_notice(guest, "its JIT code has no names, because its /tmp/perf-%u.map %s",
                       naming->outputs.own_pid, naming->refusal);
    if (naming->map.too_large || naming->dump.too_large)
        runtime_notice(guest,
                       "its JIT code has no names, because its perf map or jitdump is over "
                       "the limit of %zu MiB; restart it to start a new one",
                       LARGEST_CODE_FILE / MIB);
    if (naming->map.list.overflowed || naming->dump.list.overflowed)
        runtime_notice(guest,
                       "its JIT lists more than %d pieces of code, so the oldest have no names",
                       CODE_LIST_LIMIT / 4 * 3);
    if (naming->dump.misled)
        runtime_notice(guest, "its JIT wrote of a reused address late, so some samples are named "
                              "after earlier code; have it flush its jitdump after each record");
}

static void explain_switches(struct guest *guest, const struct jit *jit)
{
    const struct naming *naming = &jit->naming;
    bool node = naming->dialect == DIALECT_NODE, listed = naming_has_file(naming);
    bool lacking = naming->dialect && !listed && !naming->refusal && jit->sampled;
    if (jit->switched && node)
        runtime_notice(guest, "Sonde turned on Node's perf map through NODE_OPTIONS, and removes "
                              "the files afterwards");
    else if (jit->switched)
        runtime_notice(guest, "Sonde turned on .NET's perf map and jitdump through " DOTNET_VARIABLE
                              ", and removes the files afterwards");
    else if (lacking && node && guest->sweeper)
        runtime_notice(
            guest,
            "it writes no perf map, so its JavaScript shows as [JIT code]; Sonde turns one on "
            "through NODE_OPTIONS, in Node 10 and later, if /tmp and the working directory can be "
            "written");
    else if (lacking && node)
        runtime_notice(guest, "it writes no perf map, so its JavaScript shows as [JIT code]; start "
                              "it with `node " NODE_MAP_SWITCH " " NODE_FRAMES_SWITCH
                              "`, or let Sonde launch it");
    else if (lacking)
        runtime_notice(guest, "it writes no perf map, so its methods show as [JIT code]; start it "
                              "with " DOTNET_VARIABLE "=1, or let Sonde launch it");
}

static void settle(struct guest *guest, bool last)
{
    struct jit *jit = guest->state;
    naming_settle(&jit->naming, last);
    if (!naming_has_file(&jit->naming)) /* then nothing tells when code is replaced */
        forget_rules(jit);
    if (jit->sampled)
        explain_files(guest, &jit->naming);
    explain_switches(guest, jit);
}

static void destroy(struct guest *guest)
{
    struct jit *jit = guest->state;
    settle(guest, true);
    naming_deinit(&jit->naming);
    forget_rules(jit);
    free(jit);
}

static void trace_code(struct runtime_walk *each, const struct listed_piece *listed,
                       struct traced *traced)
{
    const struct walk *walk = each->walk;
    const struct mapping *mapping = walk->site.mapping;
    const struct piece *piece = listed->piece;
    struct naming *naming = &((struct jit *)each->guest->state)->naming;
    uint64_t pc = walk->state.registers.pc;
    if (walk->site.table) {
        uint64_t entry = piece ? walk->site.place - (pc - piece->start) : UINT64_MAX;
        traced->rule = frames_trace(walk, &walk->site.table->code, entry, walk->site.place);
        return;
    }
    uint64_t start = MAX(piece ? piece->start : mapping->start, pc - MIN(pc, BYTES_BEFORE));
    uint64_t end = MIN(piece ? piece->start + piece->size : mapping->end, pc + BYTES_AFTER);
    uint8_t bytes[BYTES_BEFORE + BYTES_AFTER];
    if (!(piece && piece->has_code
              ? jitdump_read_code(&naming->dump, piece, (uint32_t)(start - piece->start), bytes,
                                  end - start)
              : runtime_peek(each->guest, start, bytes, end - start)))
        return;
    struct code code = {.arch = walk->state.arch, .bytes = cursor_over(bytes, end - start)};
    traced->rule =
        frames_trace(walk, &code, piece && start == piece->start ? 0 : UINT64_MAX, pc - start);
    if (naming->dialect == DIALECT_DOTNET && walk->after_call)
        traced->frame_size = trace_frame_size(&code, pc - start);
    map_deinit(&code.chunks_read);
}

static const struct traced *find_traced(struct runtime_walk *each,
                                        const struct listed_piece *listed)
{
    struct jit *jit = each->guest->state;
    const struct walk *walk = each->walk;
    uint32_t record = listed->piece ? listed->piece->record : 0;
    if (jit->traced.count == MOST_RULES)
        forget_rules(jit);
    struct map_slot *slot =
        map_put(&jit->places, table_key(walk->state.registers.pc, walk->after_call));
    if (!slot->number || jit->traced.items[slot->number - 1].record != record) {
        struct traced traced = {{.kind = RULE_NONE}, NO_FRAME_SIZE, record};
        trace_code(each, listed, &traced);
        VEC_PUSH(&jit->traced, traced);
        slot->number = jit->traced.count;
    }
    return &jit->traced.items[slot->number - 1];
}

/* RULE_NONE leaves it to the unwinder, which drops a chain of records if it does not hold. */
static struct rule choose_rule(struct runtime_walk *each, const struct listed_piece *listed,
                               bool *replaced)
{
    enum dialect dialect = ((struct jit *)each->guest->state)->naming.dialect;
    const struct walk *walk = each->walk;
    struct rule rule = {.kind = RULE_NONE};
    if (!walk->state.arch->decode)
        return rule;
    /* On aarch64 a record can be anywhere in its frame, so only the code tells the caller's sp. */
    bool record_will_do = walk->state.arch->call_pushes || dialect || walk->loose_sp;
    /* V8's code makes one call without a frame record: to the builtin that builds it. */
    bool has_record = (dialect == DIALECT_NODE && walk->after_call && each->output->count > 1 &&
                       state_knows(&walk->state, walk->state.arch->fp)) ||
                      (record_will_do && frames_record_is_certain(walk));
    if (!has_record && !walk->loose_sp) {
        const struct traced *traced = find_traced(each, listed);
        if (traced->rule.kind != RULE_NONE && evidence_bears_out(walk, &traced->rule))
            rule = traced->rule;
        *replaced = frames_is_replaced(walk, traced->frame_size, &rule);
        has_record = dialect == DIALECT_DOTNET && frames_ends_at_record(walk, &rule);
    }
    bool assumed = has_record ? dialect || listed->piece : dialect && rule.kind == RULE_NONE;
    return assumed ? frames_assume(walk, !has_record) : rule;
}

static Pb__StackEnd step(struct runtime_walk *each)
{
    struct jit *jit = each->guest->state;
    struct naming *naming = &jit->naming;
    struct walk *walk = each->walk;
    const struct site *site = &walk->site;
    /* V8's builtins are in Node's own file, with no unwind tables. */
    bool builtin = !site_is_generated(site);
    if (builtin && (naming->dialect != DIALECT_NODE ||
                    dialect_of_path(site->mapping->binary->path) != DIALECT_NODE))
        return GUIDE_PASS;
    uint64_t address = walk->state.registers.pc - walk->after_call, time_ns = each->record->time_ns;
    struct listed_piece listed = naming_find(naming, address, time_ns);
    jit->sampled = true;
    struct frame frame = builtin && !listed.piece
                             ? (struct frame){site->mapping->binary, site->place - walk->after_call}
                             : naming_frame(naming, &listed, address, time_ns);
    bool replaced = false;
    struct rule rule = choose_rule(each, &listed, &replaced);
    if (!replaced && !runtime_add(each, frame))
        return END(DEPTH);
    return rule.kind == RULE_NONE ? GUIDE_PASS : unwind_step_by(walk, &rule);
}

const struct runtime jit_runtime = {
    .module = "[jit]",
    .reads_memory = true,
    .steps_bare_code = true,
    .recognise = recognise,
    .mapped = mapped,
    .destroy = destroy,
    .forget_frames = forget_frames,
    .settle = settle,
    .step = step,
};
