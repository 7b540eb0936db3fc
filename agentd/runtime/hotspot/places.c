#include "agentd/runtime/hotspot/places.h"

static uint64_t address_of(const struct blob *blob, const struct pc_record *record)
{
    return blob->code + (uint64_t)record->offset;
}

/*
 * Normally only calls and safepoints have records. Between a loop's last one and its end, the next
 * is for whatever follows the loop, which may be another method.
 */
static bool ends_loop(const struct jvm *jvm, const struct blob *blob, uint64_t pc,
                      const struct pc_record *next)
{
    if (next == blob->records || !next[-1].scope || jvm->layout.records_everything)
        return false;
    uint64_t start = follow_loop(jvm, blob, pc, next->scope ? address_of(blob, next) : blob->end);
    return start && start <= address_of(blob, next - 1);
}

static bool describe_compiled(struct jvm *jvm, struct place *place, uint64_t pc, bool after_call)
{
    struct blob *blob = place->blob;
    if (after_call && (pc == blob->deopt || pc == blob->deopt_handle) && blob->pc_count) {
        place->kind = PLACE_DEOPTIMIZED;
        return true;
    }
    /* A record is for the instructions that come before its address. */
    const struct pc_record *record = blob_find_record(jvm, blob, pc + !after_call);
    if (!record)
        return false;
    uint64_t last = 0, target;
    bool exact = after_call && address_of(blob, record) == pc;
    if (exact)
        place->way = follow_frame_size(blob->frame_size);
    else if (!after_call || follow_call(jvm, pc, &target))
        place->way = follow_code(jvm, blob, pc, after_call, &last);
    else
        return false;
    /* A call to the interpreter passes through a stub in the caller itself. */
    if (pc >= blob->stubs && last && blob->pc_count)
        return true;
    bool in_prologue = place->way.sp.offset < (int32_t)blob->frame_size && !last;
    if (!exact && ends_loop(jvm, blob, pc, record))
        record--;
    if (record->scope && !in_prologue && (!last || address_of(blob, record) <= last))
        return (place->frames = blob_scope_frames(jvm, blob, record->scope));
    const struct method *method = method_at(jvm, blob->method);
    if (method)
        place->frames =
            jvm_chain(jvm, method_frame(jvm, method, in_prologue ? 0 : NO_BYTECODE, false), NULL);
    return method;
}

static void describe_interpreted(struct jvm *jvm, struct place *place, uint64_t pc, bool after_call)
{
    uint64_t last;
    place->kind = PLACE_INTERPRETED;
    if (after_call)
        return;
    if (!jvm->entries) {
        jvm->entries = jvm_allocate(jvm, MOST_ENTRY_CODES * sizeof(*jvm->entries));
        follow_find_entries(jvm, jvm->entries);
    }
    if (follow_entry(jvm->entries, pc, &place->way))
        place->kind = PLACE_ENTERING;
    else
        place->way = follow_code(jvm, place->blob, pc, false, &last);
}

static bool describe_stub(struct jvm *jvm, struct place *place, uint64_t pc, bool after_call)
{
    uint64_t start, unused;
    if (after_call && !follow_call(jvm, pc, &unused))
        return false;
    place->kind = PLACE_STUB;
    place->way = follow_code(jvm, place->blob, pc, after_call, &unused);
    place->frames =
        jvm_chain(jvm, blob_stub_frame(jvm, place->blob, pc - after_call, &start), NULL);
    place->stub_offset = (uint32_t)(start - place->blob->start);
    return true;
}

static struct place *describe(struct jvm *jvm, struct blob *blob, uint64_t pc, bool after_call)
{
    struct place place = {.blob = blob};
    if (!place.blob)
        return NULL;
    if (place.blob->kind == BLOB_INTERPRETER)
        describe_interpreted(jvm, &place, pc, after_call);
    else if (!(place.blob->kind == BLOB_METHOD ? describe_compiled : describe_stub)(jvm, &place, pc,
                                                                                    after_call))
        return NULL;
    return memcpy(jvm_allocate(jvm, sizeof(place)), &place, sizeof(place));
}

const struct place *place_at(struct jvm *jvm, uint64_t pc, bool after_call)
{
    if (!layout_heap(&jvm->layout, pc) || pc > INT64_MAX / 2)
        return NULL;
    /*
     * A return address and the frame's size bear out that a caller is still the same code. Nothing
     * bears that out for the innermost frame, so its blob must be unchanged since the sample.
     */
    uint64_t since_ns = after_call ? jvm->callers_trusted_ns : jvm->sample_ns;
    uint64_t key = pc << 1 | after_call;
    struct place *place = map_pointer(&jvm->places, key);
    if (place && place->checked_ns >= since_ns)
        return place;
    if (!place || !blob_is_current(jvm, place->blob, since_ns)) {
        place = describe(jvm, blob_at(jvm, pc, since_ns), pc, after_call);
        if (!place)
            return NULL;
        map_put(&jvm->places, key)->pointer = place;
    }
    const struct blob *blob = place->blob;
    if (blob->doubtful && jvm->sample_ns < blob->first_seen_ns)
        return NULL;
    /* The interpreter and the stubs stay for good. */
    place->checked_ns = blob->kind == BLOB_METHOD ? blob->checked_ns : UINT64_MAX;
    return place;
}
