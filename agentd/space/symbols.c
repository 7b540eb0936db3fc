#include "agentd/space/symbols.h"

#include <string.h>

#define ENTRY_OVERHEAD 48

/* Where hashes collide, these two go on to the next key. */
const char *symbols_intern_text(struct symbols *symbols, const char *text)
{
    char padded[SYMBOL_TEXT_LIMIT + sizeof(uint64_t)];
    size_t length = strnlen(text, SYMBOL_TEXT_LIMIT);
    memset(mempcpy(padded, text, length), 0, sizeof(uint64_t));
    for (uint64_t key = map_hash_words(padded, roundup(length, sizeof(uint64_t)));; key++) {
        struct map_slot *slot = map_put(&symbols->texts, key);
        if (!slot->pointer) {
            slot->pointer = xstrdup(padded);
            symbols->bytes += length + ENTRY_OVERHEAD;
        }
        if (strcmp(slot->pointer, padded) == 0)
            return slot->pointer;
    }
}

static uint64_t append(struct symbols *symbols, struct symbol symbol)
{
    symbol.start = symbols->end;
    symbols->end += symbol.size;
    VEC_PUSH(&symbols->list, symbol);
    symbols->bytes += sizeof(symbol) + ENTRY_OVERHEAD;
    return symbol.start;
}

uint64_t symbols_add(struct symbols *symbols, struct symbol symbol)
{
    symbol.name = symbols_intern_text(symbols, symbol.name);
    symbol.file = symbols_intern_text(symbols, symbol.file);
    symbols->bytes += symbol.code ? pb__code__get_packed_size(symbol.code) : 0;
    return append(symbols, symbol);
}

uint64_t symbols_intern(struct symbols *symbols, struct symbol symbol)
{
    symbol.name = symbols_intern_text(symbols, symbol.name);
    symbol.file = symbols_intern_text(symbols, symbol.file);
    uint64_t words[] = {(uintptr_t)symbol.name, (uintptr_t)symbol.file,
                        (uint64_t)symbol.line << 1 | symbol.inlined};
    for (uint64_t key = map_hash_words(words, sizeof(words));; key++) {
        struct map_slot *slot = map_put(&symbols->by_content, key);
        if (!slot->number) {
            symbol.size = 1;
            append(symbols, symbol);
            slot->number = symbols->list.count;
        }
        const struct symbol *known = &symbols->list.items[slot->number - 1];
        if (known->name == symbol.name && known->file == symbol.file &&
            known->line == symbol.line && known->inlined == symbol.inlined)
            return known->start;
    }
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t offset)
{
    size_t low = 0, high = symbols->list.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (symbols->list.items[middle].start <= offset)
            low = middle;
        else
            high = middle;
    }
    return &symbols->list.items[low];
}

void symbols_destroy(struct symbols *symbols)
{
    if (!symbols)
        return;
    MAP_FOREACH(slot, &symbols->texts)
        free(slot->pointer);
    map_deinit(&symbols->texts);
    map_deinit(&symbols->parts);
    map_deinit(&symbols->by_content);
    VEC_FOREACH(symbol, &symbols->list)
        pb__code__free_unpacked(symbol->code, NULL);
    VEC_DEINIT(&symbols->list);
    free(symbols);
}
