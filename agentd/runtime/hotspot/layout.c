#include "agentd/runtime/hotspot/layout.h"

#include <stdio.h>

#define OLDEST_JAVA 8
#define NEWEST_JAVA 25
#define MOST_ENTRIES 8192
#define ABSENT UINT64_MAX
/* Before Java 9, HotSpot had version numbers of its own. */
#define HOTSPOT_OF_JAVA_8 25

struct struct_entry {
    uint64_t type, field, type_text;
    int32_t is_static;
    uint64_t offset, address;
};

struct type_entry {
    uint64_t type, parent;
    int32_t traits[3];
    uint64_t size;
};

#define FIRST_COUNTER 24

struct counter_entry {
    uint32_t size, name, traits[2], value;
};

static void note(struct layout *layout, struct guest *guest, uint64_t type, uint64_t field,
                 uint64_t value)
{
#define X(id, names) " " names " |"
    static const char wanted[] = LAYOUT_FIELDS(X);
#undef X
    char type_name[64], field_name[96] = "", key[sizeof(type_name) + sizeof(field_name) + 2];
    runtime_read_string(guest, type, type_name, sizeof(type_name));
    if (field)
        runtime_read_string(guest, field, field_name, sizeof(field_name));
    (void)snprintf(key, sizeof(key), " %s.%s ", type_name, field_name);
    const char *match = strstr(wanted, key);
    size_t index = 0;
    for (const char *at = wanted; match && at < match; at++)
        index += *at == '|';
    if (match && index < FIELD_COUNT)
        layout->fields[index] = value;
}

static void read_tables(struct layout *layout, struct guest *guest, uint64_t structs,
                        uint64_t types)
{
    memset(layout->fields, 0xff, sizeof(layout->fields));
    struct struct_entry field;
    for (size_t i = 0; i < MOST_ENTRIES; i++) {
        if (!runtime_read(guest, structs + i * sizeof(field), &field, sizeof(field)) || !field.type)
            break;
        note(layout, guest, field.type, field.field,
             field.is_static ? field.address : field.offset);
    }
    struct type_entry type;
    for (size_t i = 0; i < MOST_ENTRIES; i++) {
        if (!runtime_read(guest, types + i * sizeof(type), &type, sizeof(type)) || !type.type)
            break;
        note(layout, guest, type.type, 0, type.size);
    }
}

static bool read_heaps(struct layout *layout, struct guest *guest)
{
    const uint64_t *fields = layout->fields;
    uint64_t list = fields[HEAPS];
    layout->heap_count = 1;
    if (layout->version > 8) {
        list = runtime_read_u64(guest, list);
        layout->heap_count = MIN(runtime_read_u32(guest, list), COUNT_OF(layout->heaps));
        list = runtime_read_u64(guest, list + fields[LIST_DATA]);
    }
    for (size_t i = 0; i < layout->heap_count; i++) {
        uint64_t heap = runtime_read_u64(guest, list + i * sizeof(uint64_t));
        layout->heaps[i] = (struct heap){
            .start = runtime_read_u64(guest, heap + fields[HEAP_MEMORY] + fields[SPACE_LOW]),
            .end = runtime_read_u64(guest, heap + fields[HEAP_MEMORY] + fields[SPACE_LIMIT]),
            .map = runtime_read_u64(guest, heap + fields[HEAP_MAP] + fields[SPACE_LOW]),
            .shift = runtime_read_u32(guest, heap + fields[HEAP_SHIFT]) % 32};
    }
    return layout->heap_count;
}

/* The counters that jstat reads. Their format is the same in every version. */
static uint64_t find_counter(struct guest *guest, uint64_t start, const char *wanted)
{
    uint64_t at = start + runtime_read_u32(guest, start + FIRST_COUNTER);
    struct counter_entry entry;
    for (size_t i = 0;
         i < MOST_ENTRIES && runtime_read(guest, at, &entry, sizeof(entry)) && entry.size;
         i++, at += entry.size) {
        char name[32];
        runtime_read_string(guest, at + entry.name, name, sizeof(name));
        if (strcmp(name, wanted) == 0)
            return at + entry.value;
    }
    return 0;
}

static bool is_complete(struct layout *layout)
{
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (layout->fields[i] == ABSENT && i < RELEASE_PATCH)
            return false;
        layout->fields[i] = layout->fields[i] == ABSENT ? 0 : layout->fields[i];
    }
    return layout->version >= OLDEST_JAVA && layout->version <= NEWEST_JAVA;
}

bool layout_load(struct layout *layout, struct guest *guest, const struct mapping *libjvm)
{
    struct runtime_symbol symbols[] = {{.name = "gHotSpotVMStructs"},
                                       {.name = "gHotSpotVMTypes"},
                                       {.name = "_ZN12StubCodeDesc5_listE"},
                                       {.name = "_ZTV13WatcherThread"},
                                       {.name = "DebugNonSafepoints"}};
    runtime_find_symbols(libjvm, symbols, COUNT_OF(symbols));
    layout->stub_list = symbols[2].address;
    layout->watcher_vtable = symbols[3].address;
    layout->records_everything = (uint8_t)runtime_read_u32(guest, symbols[4].address);
    read_tables(layout, guest, runtime_read_u64(guest, symbols[0].address),
                runtime_read_u64(guest, symbols[1].address));
    layout->version = runtime_read_u32(guest, layout->fields[RELEASE_MAJOR]);
    if (layout->fields[RELEASE_PATCH] == ABSENT)
        layout->version = layout->version == HOTSPOT_OF_JAVA_8 ? 8 : 0;
    if (is_complete(layout) && read_heaps(layout, guest)) {
        layout->unloaded_classes = find_counter(
            guest, runtime_read_u64(guest, layout->fields[COUNTERS]), "java.cls.unloadedClasses");
        return true;
    }
    uint8_t byte;
    if (runtime_read(guest, libjvm->start, &byte, 1)) /* or it has gone, or that has said why */
        runtime_notice(guest, "%s, so its stacks have native frames only",
                       libjvm->binary->fd < 0
                           ? "its libjvm.so cannot be opened"
                           : "its JVM is not one that Sonde knows (HotSpot 8 to 25)");
    return false;
}

const struct heap *layout_heap(const struct layout *layout, uint64_t address)
{
    for (size_t i = 0; i < layout->heap_count; i++) {
        if (address >= layout->heaps[i].start && address < layout->heaps[i].end)
            return &layout->heaps[i];
    }
    return NULL;
}
