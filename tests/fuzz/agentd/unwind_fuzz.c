/*
 * Unwind tables, Go's table, the instruction tracer, and the symbols that runtimes are known by.
 * The input is an ELF file that ends with a stack, in words of 16 bits: see stack_word().
 */
#include "agentd/runtime/python/image.h"
#include "agentd/unwind/unwind.h"
#include "common/base.h"
#include "tests/fuzz/fuzz.h"

#include <elf.h>

#define BASE UINT64_C(0x10000000)
#define STACK UINT64_C(0x70000000)
#define STACK_WORDS 128
#define WALKS 16

/* An odd one points into the file or the generated code after it, and an even one into the stack.
 */
static uint64_t stack_word(uint16_t word)
{
    return word & 1 ? BASE + word / 2 : word ? STACK + (uint64_t)word * 4 : 0;
}

static void walk_from_each(const struct arch *arch, struct mapping *mapping, const uint64_t *stack,
                           bool compat)
{
    static struct unwind_output output;
    struct unwinder *unwinder = unwinder_create(arch);
    struct binary generated = {.kind = PB__MODULE_KIND__MODULE_KIND_ANONYMOUS, .fd = -1};
    struct mapping mappings[] = {*mapping, {mapping->end, STACK, mapping->end, &generated}};
    struct address_space space = {.mappings = {mappings, 2, 2}};
    for (size_t i = 0; i < WALKS; i++) {
        struct registers registers = {.pc = stack[i], .known = UINT32_MAX, .compat = compat};
        memcpy(registers.value, stack + i + 1, sizeof(registers.value));
        registers.value[arch->sp] = STACK + (i + 1) * sizeof(*stack);
        if (i % 4 == 3) /* as a blocked thread's */
            registers.known = REGISTER_BIT(arch->sp);
        struct unwind_input input = {.space = &space,
                                     .registers = &registers,
                                     .stack = (const uint8_t *)(stack + i + 1),
                                     .stack_size = (STACK_WORDS - i - 1) * sizeof(*stack),
                                     .window_full = i & 1,
                                     .in_kernel = i & 2};
        unwinder_walk(unwinder, &input, &output);
        for (size_t frame = 0; frame < output.count; frame++)
            REQUIRE(output.frames[frame].binary == &generated ||
                    output.frames[frame].offset < mapping->end - BASE);
    }
    unwinder_destroy(unwinder);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return fuzz_mutate_in_place(data, size, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Elf64_Ehdr header;
    uint64_t stack[STACK_WORDS];
    if (size < sizeof(header) + STACK_WORDS * sizeof(uint16_t))
        return 0;
    size -= STACK_WORDS * sizeof(uint16_t);
    struct cursor words = cursor_over(data + size, STACK_WORDS * sizeof(uint16_t));
    for (size_t i = 0; i < STACK_WORDS; i++)
        stack[i] = stack_word(cursor_u16(&words));
    memcpy(&header, data, sizeof(header));

    AUTO_CLOSE int fd = fuzz_file(data, size);
    static uint32_t binaries;
    struct binary binary = {.number = ++binaries, .path = "/usr/bin/python3.12", .fd = fd};
    struct mapping mapping = {BASE, BASE + size, 0, &binary};
    walk_from_each(header.e_machine == EM_AARCH64 ? &arch_aarch64 : &arch_x86_64, &mapping, stack,
                   header.e_machine == EM_386);
    python_image_find(&mapping, &(struct python_image){0});
    return 0;
}
