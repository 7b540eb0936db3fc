#include "client/symbols/frame_bounds.h"

#include "client/symbols/inflate.h"

struct frames {
    struct cursor bytes;
    uint64_t address;
    size_t word_size;
    bool is_eh; /* .eh_frame, and not .debug_frame */
};

static uint64_t read_encoded(const struct frames *frames, struct cursor *bytes, uint8_t encoding)
{
    uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel
                        ? frames->address + (uint64_t)(bytes->at - frames->bytes.at)
                        : 0;
    switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128:
        return base + cursor_uleb(bytes);
    case DW_EH_PE_sleb128:
        return base + (uint64_t)cursor_sleb(bytes);
    case DW_EH_PE_udata2:
        return base + cursor_u16(bytes);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)(int16_t)cursor_u16(bytes);
    case DW_EH_PE_udata4:
        return base + cursor_u32(bytes);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)cursor_u32(bytes);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_u64(bytes);
    default:
        return base + cursor_word(bytes, frames->word_size);
    }
}

/* How the entries that share the common entry at `offset` write their addresses. */
static uint8_t address_encoding(const struct frames *frames, uint64_t offset)
{
    uint8_t offset_size;
    struct cursor rest = cursor_from(frames->bytes, offset);
    struct cursor common = dw_take_block(&rest, &offset_size);
    cursor_u32(&common);
    uint8_t version = cursor_u8(&common);
    const char *letters = cursor_string(&common);
    cursor_uleb(&common); /* the alignments of code and data, and the return register */
    cursor_uleb(&common);
    (void)(version == 1 ? cursor_u8(&common) : cursor_uleb(&common));
    for (; *letters && !common.failed; letters++) {
        if (*letters == 'R')
            return cursor_u8(&common);
        if (*letters == 'z' || *letters == 'L')
            cursor_uleb(&common);
        else if (*letters == 'P')
            read_encoded(frames, &common, cursor_u8(&common));
    }
    return DW_EH_PE_absptr;
}

static void read_entries(const struct frames *frames, span_list *bounds)
{
    for (struct cursor rest = frames->bytes; cursor_left(&rest);) {
        uint8_t offset_size;
        struct cursor entry = dw_take_block(&rest, &offset_size);
        if (!cursor_left(&entry))
            return;
        uint64_t position = (uint64_t)(entry.at - frames->bytes.at);
        uint64_t common = cursor_word(&entry, frames->is_eh ? 4 : offset_size);
        if (frames->is_eh ? common == 0 : (uint32_t)common == UINT32_MAX)
            continue;
        uint8_t encoding =
            frames->is_eh ? address_encoding(frames, position - common) : DW_EH_PE_absptr;
        uint64_t start = read_encoded(frames, &entry, encoding);
        uint64_t size = read_encoded(frames, &entry, encoding & 0x0f);
        if (start && !entry.failed)
            spans_add(bounds, start, start + size, 0);
    }
}

/* A file can do without section headers, but not without this segment. */
static uint64_t eh_frame_from_segment(Elf *elf, size_t word_size)
{
    size_t index = 0;
    GElf_Phdr segment;
    if (!elf_next_segment(elf, PT_GNU_EH_FRAME, &index, &segment))
        return 0;
    struct frames header = {elf_bytes_at(elf, segment.p_vaddr), segment.p_vaddr, word_size, true};
    struct cursor bytes = cursor_from(header.bytes, 1);
    uint8_t encoding = cursor_u8(&bytes);
    cursor_u16(&bytes);
    return read_encoded(&header, &bytes, encoding);
}

void frame_bounds_read(Elf *elf, span_list *bounds)
{
    size_t word_size = gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT);
    struct frames frames = {.word_size = word_size, .is_eh = true};
    GElf_Shdr header;
    if (elf_section(elf, ".eh_frame", &header)) {
        frames.address = header.sh_addr;
        frames.bytes = elf_section_stored(elf, &header);
    } else if ((frames.address = eh_frame_from_segment(elf, word_size))) {
        frames.bytes = elf_bytes_at(elf, frames.address);
    }
    read_entries(&frames, bounds);

    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
    frames = (struct frames){inflate_section(elf, ".debug_frame", buffers), .word_size = word_size};
    read_entries(&frames, bounds);
}
