#include "agentd/runtime/hotspot/jvm.h"

#define PAGE (64 * KIB)
/* How long what was in use is taken to stay where it is. */
#define TRUST_NS (RECENT_NS / 2)
/* The same for a class while none is unloaded, if it can still be redefined. */
#define CLASS_TRUST_NS NS_PER_S
#define WARY_NS (10 * NS_PER_S)

void jvm_set_time(struct jvm *jvm, uint64_t sample_ns)
{
    bool wary = sample_ns < jvm->wary_until_ns;
    jvm->sample_ns = sample_ns;
    jvm->callers_trusted_ns = sample_ns - (wary ? 0 : MIN(sample_ns, TRUST_NS));
    jvm->classes_trusted_ns = jvm->callers_trusted_ns;
    uint64_t counter = jvm->layout.unloaded_classes;
    if (!counter || wary)
        return;
    uint64_t count = runtime_read_u64(jvm->guest, counter);
    if (count > jvm->unloaded_classes) {
        jvm->unloaded_classes = count;
        jvm->unloading_seen_ns = now_ns();
    }
    /* The count goes up a little before the classes' memory is given to others. */
    uint64_t settled_ns = MIN(jvm->unloading_seen_ns + TRUST_NS, sample_ns);
    if (jvm->agentless_ns + TRUST_NS < sample_ns && jvm->layout.fields[CAN_REDEFINE] &&
        !(uint8_t)jvm_u32(jvm, 0, CAN_REDEFINE))
        jvm->agentless_ns = sample_ns;
    jvm->classes_trusted_ns = jvm->agentless_ns + TRUST_NS < sample_ns
                                  ? MAX(sample_ns - MIN(sample_ns, CLASS_TRUST_NS), settled_ns)
                                  : settled_ns;
}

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

const struct chain *jvm_chain(struct jvm *jvm, struct frame frame, const struct chain *outer)
{
    struct chain *link = jvm_allocate(jvm, sizeof(*link));
    *link = (struct chain){frame, outer};
    return link;
}

void jvm_forget(struct jvm *jvm)
{
    struct map *maps[] = {&jvm->classes, &jvm->methods, &jvm->frames,
                          &jvm->blobs,   &jvm->scopes,  &jvm->places};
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
    jvm_set_time(jvm, jvm->sample_ns);
}

bool jvm_has_gone(const struct jvm *jvm)
{
    return !jvm_u64(jvm, 0, CALL_STUB_RETURN);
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
