#include "agentd/runtime/hotspot/threads.h"

#include "agentd/runtime/utf8.h"

#define ACC_STATIC 8
#define FIELD_BYTES 2048
#define ARRAY_DATA 4
#define LONGEST_NAME 128
#define ROOT_WORDS 96
/* Thread-local storage lies between a stack's base and its first frame. */
#define ROOT_DISTANCE (64 * KIB)

struct java_field {
    uint32_t access, name, offset;
};

static struct java_field next_field(const struct jvm *jvm, struct cursor *bytes)
{
    struct java_field field;
    if (jvm->layout.fields[CLASS_FIELD_COUNT]) {
        field.access = cursor_u16(bytes);
        field.name = cursor_u16(bytes);
        cursor_u32(bytes);
        field.offset = cursor_u32(bytes) >> 2;
        return field;
    }
    /* From Java 21 they are a stream of numbers, and three of the flags each add another. */
    field.name = jvm_number(jvm, bytes);
    jvm_number(jvm, bytes);
    field.offset = jvm_number(jvm, bytes);
    field.access = jvm_number(jvm, bytes);
    for (int extra = __builtin_popcount(jvm_number(jvm, bytes) & 0x15); extra; extra--)
        jvm_number(jvm, bytes);
    return field;
}

/* The offset of the instance field with that name, or for NULL the lowest one; else 0. */
static uint32_t field_offset(const struct jvm *jvm, enum field class_field, const char *wanted)
{
    uint8_t table[FIELD_BYTES];
    char name[NAME_SIZE];
    uint64_t holder = jvm_u64(jvm, 0, class_field), pool = jvm_u64(jvm, holder, CLASS_POOL);
    if (!runtime_read(jvm->guest, jvm_u64(jvm, holder, CLASS_FIELDS) + ARRAY_DATA, table,
                      sizeof(table)))
        return 0;
    struct cursor bytes = cursor_over(table, sizeof(table));
    uint32_t count = jvm_u16(jvm, holder, CLASS_FIELD_COUNT), found = 0;
    if (!jvm->layout.fields[CLASS_FIELD_COUNT]) {
        count = jvm_number(jvm, &bytes);
        jvm_number(jvm, &bytes);
    }
    for (; count && !bytes.failed; count--) {
        struct java_field field = next_field(jvm, &bytes);
        if (!(field.access & ACC_STATIC) && (!found || field.offset < found) &&
            (!wanted || (jvm_pool_symbol(jvm, pool, field.name, name) && !strcmp(name, wanted))))
            found = field.offset;
    }
    return found;
}

static uint64_t read_reference(const struct jvm *jvm, uint64_t address, bool narrow)
{
    if (!narrow)
        return runtime_read_u64(jvm->guest, address);
    uint64_t value = runtime_read_u32(jvm->guest, address);
    return jvm_u64(jvm, 0, OOP_BASE) + (value << jvm_u32(jvm, 0, OOP_SHIFT) % 32);
}

/* False for a control character: an object that has just moved leaves noise behind. */
static bool to_utf8(struct cursor units, bool wide, char *text)
{
    while (cursor_left(&units)) {
        unsigned unit = wide ? cursor_u16(&units) : cursor_u8(&units);
        if (unit < ' ')
            return false;
        if (unit >> 10 == 0xd800 >> 10)
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (cursor_u16(&units) & 0x3ffU));
        text = utf8_put(text, unit);
    }
    *text = '\0';
    return true;
}

static bool read_string(const struct jvm *jvm, const struct object_layout *objects, uint64_t field,
                        bool narrow, char text[NAME_SIZE])
{
    uint64_t string = read_reference(jvm, field, narrow);
    uint64_t array = read_reference(jvm, string + objects->string_value, narrow);
    size_t size = runtime_read_u32(jvm->guest, array + objects->header);
    bool wide = !objects->string_coder ||
                (uint8_t)runtime_read_u32(jvm->guest, string + objects->string_coder);
    size *= objects->string_coder ? 1 : 2;
    uint64_t data = objects->header + sizeof(uint32_t);
    data = jvm->layout.version < 23 ? roundup(data, WORD) : data;
    uint8_t units[LONGEST_NAME];
    return size && size <= sizeof(units) && runtime_read(jvm->guest, array + data, units, size) &&
           to_utf8(cursor_over(units, size), wide, text);
}

bool threads_java_name(const struct jvm *jvm, struct object_layout *objects, uint64_t thread,
                       char name[NAME_SIZE])
{
    uint64_t object = jvm_u64(jvm, thread, THREAD_OBJECT);
    if (!object)
        return false;
    if (!objects->thread_native || !objects->header)
        *objects = (struct object_layout){
            field_offset(jvm, THREAD_CLASS, "name"), field_offset(jvm, THREAD_CLASS, "eetop"),
            field_offset(jvm, STRING_CLASS, "value"), field_offset(jvm, STRING_CLASS, "coder"),
            field_offset(jvm, STRING_CLASS, NULL)};
    /* The object points back to its thread. Later versions hold it through a handle. */
    if (runtime_read_u64(jvm->guest, object + objects->thread_native) != thread)
        object = runtime_read_u64(jvm->guest, object);
    uint64_t field = object + objects->thread_name;
    return runtime_read_u64(jvm->guest, object + objects->thread_native) == thread &&
           (read_string(jvm, objects, field, true, name) ||
            read_string(jvm, objects, field, false, name));
}

/* Not every thread has this field, so what it points to must look like one of the JVM's names. */
static bool read_own_name(const struct jvm *jvm, uint64_t thread, char name[NAME_SIZE])
{
    uint64_t vtable = jvm->layout.watcher_vtable;
    if (vtable && runtime_read_u64(jvm->guest, thread) == vtable + 2 * WORD)
        return memcpy(name, "VM Periodic Task Thread", sizeof("VM Periodic Task Thread"));
    runtime_read_string(jvm->guest, jvm_u64(jvm, thread, THREAD_NAME), name, LONGEST_NAME);
    size_t length = 0;
    while (name[length] >= ' ' && name[length] <= '~')
        length++;
    return !name[length] && length >= WORD && *name >= 'A' && *name <= 'Z';
}

/* No table lists the JVM's own threads, but each is passed its Thread, and saves it on its stack.
 */
bool threads_name_by_root(const struct jvm *jvm, struct object_layout *objects, uint64_t root,
                          char name[NAME_SIZE])
{
    for (size_t i = 1; i <= ROOT_WORDS; i++) {
        uint64_t thread = runtime_read_u64(jvm->guest, root - i * WORD);
        if (thread > ROOT_DISTANCE && thread % WORD == 0 &&
            jvm_u64(jvm, thread, THREAD_STACK) - root < ROOT_DISTANCE &&
            jvm_u64(jvm, thread, THREAD_STACK) % (4 * KIB) == 0 &&
            (threads_java_name(jvm, objects, thread, name) || read_own_name(jvm, thread, name)))
            return true;
    }
    return false;
}
