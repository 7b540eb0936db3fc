#include "client/symbols/listing.h"

#include "client/symbols/decoder.h"
#include "client/symbols/index.h"
#include "client/symbols/label.h"
#include "client/symbols/listed.h"
#include "client/symbols/stubs.h"
#include "client/symbols/symbolizer.h"
#include "client/symbols/variables.h"
#include "common/elf_file.h"

#include <inttypes.h>

#define MAX_FUNCTION_SIZE (4 * MIB)

struct listing {
    const struct module *module;
    struct symbolizer symbolizer;
    struct decoder *decoder;
    struct table unit;
    uint32_t unit_number;
    GStringChunk *strings;
    struct map labels, files; /* a string's place in the outline or the unit -> one of `strings` */
    bool knows_data;          /* the two below have been read */
    struct table variables;
    struct map slots;
};

static struct error *open_code(struct listing *listing, const struct profile *profile)
{
    const struct module *module = listing->module;
    symbolizer_init(&listing->symbolizer, module_result(profile, module), module, NULL);
    if (module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL)
        return error_new("a result does not hold the kernel's code");
    if (module->kind == PB__MODULE_KIND__MODULE_KIND_RUNTIME && module->codes.count) {
        const char *processor = profile->streams.items[module->stream].header->host->architecture;
        return decoder_create(g_str_equal(processor, "aarch64") ? EM_AARCH64 : EM_X86_64,
                              &listing->decoder);
    }
    if (module->kind != PB__MODULE_KIND__MODULE_KIND_ELF)
        return error_new("it was interpreted, or compiled by a JIT that wrote no jitdump");
    GElf_Ehdr header;
    if (!gelf_getehdr(listing->symbolizer.sources.binary, &header))
        return error_new("the result lacks %s; `sonde finalize --search-dir DIR` can add it",
                         module->name);
    return decoder_create(header.e_machine, &listing->decoder);
}

struct error *listing_create(const struct profile *profile, uint32_t module,
                             struct listing **listing)
{
    *listing = NEW(struct listing);
    (*listing)->module = &profile->modules.items[module];
    (*listing)->unit_number = NO_INDEX;
    (*listing)->strings = g_string_chunk_new(16 * KIB);
    struct error *error = open_code(*listing, profile);
    if (error)
        listing_destroy(TAKE(*listing));
    return error;
}

void listing_destroy(struct listing *listing)
{
    if (!listing)
        return;
    symbolizer_deinit(&listing->symbolizer);
    decoder_destroy(listing->decoder);
    table_deinit(&listing->unit);
    g_string_chunk_free(listing->strings);
    map_deinit(&listing->labels);
    map_deinit(&listing->files);
    table_deinit(&listing->variables);
    stubs_free_slots(&listing->slots);
    free(listing);
}

uint64_t listing_address(const struct listing *listing, uint64_t offset)
{
    return symbolizer_address(&listing->symbolizer, offset);
}

static const char *label_of(struct listing *listing, const char *symbol)
{
    struct map_slot *slot = map_put(&listing->labels, (uintptr_t)symbol);
    if (!slot->pointer) {
        g_autofree char *label = label_of_symbol(listing->module, symbol);
        slot->pointer = g_string_chunk_insert_const(listing->strings, label);
    }
    return slot->pointer;
}

static const char *kept(struct listing *listing, const char *text)
{
    struct map_slot *slot = map_put(&listing->files, (uintptr_t)text);
    return slot->pointer = slot->pointer ?: g_string_chunk_insert_const(listing->strings, text);
}

static const char *name_of(struct listing *listing, const struct span *function,
                           const char *in_dwarf)
{
    const char *symbol = table_string(&listing->symbolizer.outline, function->value);
    if (*symbol || *in_dwarf)
        return label_of(listing, *symbol ? symbol : in_dwarf);
    g_autofree char *label =
        label_of_unnamed(listing->module, &listing->symbolizer.sources, function->start);
    return g_string_chunk_insert_const(listing->strings, label);
}

static char *name_branch(struct listing *listing, uint64_t address, const struct span *from)
{
    const struct span *function = spans_find(&listing->symbolizer.outline.code, address);
    if (!function)
        return NULL;
    const char *name = name_of(listing, function, "");
    if (address == function->start)
        return g_strdup(name);
    return g_strdup_printf("%s+0x%" PRIx64, function == from ? "" : name,
                           address - function->start);
}

static char *name_reference(struct listing *listing, uint64_t address)
{
    const struct symbolizer *symbolizer = &listing->symbolizer;
    if (!listing->knows_data) {
        variables_list(&symbolizer->sources, &listing->variables);
        stubs_read_slots(symbolizer->sources.binary, &symbolizer->outline, &listing->slots);
        listing->knows_data = true;
    }
    const char *slot = address == UINT64_MAX ? NULL : map_pointer(&listing->slots, address);
    if (slot) {
        g_autofree char *name = label_of_symbol(listing->module, slot);
        return g_strconcat(name, "@got", NULL);
    }
    if (spans_find(&listing->variables.code, address))
        return variables_name(&listing->variables, listing->module->name, address);
    return name_branch(listing, address, NULL);
}

static size_t find_origins(struct listing *listing, const struct span *function, uint64_t address,
                           struct origin *origins)
{
    uint32_t number = symbolizer_unit_at(&listing->symbolizer, address);
    if (number != listing->unit_number) {
        symbolizer_load_unit(&listing->symbolizer, listing->unit_number = number, &listing->unit);
        map_deinit(&listing->labels);
        map_deinit(&listing->files);
    }
    struct place places[MAX_NAMES_AT_LOCATION];
    size_t count = table_places_at(&listing->unit, address, places, COUNT_OF(places));
    for (size_t i = 0; i < count; i++) {
        const struct place *place = &places[count - 1 - i];
        origins[i].function =
            i ? label_of(listing, place->symbol) : name_of(listing, function, place->symbol);
        origins[i].file = kept(listing, place->file);
        origins[i].md5 = kept(listing, table_file_md5(&listing->unit, place->file));
        origins[i].line = place->line;
    }
    return count;
}

static struct cursor code_of(const struct listing *listing, const struct span *function)
{
    if (listing->symbolizer.listed) {
        const struct module_symbol *symbol = listed_symbol_at(listing->module, function->start);
        return symbol && symbol->code && symbol->start == function->start
                   ? cursor_over(symbol->code->instructions.data, symbol->size)
                   : (struct cursor){0};
    }
    struct cursor rest = elf_bytes_at(listing->symbolizer.sources.binary, function->start);
    return cursor_split(&rest, function->end - function->start);
}

uint64_t listing_each(struct listing *listing, uint64_t address, listed_fn *each, void *context)
{
    const struct span *function = spans_find(&listing->symbolizer.outline.code, address);
    if (!function || function->start > address ||
        function->end - function->start > MAX_FUNCTION_SIZE)
        return 0;
    struct cursor code = code_of(listing, function);
    if (!cursor_left(&code))
        return 0;
    struct origin origins[MAX_NAMES_AT_LOCATION];
    struct decoded decoded;
    for (uint64_t at = function->start; cursor_left(&code); at += decoded.size) {
        decoder_next(listing->decoder, &code, at, &decoded);
        /* A JIT's functions are laid out afresh, so only distances within one mean anything. */
        if (listing->symbolizer.listed) {
            decoded.reference = 0;
            if (decoded.branch - function->start >= function->end - function->start)
                decoded.branch = 0;
        }
        g_autofree char *target = decoded.branch ? name_branch(listing, decoded.branch, function)
                                  : decoded.reference ? name_reference(listing, decoded.reference)
                                                      : NULL;
        size_t count = find_origins(listing, function, at, origins);
        each(context, &(struct listed){at, decoded.size, decoded.text, decoded.branch, target ?: "",
                                       origins, count});
    }
    return function->end;
}
