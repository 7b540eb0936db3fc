#include "agentd/runtime/hotspot/blobs.h"

#define FREE_SEGMENT 0xff
#define MOST_HOPS 4096
#define MOST_FRAME_WORDS (64 * KIB)
#define PC_DESC_SIZE ((size_t)16)
#define MOST_RECORDS (128 * KIB)
#define MOST_INLINED 64
#define MOST_STUBS 2048
#define BLOB_NAME_SIZE 64

static bool read_identity(const struct jvm *jvm, uint64_t start, bool is_method,
                          struct blob_identity *identity)
{
    *identity =
        (struct blob_identity){jvm_u64(jvm, start, BLOB_NAME), jvm_u32(jvm, start, BLOB_SIZE),
                               is_method ? jvm_u32(jvm, start, CODE_ID) : 0};
    return (uint8_t)jvm_u16(jvm, start - jvm->layout.fields[BLOCK_SIZEOF], BLOCK_USED);
}

bool blob_is_current(struct jvm *jvm, struct blob *blob, uint64_t since_ns)
{
    if (blob->gone || blob->checked_ns >= since_ns)
        return !blob->gone;
    struct blob_identity identity;
    bool used = read_identity(jvm, blob->start, blob->kind == BLOB_METHOD, &identity);
    bool same = memcmp(&identity, &blob->identity, sizeof(identity)) == 0;
    if (used && same) {
        blob->checked_ns = now_ns();
        return true;
    }
    if (!identity.name && jvm_has_gone(jvm))
        return blob->checked_ns + RECENT_NS >= jvm->sample_ns;
    if (used)
        jvm_note_change(jvm, blob->checked_ns);
    blob->gone = true;
    return false;
}

/* Java 9 to 22 have pointers where the others have offsets. */
static uint64_t read_place(const struct jvm *jvm, uint64_t start, enum field field)
{
    unsigned version = jvm->layout.version;
    return version > 8 && version < 23 ? jvm_u64(jvm, start, field)
                                       : start + jvm_u32(jvm, start, field);
}

static void read_method_parts(const struct jvm *jvm, struct blob *blob)
{
    uint64_t start = blob->start;
    blob->method = jvm_u64(jvm, start, CODE_METHOD);
    blob->saved_pc = jvm_u32(jvm, start, CODE_SAVED_PC);
    blob->stubs = start + jvm_u32(jvm, start, CODE_STUBS);
    blob->deopt = read_place(jvm, start, CODE_DEOPT);
    blob->deopt_handle = read_place(jvm, start, CODE_DEOPT_HANDLE);
    uint32_t pcs = jvm_u32(jvm, start, CODE_PCS), pcs_end;
    if (jvm->layout.version < 23) {
        blob->pcs = start + pcs;
        pcs_end = jvm_u32(jvm, start, CODE_PCS_LIMIT);
        blob->scopes = read_place(jvm, start, CODE_SCOPES);
        blob->metadata = start + jvm_u32(jvm, start, CODE_METADATA);
    } else { /* these have left the code cache */
        uint64_t tables = jvm_u64(jvm, start, CODE_PCS_LIMIT);
        blob->pcs = tables + pcs;
        pcs_end = jvm_u32(jvm, start, CODE_SCOPES);
        blob->scopes = tables + pcs_end;
        blob->metadata = jvm->layout.version < 25 ? blob->end + jvm_u16(jvm, start, CODE_METADATA)
                                                  : jvm_u64(jvm, start, CODE_METADATA) +
                                                        jvm_u32(jvm, start, BLOB_RELOCATIONS);
    }
    blob->pc_count = (uint32_t)MIN((pcs_end - MIN(pcs, pcs_end)) / PC_DESC_SIZE, MOST_RECORDS);
}

static enum blob_kind kind_of(const char *name)
{
    static const struct {
        char part[15];
        uint8_t kind;
    } kinds[] = {{"nmethod", BLOB_METHOD},    {"Interpreter", BLOB_INTERPRETER},
                 {"adapters", BLOB_ADAPTER},  {"xception", BLOB_THROWER},
                 {"Deopt", BLOB_DEOPTIMIZER}, {"UncommonTrap", BLOB_DEOPTIMIZER}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strstr(name, kinds[i].part))
            return kinds[i].kind;
    }
    return BLOB_STUB;
}

static struct blob *read_blob(struct jvm *jvm, uint64_t start)
{
    char name[BLOB_NAME_SIZE] = "nmethod";
    uint64_t name_address = jvm_u64(jvm, start, BLOB_NAME);
    if ((!name_address || name_address != jvm->nmethod_name) &&
        !runtime_read_string(jvm->guest, name_address, name, sizeof(name)))
        return NULL;
    uint32_t frame_words = jvm_u32(jvm, start, BLOB_FRAME);
    struct blob *blob = jvm_allocate(jvm, sizeof(*blob));
    *blob = (struct blob){.checked_ns = now_ns(),
                          .start = start,
                          .code = read_place(jvm, start, BLOB_CODE),
                          .end = start + jvm_u32(jvm, start, BLOB_DATA),
                          .kind = kind_of(name),
                          .frame_size =
                              frame_words < MOST_FRAME_WORDS ? frame_words * (uint32_t)WORD : 0};
    if (blob->kind == BLOB_METHOD) {
        jvm->nmethod_name = name_address;
        read_method_parts(jvm, blob);
        blob->serial = ++jvm->last_blob;
        blob->first_seen_ns = blob->checked_ns;
        blob->doubtful = jvm->sample_ns < jvm->wary_until_ns;
    }
    return read_identity(jvm, start, blob->kind == BLOB_METHOD, &blob->identity) ? blob : NULL;
}

/* Each byte of the map says how many segments to go back, and is 0 at the start of a block. */
static uint64_t find_start(const struct jvm *jvm, uint64_t address)
{
    const struct heap *heap = layout_heap(&jvm->layout, address);
    uint64_t segment = heap ? (address - heap->start) >> heap->shift : 0;
    for (size_t hops = 0; heap && hops < MOST_HOPS; hops++) {
        uint8_t back;
        if (!runtime_read(jvm->guest, heap->map + segment, &back, 1) || back == FREE_SEGMENT ||
            back > segment)
            break;
        if (!back)
            return heap->start + (segment << heap->shift) + jvm->layout.fields[BLOCK_SIZEOF];
        segment -= back;
    }
    return 0;
}

static bool holds(struct jvm *jvm, struct blob *blob, uint64_t address, uint64_t since_ns)
{
    return blob && address >= blob->code && address < blob->end &&
           blob_is_current(jvm, blob, since_ns);
}

struct blob *blob_at(struct jvm *jvm, uint64_t address, uint64_t since_ns)
{
    /* The map also remembers the last blob found in each small stretch, under an odd key. */
    uint64_t stretch = address >> 8 | 1;
    struct blob *blob = map_pointer(&jvm->blobs, stretch);
    if (holds(jvm, blob, address, since_ns))
        return blob;
    uint64_t start = find_start(jvm, address);
    if (!start || start % WORD)
        return NULL;
    blob = map_pointer(&jvm->blobs, start);
    if (!holds(jvm, blob, address, since_ns)) {
        if (blob)
            blob->gone = true;
        blob = map_put(&jvm->blobs, start)->pointer = read_blob(jvm, start);
    }
    map_put(&jvm->blobs, stretch)->pointer = blob;
    return holds(jvm, blob, address, since_ns) ? blob : NULL;
}

static bool read_records(struct jvm *jvm, struct blob *blob)
{
    AUTO_FREE uint8_t *stored = xrealloc(NULL, blob->pc_count + 1, PC_DESC_SIZE);
    if (jvm->kept > 2 * JVM_BUDGET ||
        !runtime_read(jvm->guest, blob->pcs, stored, blob->pc_count * PC_DESC_SIZE))
        return false;
    blob->records = jvm_allocate(jvm, (blob->pc_count + 1) * sizeof(*blob->records));
    for (size_t i = 0; i < blob->pc_count; i++)
        memcpy(&blob->records[i], stored + i * PC_DESC_SIZE, sizeof(*blob->records));
    return true;
}

const struct pc_record *blob_find_record(struct jvm *jvm, struct blob *blob, uint64_t address)
{
    if (!blob->records && !read_records(jvm, blob))
        return NULL;
    size_t low = 0;
    for (size_t high = blob->pc_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (blob->records[middle].offset < (int64_t)(address - blob->code))
            low = middle + 1;
        else
            high = middle;
    }
    return &blob->records[low];
}

static uint64_t scope_key(const struct blob *blob, uint32_t scope)
{
    return (uint64_t)scope << 31 | (blob->serial & INT32_MAX);
}

const struct chain *blob_scope_frames(struct jvm *jvm, const struct blob *blob, uint32_t scope)
{
    struct {
        uint32_t scope;
        struct frame frame;
    } unseen[MOST_INLINED];
    size_t count = 0;
    const struct chain *chain = NULL;
    while (scope && !(chain = map_pointer(&jvm->scopes, scope_key(blob, scope)))) {
        uint8_t bytes[15];
        if (count == MOST_INLINED ||
            !runtime_read(jvm->guest, blob->scopes + scope, bytes, sizeof(bytes)))
            return NULL;
        struct cursor fields = cursor_over(bytes, sizeof(bytes));
        uint32_t outer = jvm_number(jvm, &fields);
        uint64_t slot = blob->metadata + (jvm_number(jvm, &fields) - 1) * WORD;
        uint32_t bytecode_after = jvm_number(jvm, &fields); /* 0 at the method's entry */
        const struct method *method =
            method_at(jvm, outer ? runtime_read_u64(jvm->guest, slot) : blob->method);
        if (!method)
            return NULL;
        unseen[count].scope = scope;
        unseen[count++].frame =
            method_frame(jvm, method, (uint16_t)(MAX(bytecode_after, 1) - 1), outer);
        scope = outer;
    }
    while (count--) {
        chain = jvm_chain(jvm, unseen[count].frame, chain);
        map_put(&jvm->scopes, scope_key(blob, unseen[count].scope))->pointer = (void *)chain;
    }
    return chain;
}

/* The exported tables lack StubCodeDesc, so an entry counts only if it lies within the blob. */
struct frame blob_stub_frame(const struct jvm *jvm, const struct blob *blob, uint64_t address,
                             uint64_t *start)
{
    char text[BLOB_NAME_SIZE];
    uint64_t entry[6] = {0};
    const uint64_t *range = entry + (jvm->layout.version > 8 ? 3 : 4);
    *start = blob->code;
    runtime_read_string(jvm->guest, blob->identity.name, text, sizeof(text));
    if (strstr(text, "StubRoutines") && jvm->layout.stub_list)
        entry[0] = runtime_read_u64(jvm->guest, jvm->layout.stub_list);
    for (size_t i = 0; i < MOST_STUBS && entry[0]; i++) {
        if (runtime_read(jvm->guest, entry[0], entry, sizeof(entry)) && range[0] >= blob->start &&
            range[0] <= address && address < range[1] && range[1] <= blob->end) {
            runtime_read_string(jvm->guest, entry[2], text, sizeof(text));
            *start = range[0];
            break;
        }
    }
    return runtime_frame(jvm->guest, *text ? text : "[stub]", "", 0, false);
}
