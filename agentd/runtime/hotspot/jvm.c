#include "agentd/runtime/hotspot/jvm.h"

#define PAGE (64 * KIB)

void *jvm_allocate(struct jvm *jvm, size_t size)
{
    size = roundup(size, WORD);
    jvm->kept += size;
    if (size > jvm->page_left) {
        jvm->page_left = MAX(size, PAGE);
        VEC_PUSH(&jvm->pages, xcalloc(1, jvm->page_left));
    }
    jvm->page_left -= size;
    return jvm->pages.items[jvm->pages.count - 1] + jvm->page_left;
}

void jvm_forget(struct jvm *jvm)
{
    struct map *maps[] = {&jvm->classes, &jvm->methods, &jvm->frames, &jvm->blobs, &jvm->places};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_deinit(maps[i]);
    VEC_FOREACH(page, &jvm->pages)
        free(*page);
    VEC_DEINIT(&jvm->pages);
    jvm->page_left = jvm->kept = 0;
    jvm->entries = NULL;
}

void jvm_note_change(struct jvm *jvm, uint64_t checked_ns)
{
    if (checked_ns + RECENT_NS < jvm->sample_ns)
        return;
    jvm->wary_until_ns = now_ns() + WARY_NS;
    jvm->trusted_ns = jvm->sample_ns;
}

uint64_t jvm_u64(const struct jvm *jvm, uint64_t base, enum field field)
{
    return runtime_read_u64(jvm->guest, base + jvm->layout.fields[field]);
}

uint32_t jvm_u32(const struct jvm *jvm, uint64_t base, enum field field)
{
    return runtime_read_u32(jvm->guest, base + jvm->layout.fields[field]);
}

uint16_t jvm_u16(const struct jvm *jvm, uint64_t base, enum field field)
{
    return (uint16_t)jvm_u32(jvm, base, field);
}

size_t jvm_symbol(const struct jvm *jvm, uint64_t symbol, char text[NAME_SIZE])
{
    size_t length = jvm_u16(jvm, symbol, SYMBOL_LENGTH);
    length = MIN(length, NAME_SIZE - 1);
    text[length] = '\0';
    bool read = runtime_read(jvm->guest, symbol + jvm->layout.fields[SYMBOL_BODY], text, length);
    return read && strlen(text) == length ? length : 0;
}

size_t jvm_pool_symbol(const struct jvm *jvm, uint64_t pool, uint32_t index, char text[NAME_SIZE])
{
    /* Up to Java 10 the lowest bit is a tag. */
    return jvm_symbol(jvm, jvm_u64(jvm, pool + index * WORD, POOL_SIZEOF) & ~UINT64_C(1), text);
}

uint32_t jvm_number(const struct jvm *jvm, struct cursor *bytes)
{
    /* From Java 20 on, no byte is 0. */
    uint32_t excluded = jvm->layout.version >= 20, sum = 0;
    for (unsigned shift = 0; shift < 30; shift += 6) {
        uint32_t byte = cursor_u8(bytes);
        sum += (byte - excluded) << shift;
        if (byte < 192)
            break;
    }
    return sum;
}
