#include "client/symbols/stubs.h"

#include <glib.h>

#define SKIP(code, bytes) skip(code, bytes, sizeof(bytes) - 1)

/* Machine code, and the address of its first byte. */
struct code {
    struct cursor bytes;
    uint64_t address;
};

struct machine {
    uint16_t id;
    uint32_t slot_relocations[3];
    unsigned stub_alignment, max_stub_size;
    /* The slot that a stub here jumps through, or 0. `base` is where %ebx points on i386. */
    uint64_t (*stub_slot)(struct code *code, uint64_t base);
    /* Where code that does nothing but jump goes, or 0. */
    uint64_t (*jump_target)(struct code *code);
};

static uint32_t take_u32(struct code *code)
{
    code->address += 4;
    return cursor_u32(&code->bytes);
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

static bool skip(struct code *code, const char *bytes, size_t size)
{
    if (cursor_left(&code->bytes) < size || memcmp(code->bytes.at, bytes, size) != 0)
        return false;
    cursor_take(&code->bytes, size);
    code->address += size;
    return true;
}

static uint64_t take_x86_relative(struct code *code)
{
    uint64_t distance = sign_extend(take_u32(code), 32);
    return code->address + distance;
}

static void skip_x86_preamble(struct code *code)
{
    (void)(SKIP(code, "\xf3\x0f\x1e\xfa") || SKIP(code, "\xf3\x0f\x1e\xfb")); /* endbr */
    if (SKIP(code, "\x41\xbb") || SKIP(code, "\xb9")) /* mold loads the stub's index */
        take_u32(code);
    SKIP(code, "\xf2"); /* bnd */
}

static uint64_t x86_64_stub_slot(struct code *code, uint64_t base)
{
    skip_x86_preamble(code);
    return SKIP(code, "\xff\x25") ? take_x86_relative(code) : 0;
}

static uint64_t i386_stub_slot(struct code *code, uint64_t base)
{
    skip_x86_preamble(code);
    if (SKIP(code, "\xff\xa3"))
        return (uint32_t)(base + take_u32(code));
    return SKIP(code, "\xff\x25") ? take_u32(code) : 0;
}

static uint64_t x86_jump_target(struct code *code)
{
    skip_x86_preamble(code);
    /* With frame pointers, a frame is made and undone first. */
    SKIP(code, "\x55\x48\x89\xe5\x5d");
    return SKIP(code, "\xe9") ? take_x86_relative(code) : 0;
}

static uint64_t aarch64_stub_slot(struct code *code, uint64_t base)
{
    SKIP(code, "\x5f\x24\x03\xd5"); /* bti c */
    uint64_t page = code->address & ~UINT64_C(0xfff);
    uint32_t adrp = take_u32(code), ldr = take_u32(code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
    return page + (pages << 12) + (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

static uint64_t aarch64_jump_target(struct code *code)
{
    SKIP(code, "\x5f\x24\x03\xd5");
    uint64_t from = code->address;
    uint32_t branch = take_u32(code);
    return branch >> 26 == 5 ? from + sign_extend(branch, 26) * 4 : 0;
}

static const struct machine *machine_of(Elf *elf)
{
    static const struct machine machines[] = {
        {EM_X86_64,
         {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE},
         8,
         16,
         x86_64_stub_slot,
         x86_jump_target},
        {EM_386,
         {R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE},
         8,
         16,
         i386_stub_slot,
         x86_jump_target},
        {EM_AARCH64,
         {R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE},
         4,
         24,
         aarch64_stub_slot,
         aarch64_jump_target},
    };
    GElf_Ehdr header;
    for (size_t i = 0; gelf_getehdr(elf, &header) && i < COUNT_OF(machines); i++) {
        if (machines[i].id == header.e_machine)
            return &machines[i];
    }
    return NULL;
}

static bool read_relocation(Elf *elf, Elf_Data *data, int index, GElf_Rela *relocation)
{
    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, relocation);
    GElf_Rel plain;
    if (!gelf_getrel(data, index, &plain))
        return false;
    struct cursor in_place = elf_bytes_at(elf, plain.r_offset);
    *relocation = (GElf_Rela){plain.r_offset, plain.r_info, cursor_u32(&in_place)};
    return true;
}

/* Maps each slot that the section fills in with a function to its name. */
static void read_slots(Elf *elf, const struct machine *machine, Elf_Scn *section,
                       const struct table *outline, struct map *slots)
{
    GElf_Shdr header, symbols_header = {0};
    Elf_Scn *symbols = gelf_getshdr(section, &header) ? elf_getscn(elf, header.sh_link) : NULL;
    gelf_getshdr(symbols, &symbols_header);
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Rela relocation;
    for (int i = 0; data && read_relocation(elf, data, i, &relocation); i++) {
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        const uint32_t *types = machine->slot_relocations;
        const char *name = NULL;
        GElf_Sym symbol;
        if (type == types[2]) {
            const struct span *resolver = spans_find(&outline->code, (uint64_t)relocation.r_addend);
            name = resolver ? table_string(outline, resolver->value) : NULL;
        } else if ((type == types[0] || type == types[1]) &&
                   gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation.r_info),
                               &symbol)) {
            name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
        }
        if (name && relocation.r_offset + 1 > 1 && !map_find(slots, relocation.r_offset))
            map_put(slots, relocation.r_offset)->pointer = g_strdup(name);
    }
}

static uint64_t slot_base(Elf *elf)
{
    GElf_Shdr header;
    /* mold, which signs its work, counts from the other table. */
    struct cursor comment = elf_section_bytes(elf, ".comment");
    bool by_mold = cursor_left(&comment) && memmem(comment.at, cursor_left(&comment), "mold ", 5);
    return (!by_mold && elf_section(elf, ".got.plt", &header)) || elf_section(elf, ".got", &header)
               ? header.sh_addr
               : 0;
}

static void name_stubs(Elf *elf, const struct machine *machine, const GElf_Shdr *header,
                       const struct map *slots, struct table *outline, span_list *named)
{
    struct cursor bytes = elf_section_stored(elf, header);
    uint64_t base = slot_base(elf), size = cursor_left(&bytes), decoded_until = 0;
    bool after_named = false;
    for (uint64_t at = 0; at < size; at += machine->stub_alignment) {
        uint64_t start = header->sh_addr + at;
        struct code code = {cursor_from(bytes, at), start};
        uint64_t slot = start < decoded_until ? 0 : machine->stub_slot(&code, base);
        if (!slot)
            continue;
        decoded_until = code.address;
        if (after_named)
            named->items[named->count - 1].end = MIN(named->items[named->count - 1].end, start);
        const char *function = map_pointer(slots, slot);
        g_autofree char *name = function ? g_strconcat(function, "@plt", NULL) : NULL;
        after_named = name;
        if (name)
            VEC_PUSH(named, {start, start + MIN(machine->max_stub_size, size - at),
                             .value = table_add_string(outline, name, strlen(name))});
    }
}

void stubs_read_slots(Elf *elf, const struct table *outline, struct map *slots)
{
    const struct machine *machine = machine_of(elf);
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, &header, &name));) {
        if (machine && (header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
            (header.sh_flags & SHF_ALLOC))
            read_slots(elf, machine, section, outline, slots);
    }
}

void stubs_free_slots(struct map *slots)
{
    MAP_FOREACH(slot, slots)
        g_free(slot->pointer);
    map_deinit(slots);
}

void stubs_name_plt(Elf *elf, struct table *outline, span_list *named)
{
    const struct machine *machine = machine_of(elf);
    if (!machine)
        return;
    AUTO(stubs_free_slots) struct map slots = {0};
    stubs_read_slots(elf, outline, &slots);
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, &header, &name));) {
        if (g_str_has_prefix(name, ".plt") || strcmp(name, ".iplt") == 0)
            name_stubs(elf, machine, &header, &slots, outline, named);
    }
}

static bool is_vdso(Elf *elf)
{
    struct cursor names = elf_section_bytes(elf, ".dynstr");
    while (cursor_left(&names) && cursor_left(&names) < 4 * KIB) {
        const char *name = cursor_string(&names);
        if (strcmp(name, "linux-vdso.so.1") == 0 || strcmp(name, "linux-gate.so.1") == 0)
            return true;
    }
    return false;
}

void stubs_name_vdso_bodies(Elf *elf, const span_list *bounds, const struct table *outline,
                            span_list *named)
{
    const struct machine *machine = machine_of(elf);
    if (!machine || !is_vdso(elf))
        return;
    VEC_FOREACH(function, &outline->code) {
        struct code code = {elf_bytes_at(elf, function->start), function->start};
        uint64_t target = machine->jump_target(&code);
        const struct span *body = spans_find(bounds, target);
        if (body && body->start == target && !spans_find(&outline->code, target))
            spans_add(named, body->start, body->end, function->value);
    }
}
