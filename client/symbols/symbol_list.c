#include "client/symbols/symbol_list.h"

#include "client/symbols/demangle.h"

#include <glib.h>
#include <string.h>

#define PREFER_GREATER(a, b)                                                                       \
    do {                                                                                           \
        if ((a) != (b))                                                                            \
            return (a) > (b) ? -1 : 1;                                                             \
    } while (0)

/* glibc marks the aliases that it calls itself with a prefix. */
static size_t privacy(const char *name)
{
    return g_str_has_prefix(name, "__GI_") ? SIZE_MAX : strspn(name, "_");
}

/* By address, and the name that a programmer would call first. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    PREFER_GREATER(b->start, a->start);
    PREFER_GREATER(a->kind == SYMBOL_EXACT, b->kind == SYMBOL_EXACT);
    PREFER_GREATER(a->sized, b->sized);
    PREFER_GREATER(a->indirect, b->indirect);
    PREFER_GREATER(MIN(a->kind, SYMBOL_WEAK), MIN(b->kind, SYMBOL_WEAK));
    PREFER_GREATER(privacy(b->name), privacy(a->name));
    PREFER_GREATER(a->kind, b->kind);
    PREFER_GREATER(b->stem_length, a->stem_length);
    return strcmp(a->name, b->name);
}

static guint hash_stem(const void *key)
{
    const struct symbol *symbol = key;
    guint hash = 0;
    for (size_t i = 0; i < symbol->stem_length; i++)
        hash = hash * 33 + (uint8_t)symbol->name[i];
    return hash;
}

static gboolean same_stem(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return a->stem_length == b->stem_length && memcmp(a->name, b->name, a->stem_length) == 0;
}

/* Maps each name that lost to an alias to the winner, so that its clones can follow it. */
static GHashTable *find_renamed(const symbol_list *symbols)
{
    GHashTable *renamed = g_hash_table_new(hash_stem, same_stem);
    struct symbol *winner = symbols->items;
    VEC_FOREACH(symbol, symbols) {
        if (symbol->start != winner->start)
            winner = symbol;
        else if (!symbol->is_clone && !same_stem(symbol, winner))
            g_hash_table_insert(renamed, symbol, winner);
    }
    return renamed;
}

/* Where a symbol with no size ends; at its start if it is only a label in another function. */
static uint64_t infer_end(const struct symbol *symbol, uint64_t covered_until, uint64_t next_symbol,
                          const span_list *bounds)
{
    if (symbol->start < covered_until)
        return symbol->start;
    const struct span *frame = spans_find(bounds, symbol->start);
    uint64_t end = frame ? frame->end : spans_next_start(bounds, symbol->start);
    return MIN(MIN(end, next_symbol), symbol->end);
}

/* The next symbol after this one's aliases, and after the labels in its unwind entry. */
static const struct symbol *next_function(const struct symbol *symbol, const struct symbol *end,
                                          const span_list *bounds)
{
    const struct span *frame = symbol->sized ? NULL : spans_find(bounds, symbol->start);
    const struct symbol *next = symbol + 1;
    while (next < end && (next->start == symbol->start ||
                          (frame && next->start < frame->end && next->kind == SYMBOL_LABEL)))
        next++;
    return next;
}

void symbols_choose(symbol_list *symbols, const span_list *bounds, struct table *outline)
{
    if (!symbols->count)
        return;
    VEC_FOREACH(symbol, symbols) {
        symbol->stem_length =
            (uint32_t)(symbol->kind == SYMBOL_EXACT ? strlen(symbol->name)
                                                    : symbol_stem_length(symbol->name));
        symbol->is_clone = symbol->name[symbol->stem_length] == '.';
    }
    qsort(symbols->items, symbols->count, sizeof(struct symbol), compare_symbols);
    g_autoptr(GHashTable) renamed = find_renamed(symbols);

    const struct symbol *last = symbols->items + symbols->count;
    uint64_t covered_until = 0;
    for (const struct symbol *symbol = symbols->items, *next; symbol < last; symbol = next) {
        next = next_function(symbol, last, bounds);
        uint64_t end = symbol->sized ? symbol->end
                                     : infer_end(symbol, covered_until,
                                                 next < last ? next->start : UINT64_MAX, bounds);
        const struct symbol *named =
            (symbol->is_clone ? g_hash_table_lookup(renamed, symbol) : NULL) ?: symbol;
        spans_add(&outline->code, symbol->start, end,
                  table_add_string(outline, named->name, named->stem_length));
        covered_until = MAX(covered_until, end);
    }
}
