#include "agentd/runtime/python/image.h"

#include "agentd/runtime/runtime.h"
#include "common/elf_file.h"

#include <stdio.h>

#define SMALLEST_INTERPRETER (2 * MIB)
#define LONGEST_LOOP MIB
#define RELEASE_CANDIDATE 0xc

enum {
    SINCE_3_6, /* the evaluation loop */
    SINCE_3_7,
    SINCE_3_8,
    SINCE_3_9,
    SINCE_3_10,
    VERSION, /* since 3.11 */
    ANY_PYTHON,
    RUNTIME,
    FIRST_INTERPRETER,
    DEBUG_BUILD,
    FREE_THREADED,
    SYMBOL_COUNT
};

static const char *const symbol_names[SYMBOL_COUNT] = {
    [SINCE_3_6] = "_PyEval_EvalFrameDefault",
    [SINCE_3_7] = "PyContext_New",
    [SINCE_3_8] = "PyConfig_Clear",
    [SINCE_3_9] = "PyFrame_GetCode",
    [SINCE_3_10] = "Py_NewRef",
    [VERSION] = "Py_Version",
    [ANY_PYTHON] = "PyEval_EvalFrameEx",
    [RUNTIME] = "_PyRuntime",
    [FIRST_INTERPRETER] = "PyInterpreterState_Head",
    [DEBUG_BUILD] = "_Py_NegativeRefcount",
    [FREE_THREADED] = "_Py_DecRefShared",
};

/* A file being examined. Addresses here are the file's own. */
struct subject {
    Elf *elf;
    struct runtime_symbol symbols[SYMBOL_COUNT];
};

static struct cursor bytes_of(const struct subject *subject, unsigned symbol)
{
    return elf_bytes_at(subject->elf, subject->symbols[symbol].address);
}

static uint32_t find_version(const struct subject *subject)
{
    struct cursor version = bytes_of(subject, VERSION);
    if (subject->symbols[VERSION].address)
        return cursor_u32(&version);
    uint32_t minor = PYTHON_OLDEST - 1;
    for (unsigned i = SINCE_3_6; i <= SINCE_3_10 && subject->symbols[i].address; i++)
        minor++;
    return 3U << 24 | minor << 16 | RELEASE_CANDIDATE << 4;
}

/* 3.6 does not export the variable, but has a function that only loads it. 0 if it is not that. */
static uint64_t find_loaded_variable(const struct subject *subject)
{
    uint64_t address = subject->symbols[FIRST_INTERPRETER].address;
    struct cursor code = bytes_of(subject, FIRST_INTERPRETER);
    uint32_t first = cursor_u32(&code);
    if (first == 0xfa1e0ff3 || first == 0xd503245f) { /* endbr64, bti c */
        address += sizeof(first);
        first = cursor_u32(&code);
    }
    uint32_t second = cursor_u32(&code);
    if ((first & 0xffffff) == 0x058b48) /* mov DISTANCE(%rip), %rax */
        return address + 7 + (uint64_t)(int32_t)(first >> 24 | second << 8);
    /* adrp; ldr x0 */
    if ((first & 0x9f000000) != 0x90000000 || (second & 0xffc0001f) != 0xf9400000)
        return 0;
    int64_t pages = (int32_t)((first >> 5 << 13) | (first >> 29 & 3) << 11) >> 11;
    return (address & ~UINT64_C(0xfff)) + (uint64_t)pages * 4096 + (second >> 10 & 0xfff) * 8ULL;
}

/* By the search table of .eh_frame_hdr, which has the start of each part of each function. */
static struct extent part_around(Elf *elf, uint64_t address)
{
    GElf_Phdr segment;
    size_t index = 0;
    if (!elf_next_segment(elf, PT_GNU_EH_FRAME, &index, &segment))
        return (struct extent){0};
    struct cursor rows = cursor_from(elf_bytes(elf, segment.p_offset, segment.p_filesz), 12);
    for (uint64_t start = 0; cursor_left(&rows) >= sizeof(uint64_t);) {
        uint64_t next = segment.p_vaddr + (uint64_t)(int32_t)cursor_u64(&rows);
        if (next > address)
            return (struct extent){start, start ? next - start : 0};
        start = next;
    }
    return (struct extent){0};
}

/* A stripped binary has no name for it, but it is where the loop's branches lead. */
static struct extent find_cold_part(Elf *elf, struct extent loop)
{
    struct cursor code = elf_bytes_at(elf, loop.start);
    struct instruction instruction;
    for (uint64_t at = 0; at < MIN(loop.size, LONGEST_LOOP); at += instruction.size) {
        arch_native()->decode(cursor_from(code, at), &instruction);
        uint64_t target = loop.start + at + (uint64_t)instruction.distance;
        if (!instruction.size)
            break;
        if (instruction.flow == FLOW_BRANCH && !extent_has(loop, target))
            return part_around(elf, target);
    }
    return (struct extent){0};
}

static struct extent find_locks(const struct subject *subject)
{
    const struct runtime_symbol *runtime = &subject->symbols[RUNTIME];
    GElf_Shdr header;
    if (!runtime->address && elf_section(subject->elf, ".bss", &header))
        return (struct extent){header.sh_addr, header.sh_size};
    return (struct extent){runtime->address, runtime->size};
}

/* Returns what kind of build it is, if that cannot be read. */
static const char *examine(const struct subject *subject, uint32_t version,
                           struct python_image *image)
{
    const struct runtime_symbol *symbols = subject->symbols;
    if (gelf_getclass(subject->elf) != ELFCLASS64)
        return ", 32-bit";
    if (symbols[DEBUG_BUILD].address || symbols[FREE_THREADED].address)
        return symbols[DEBUG_BUILD].address ? ", a debug build" : ", free-threaded";
    if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return ", a pre-release";
    if (!python_layout_find((version >> 16) - (3 << 8), bytes_of(subject, RUNTIME), &image->layout))
        return "";
    image->interpreters = symbols[RUNTIME].address
                              ? symbols[RUNTIME].address + image->layout.interpreters
                              : find_loaded_variable(subject);
    struct cursor loop = bytes_of(subject, SINCE_3_6);
    const void *first = cursor_take(&loop, sizeof(image->loop_bytes));
    if (!image->interpreters || !first)
        return ", built in an unknown way";
    memcpy(image->loop_bytes, first, sizeof(image->loop_bytes));
    image->loop = (struct extent){symbols[SINCE_3_6].address, symbols[SINCE_3_6].size};
    image->cold = find_cold_part(subject->elf, image->loop);
    image->locks = find_locks(subject);
    return NULL;
}

bool python_is_named(const char *path)
{
    static const char *const prefixes[] = {"python", "libpython", "platform-python"};
    const char *name = strrchr(path, '/');
    for (size_t i = 0; name && i < COUNT_OF(prefixes); i++) {
        if (strncmp(name + 1, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

static bool read_image(const struct mapping *mapping, struct python_image *image, uint64_t *address)
{
    AUTO(elf_close) Elf *elf = elf_open(mapping->binary->fd);
    GElf_Shdr header;
    image->is_only_python = python_is_named(mapping->binary->path);
    if (!elf || (!image->is_only_python && !elf_section(elf, ".PyRuntime", &header)) ||
        !elf_offset_to_address(elf, mapping->offset, address))
        return false;
    struct subject subject = {.elf = elf};
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        subject.symbols[i].name = symbol_names[i];
    struct mapping unmoved = {.start = *address, .offset = mapping->offset, mapping->binary};
    runtime_find_symbols(&unmoved, subject.symbols, SYMBOL_COUNT);
    if (!subject.symbols[ANY_PYTHON].address)
        return false;
    uint32_t version = find_version(&subject);
    const char *refusal = examine(&subject, version, image);
    if (!subject.symbols[SINCE_3_6].address)
        (void)snprintf(image->refusal, sizeof(image->refusal), "a Python before 3.6");
    else if (refusal)
        (void)snprintf(image->refusal, sizeof(image->refusal), "Python %u.%u%s", version >> 24,
                       version >> 16 & 0xff, refusal);
    return true;
}

bool python_image_find(const struct mapping *mapping, struct python_image *image)
{
    /* A build or a server starts the same few programs over and over. */
    static struct {
        uint64_t offset, address;
        bool found;
        struct python_image image;
    } recent[16];
    const struct binary *binary = mapping->binary;
    if (binary->fd < 0 ||
        ((size_t)binary->status.st_size < SMALLEST_INTERPRETER && !python_is_named(binary->path)))
        return false;
    __auto_type known = &recent[binary->number % COUNT_OF(recent)];
    if (known->image.binary != binary->number || known->offset != mapping->offset) {
        known->image = (struct python_image){.binary = binary->number};
        known->offset = mapping->offset;
        known->found = read_image(mapping, &known->image, &known->address);
    }
    *image = known->image;
    image->base = mapping->start - known->address;
    return known->found;
}
