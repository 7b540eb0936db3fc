/*
 * All that names come from: symbols, stubs, DWARF, Go's table and debug links. The input is a
 * binary, and may go on with a second ELF file, which stands for each that the first links to.
 * What is not ELF is read as a file of the cache of tables, and as the kernel's list.
 */
#include "client/symbols/demangle.h"
#include "client/symbols/dwarf_reader.h"
#include "client/symbols/go_units.h"
#include "client/symbols/outline.h"
#include "client/symbols/table_cache.h"
#include "client/symbols/variables.h"
#include "common/debug_files.h"
#include "common/io.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <glib.h>
#include <zlib.h>

#define MOST_UNITS 8
#define MOST_ADDRESSES 32
/* In a cached table: the place of a checksum of all the rest. */
#define CHECKSUM_AT 28

static void look_up(const struct table *table)
{
    for (size_t i = 0; i < MIN(table->code.count, MOST_ADDRESSES); i++) {
        const struct span *span = &table->code.items[i];
        struct place places[16];
        for (size_t at = table_places_at(table, span->start, places, COUNT_OF(places)); at--;) {
            fuzz_touch(places[at].symbol);
            fuzz_touch(table_file_md5(table, places[at].file));
        }
    }
}

/* Whatever the link says, it is looked for only in the scratch directory. */
static void follow(const struct debug_link *link, Elf *other)
{
    AUTO_FREE char *scratch = fuzz_path("");
    AUTO_CLOSE int root = open(scratch, O_PATH | O_CLOEXEC);
    struct debug_search search = {root, "/bin/app", (char *[]){"/debug", NULL}, NULL};
    AUTO(debug_file_deinit) struct debug_file file = {0};
    debug_link_follow(&search, link, search.binary_path, &file);
    free(search.refusal);
    fuzz_touch(debug_link_mismatch(link, other) ?: "");
}

static void follow_links(struct sources *sources, Elf *other)
{
    struct debug_link link;
    if (debug_link_separate(sources->binary, &link)) {
        follow(&link, other);
        sources->separate = other;
    }
    if (!elf_has_dwarf(sources->separate ?: sources->binary))
        return;
    sources->dwarf = sources->separate ?: sources->binary;
    if (debug_link_shared(sources->dwarf, &link)) {
        follow(&link, other);
        sources->shared = other;
    }
    AUTO(unit_roots_deinit) struct unit_roots roots = {.elf = sources->dwarf};
    for (size_t i = 0; i < MOST_UNITS && debug_link_split(&roots, &link); i++) {
        follow(&link, other);
        if (link.split_id != UINT64_MAX)
            map_put(&sources->splits, link.split_id)->pointer = other;
    }
}

static void read_units(const struct sources *sources, struct table *outline)
{
    struct dwarf_reader *dwarf = sources->dwarf ? dwarf_reader_create(sources) : NULL;
    if (dwarf)
        dwarf_reader_list_units(dwarf, &outline->units);
    if (sources->has_go_table)
        go_units_list(&sources->go, &outline->units);
    spans_seal(&outline->units);
    for (size_t i = 0; i < MIN(outline->units.count, MOST_UNITS); i++) {
        uint32_t number = outline->units.items[i].value;
        AUTO(table_deinit) struct table unit = {0};
        if (number < FIRST_GO_UNIT)
            dwarf_reader_read_unit(dwarf, number, outline, &unit);
        else
            go_unit_read(&sources->go, go_function_data(&sources->go), number, &unit);
        look_up(&unit);
    }
    dwarf_reader_destroy(dwarf);
}

static void read_binary(Elf *binary, Elf *other)
{
    AUTO(sources_deinit) struct sources sources = {.fd = -1, .binary = binary};
    sources.has_go_table = go_table_init(&sources.go, binary);
    follow_links(&sources, other);
    AUTO(table_deinit) struct table outline = {0}, variables = {0};
    outline_from_elf(binary, sources.separate, &outline);
    for (size_t i = 0; i < MIN(outline.code.count, MOST_ADDRESSES); i++)
        g_free(symbol_demangle(table_string(&outline, outline.code.items[i].value)));
    read_units(&sources, &outline);
    variables_list(&sources, &variables);
    VEC_FOREACH(span, &variables.code)
        g_free(variables_name(&variables, "app", span->end - 1));
}

static void read_cache(uint8_t *file, size_t size)
{
    const size_t rest = CHECKSUM_AT + sizeof(uint32_t);
    if (size >= rest) {
        uint32_t sum = (uint32_t)crc32_z(crc32_z(0, file, CHECKSUM_AT), file + rest, size - rest);
        memcpy(file + CHECKSUM_AT, &sum, sizeof(sum));
    }
    const struct digest source = {0};
    AUTO(table_cache_deinit) struct table_cache cache;
    table_cache_init(&cache, &source, 1);
    REQUIRE(ftruncate(cache.fd, 0) == 0 && write_all(cache.fd, file, size));
    table_cache_deinit(&cache);
    table_cache_init(&cache, &source, 1);
    AUTO(table_deinit) struct table table = {0};
    if (table_cache_load(&cache, 0, &table))
        look_up(&table);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    AUTO_FREE char *cache = fuzz_path("cache");
    return setenv("XDG_CACHE_HOME", cache, true);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return fuzz_mutate_in_place(data, size, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *second = size ? memmem(data + 1, size - 1, ELFMAG, SELFMAG) : NULL;
    size_t first_size = second ? (size_t)(second - data) : size;
    /* On the heap, where the sanitizer sees a read past the end, as it does not in a mapping. */
    g_autofree void *first = g_memdup2(data, first_size);
    g_autofree void *rest = g_memdup2(second, size - first_size);
    AUTO(elf_close) Elf *binary = elf_open_memory(first, first_size);
    AUTO(elf_close) Elf *other = elf_open_memory(rest, size - first_size);
    if (binary) {
        read_binary(binary, other);
        return 0;
    }
    read_cache(first, first_size);
    AUTO_CLOSE int fd = fuzz_file(data, size);
    AUTO(table_deinit) struct table outline = {0};
    outline_from_kernel(fd, &outline);
    return 0;
}
