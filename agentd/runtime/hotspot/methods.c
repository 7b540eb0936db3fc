#include "agentd/runtime/hotspot/methods.h"

#define HAS_LINES 1
#define MOST_LINE_BYTES (64 * KIB)
#define LONG_LINE_STEP 0xff

struct java_class {
    uint64_t checked_ns;
    const char *name, *file; /* as java.util.Map$Entry and java/util/Map.java */
};

static const char *keep_text(struct jvm *jvm, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(jvm_allocate(jvm, size), text, size);
}

/* A hidden class has its address in its name, which would keep two runs from being compared. */
static void tidy_class_name(char *name)
{
    char *address = strstr(name, "+0x");
    if (address)
        *address = '\0';
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
}

static const struct java_class *class_of(struct jvm *jvm, uint64_t pool)
{
    struct java_class *known = map_pointer(&jvm->classes, pool);
    if (known && known->checked_ns >= jvm->classes_trusted_ns)
        return known;
    char name[NAME_SIZE], path[2 * NAME_SIZE];
    uint64_t holder = jvm_u64(jvm, pool, POOL_CLASS);
    if (!jvm_symbol(jvm, jvm_u64(jvm, holder, CLASS_NAME), name))
        return NULL;
    const char *package_end = strrchr(name, '/');
    size_t package = package_end ? (size_t)(package_end + 1 - name) : 0;
    memcpy(path, name, package);
    tidy_class_name(name);
    if (!known || strcmp(known->name, name) != 0) {
        uint16_t index =
            jvm_u16(jvm, jvm->layout.fields[POOL_VERSION] ? pool : holder, SOURCE_NAME);
        bool has_file = index && jvm_pool_symbol(jvm, pool, index, path + package);
        known = map_put(&jvm->classes, pool)->pointer = jvm_allocate(jvm, sizeof(*known));
        known->name = keep_text(jvm, name);
        known->file = has_file ? keep_text(jvm, path) : "";
    }
    known->checked_ns = now_ns();
    return known;
}

static int32_t signed_number(const struct jvm *jvm, struct cursor *bytes)
{
    uint32_t number = jvm_number(jvm, bytes);
    return (int32_t)(number >> 1 ^ -(number & 1));
}

/* Reads a whole table. Its rows need not be in order. */
static uint32_t find_line(const struct jvm *jvm, struct cursor *table, uint16_t bytecode)
{
    uint32_t at = 0, line = 0, best_at = 0, best = 0;
    for (uint8_t step; (step = cursor_u8(table));) {
        at += step == LONG_LINE_STEP ? (uint32_t)signed_number(jvm, table) : step >> 3U;
        line += step == LONG_LINE_STEP ? (uint32_t)signed_number(jvm, table) : step & 7U;
        if (at <= bytecode && at >= best_at) {
            best_at = at;
            best = line;
        }
    }
    return bytecode == NO_BYTECODE ? 0 : best;
}

/* The table of lines follows the bytecode, and only its own last byte marks its end. */
static struct method *complete(struct jvm *jvm, const struct method *seen, uint64_t body)
{
    char name[NAME_SIZE];
    if (!jvm_pool_symbol(jvm, jvm_u64(jvm, body, BODY_POOL), seen->name_index, name))
        return NULL;
    uint64_t start = seen->code + seen->code_size;
    size_t size = body + jvm_u32(jvm, body, BODY_WORDS) * WORD - start;
    size = jvm_u16(jvm, body, BODY_FLAGS) & HAS_LINES ? MIN(size, MOST_LINE_BYTES) : 0;
    AUTO_FREE uint8_t *lines = xrealloc(NULL, size + 1, 1);
    struct cursor table = cursor_over(lines, runtime_read(jvm->guest, start, lines, size) * size);
    find_line(jvm, &table, 0);
    size = (size_t)(table.at - lines);
    struct method *method = jvm_allocate(jvm, sizeof(*method) + size);
    *method = *seen;
    method->name = keep_text(jvm, name);
    method->lines_size = (uint32_t)size;
    memcpy(method->lines, lines, size);
    return method;
}

const struct method *method_at(struct jvm *jvm, uint64_t address)
{
    if (!address || address % WORD)
        return NULL;
    struct method *known = map_pointer(&jvm->methods, address);
    if (known && known->checked_ns >= jvm->classes_trusted_ns)
        return known;
    uint64_t body = jvm_u64(jvm, address, METHOD_BODY), pool = jvm_u64(jvm, body, BODY_POOL);
    struct method seen = {.holder = pool && pool % WORD == 0 ? class_of(jvm, pool) : NULL};
    if (!seen.holder)
        return known && known->checked_ns + RECENT_NS >= jvm->classes_trusted_ns &&
                       jvm_has_gone(jvm)
                   ? known
                   : NULL;
    seen.code = body + jvm->layout.fields[BODY_SIZEOF];
    seen.code_size = jvm_u16(jvm, body, BODY_CODE_SIZE);
    seen.name_index = jvm_u16(jvm, body, BODY_NAME);
    if (!known || known->holder != seen.holder || known->code != seen.code ||
        known->code_size != seen.code_size || known->name_index != seen.name_index) {
        if (known)
            jvm_note_change(jvm, known->checked_ns);
        known = map_put(&jvm->methods, address)->pointer = complete(jvm, &seen, body);
    }
    if (known)
        known->checked_ns = now_ns();
    return known;
}

struct frame method_frame(struct jvm *jvm, const struct method *method, uint16_t bytecode,
                          bool inlined)
{
    /* An address has 48 bits, of which the lowest is free here. */
    uint64_t key = ((uintptr_t)method | inlined) << 16 | bytecode;
    struct map_slot *slot = map_put(&jvm->frames, key);
    if (!slot->number) {
        char name[2 * NAME_SIZE];
        stpcpy(stpcpy(stpcpy(name, method->holder->name), "."), method->name);
        struct cursor table = cursor_over(method->lines, method->lines_size);
        struct frame frame = runtime_frame(jvm->guest, name, method->holder->file,
                                           find_line(jvm, &table, bytecode), inlined);
        jvm->names = frame.binary;
        jvm->kept += sizeof(*slot);
        slot->number = frame.offset + 1;
    }
    return (struct frame){jvm->names, slot->number - 1};
}
