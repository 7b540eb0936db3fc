#include "agentd/unwind/table.h"

#include "agentd/unwind/cfi.h"
#include "agentd/unwind/go_rule.h"

#include <sys/mman.h>

/* What libelf and libdw allocate for a file, and what libelf keeps of a replaced handle, by use. */
#define OPEN_COST (24 * KIB)
#define USE_COST 2
/* Symbols are searched in turn, for the few places that nothing else explains. */
#define SYMBOLS_LIMIT (4 * MIB)

static void update_footprint(struct unwind_table *table)
{
    size_t slots = table->places.capacity + table->distinct_rules.capacity +
                   table->answers.capacity + table->code.chunks_read.capacity;
    size_t chunks = table->code.chunks_read.count + table->chunks_searched.count;
    struct footprint now = {
        .heap = OPEN_COST + slots * sizeof(struct map_slot) +
                table->rules.capacity * sizeof(struct rule) + table->eh_frame.private_size +
                table->debug_frame.private_size +
                ((size_t)table->eh_frame.uses + table->debug_frame.uses) * USE_COST,
        /* With any of them come the headers, and the top of the search table. */
        .pages = (chunks ? chunks + 2 : 0) * CHUNK_SIZE + table->symbols_size,
    };
    table->total->heap += now.heap - table->footprint.heap;
    table->total->pages += now.pages - table->footprint.pages;
    table->footprint = now;
}

/* Tables are in the order of the code, so the place tells roughly which part of them is read. */
static void note_search(struct unwind_table *table, uint64_t place)
{
    uint64_t chunks = (table->eh_frame.size + (table->is_go ? table->go.size : 0)) / CHUNK_SIZE;
    map_put(&table->chunks_searched, place / (table->text_size / (chunks + 1) + 2));
}

static uint64_t text_size(Elf *elf)
{
    uint64_t size = 0;
    GElf_Phdr segment;
    for (size_t index = 0; elf_next_segment(elf, PT_LOAD, &index, &segment);)
        size += segment.p_flags & PF_X ? segment.p_filesz : 0;
    return MIN(size, UINT32_MAX);
}

struct unwind_table *table_create(struct binary *binary, const struct arch *arch,
                                  struct footprint *total)
{
    struct unwind_table *table = NEW(struct unwind_table);
    *table = (struct unwind_table){
        .binary = binary, .elf = elf_open(binary->fd), .code.arch = arch, .total = total};
    GElf_Ehdr header;
    if (!gelf_getehdr(table->elf, &header) || header.e_machine != arch->machine)
        elf_close(&table->elf);
    if (table->elf) {
        table->code.bytes = elf_bytes(table->elf, 0, UINT64_MAX);
        table->text_size = text_size(table->elf);
        cfi_source_init_eh_frame(&table->eh_frame, table->elf, binary->fd);
    }
    if (table->eh_frame.private_size > CHUNK_SIZE) /* indexing read a great many entries */
        table_release_pages(table);
    update_footprint(table);
    return table;
}

void table_destroy(struct unwind_table *table)
{
    table->total->heap -= table->footprint.heap;
    table->total->pages -= table->footprint.pages;
    cfi_source_deinit(&table->eh_frame);
    cfi_source_deinit(&table->debug_frame);
    elf_close(&table->elf);
    map_deinit(&table->places);
    map_deinit(&table->distinct_rules);
    map_deinit(&table->answers);
    map_deinit(&table->code.chunks_read);
    map_deinit(&table->chunks_searched);
    VEC_DEINIT(&table->rules);
    free(table);
}

void table_release_pages(struct unwind_table *table)
{
    /* This fails on a copy, which libelf makes if it cannot map: that is not page-aligned. */
    madvise((void *)table->code.bytes.at, cursor_left(&table->code.bytes), MADV_DONTNEED);
    cfi_source_release_pages(&table->eh_frame);
    map_deinit(&table->code.chunks_read);
    map_deinit(&table->chunks_searched);
    table->symbols_size = 0;
    update_footprint(table);
}

const struct rule *table_set_rule(struct unwind_table *table, uint64_t place, bool after_call,
                                  const struct rule *rule)
{
    struct map_slot *known = map_put(&table->distinct_rules, map_hash_words(rule, sizeof(*rule)));
    if (!known->number ||
        memcmp(&table->rules.items[known->number - 1], rule, sizeof(*rule)) != 0) {
        VEC_PUSH(&table->rules, *rule);
        known->number = table->rules.count;
    }
    map_put(&table->places, table_key(place, after_call))->number = known->number - 1;
    update_footprint(table);
    return &table->rules.items[known->number - 1];
}

/* `*ends` says whether the rule stops holding straight after the address. */
static bool rule_from_tables(struct unwind_table *table, uint64_t address, bool after_call,
                             struct rule *rule, bool *ends)
{
    const struct arch *arch = table->code.arch;
    uint64_t end = 0;
    bool found = cfi_rule(cfi_source_use(&table->eh_frame), arch, address, rule, &end);
    if (!found && !table->sought_others) {
        table->sought_others = true;
        table->is_go = go_table_init(&table->go, table->elf);
        /* Go's .debug_frame repeats its own table, less the roots and the switches of stack. */
        if (!table->is_go)
            cfi_source_init_debug_frame(&table->debug_frame, table->binary->fd);
    }
    found = found || cfi_rule(cfi_source_use(&table->debug_frame), arch, address, rule, &end) ||
            (table->is_go && go_rule(&table->go, arch, address, after_call, rule));
    *ends = end == address + 1;
    return found;
}

static uint64_t place_of(const struct unwind_table *table, uint64_t address)
{
    const uint8_t *at = address ? elf_bytes_at(table->elf, address).at : NULL;
    return at ? (uint64_t)(at - table->code.bytes.at) : UINT64_MAX;
}

static bool is_start(struct unwind_table *table, uint64_t place)
{
    GElf_Ehdr header;
    return gelf_getehdr(table->elf, &header) &&
           trace_is_start(&table->code, place_of(table, header.e_entry), place);
}

/* The start of the function symbol that covers the address, or 0. */
static uint64_t function_start(struct unwind_table *table, uint64_t address)
{
    GElf_Shdr header;
    if (!elf_section(table->elf, ".symtab", &header) &&
        !elf_section(table->elf, ".dynsym", &header))
        return 0;
    struct cursor symbols = elf_section_stored(table->elf, &header);
    if (cursor_left(&symbols) > SYMBOLS_LIMIT)
        return 0;
    table->symbols_size = cursor_left(&symbols);
    Elf64_Sym symbol;
    for (const void *bytes; (bytes = cursor_take(&symbols, sizeof(symbol)));) {
        memcpy(&symbol, bytes, sizeof(symbol));
        if (address - symbol.st_value < symbol.st_size && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
            return symbol.st_value;
    }
    return 0;
}

static struct rule rule_from_code(struct unwind_table *table, uint64_t place, uint64_t address,
                                  bool after_call, bool after_clone)
{
    struct rule rule;
    if (trace_to_return(&table->code, place, after_call, &rule)) {
        rule.flags |= after_clone ? RULE_AFTER_CLONE : 0;
        return rule;
    }
    if (after_clone || is_start(table, place - after_call))
        return (struct rule){.kind = RULE_ROOT};
    uint64_t entry = place_of(table, function_start(table, address));
    if (trace_from_entry(&table->code, entry, place, &rule))
        return rule;
    return (struct rule){.kind = RULE_UNPROVEN};
}

static struct rule derive_rule(struct unwind_table *table, uint64_t place, bool after_call)
{
    struct rule rule = {.kind = RULE_NONE};
    uint64_t address;
    bool ends;
    if (!elf_offset_to_address(table->elf, place - after_call, &address))
        return rule;
    bool covered = rule_from_tables(table, address, after_call, &rule, &ends);
    /* Reading code costs a page fault, so look for a landmark only where one can be. */
    bool may_be_planted = (after_call && ends) || (rule.flags & RULE_TRAMPOLINE);
    if (!table->code.arch->decode || (covered && !may_be_planted))
        return rule;
    enum landmark landmark = code_landmark(&table->code, place);
    if (landmark == LANDMARK_SIGRETURN) {
        bool goes_on = code_landmark(&table->code, place + 1) == LANDMARK_SIGRETURN;
        return (struct rule){.kind = RULE_SIGNAL,
                             .flags =
                                 RULE_INTERRUPTS | (goes_on ? RULE_TRAMPOLINE : RULE_PAST_END)};
    }
    if (landmark == LANDMARK_CONTEXT_START)
        return (struct rule){.kind = RULE_ROOT, .flags = RULE_TRAMPOLINE};
    return covered ? rule
                   : rule_from_code(table, place, address, after_call,
                                    landmark == LANDMARK_AFTER_CLONE);
}

const struct rule *table_find_rule(struct unwind_table *table, uint64_t place, bool after_call)
{
    note_search(table, place);
    struct rule rule = derive_rule(table, place, after_call);
    return table_set_rule(table, place, after_call, &rule);
}

Pb__StackEnd table_step(struct unwind_table *table, uint64_t place, bool after_call,
                        struct state *state)
{
    uint64_t address = 0;
    elf_offset_to_address(table->elf, place - after_call, &address);
    note_search(table, place);
    update_footprint(table);
    Pb__StackEnd status = cfi_step(cfi_source_use(&table->eh_frame), address, state);
    return status == END(NO_RULE) ? cfi_step(cfi_source_use(&table->debug_frame), address, state)
                                  : status;
}

enum question {
    CALL_TARGET,
    JUMPS_ON,
    FRAME_SIZE
};

static uint64_t ask_once(struct unwind_table *table, uint64_t place, enum question question)
{
    uint64_t key = place << 2 | question;
    const struct map_slot *known = map_find(&table->answers, key);
    if (known)
        return known->number;
    uint64_t answer = question == CALL_TARGET ? trace_call_target(&table->code, place)
                      : question == JUMPS_ON  ? trace_jumps_on(&table->code, place)
                                              : trace_frame_size(&table->code, place);
    map_put(&table->answers, key)->number = answer;
    update_footprint(table);
    return answer;
}

uint64_t table_call_target(struct unwind_table *table, uint64_t place)
{
    return ask_once(table, place, CALL_TARGET);
}

bool table_jumps_on(struct unwind_table *table, uint64_t entry)
{
    return ask_once(table, entry, JUMPS_ON);
}

uint64_t table_frame_size(struct unwind_table *table, uint64_t place)
{
    return ask_once(table, place, FRAME_SIZE);
}
