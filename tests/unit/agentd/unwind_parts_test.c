/* The instruction decoders and the expression evaluator, each alone. */
#include "agentd/unwind/expression.h"
#include "agentd/unwind/trace.h"
#include "tests/unit/unit.h"

#include <dwarf.h>
#include <stdio.h>

static void x86_64_lengths_agree_with_objdump_on_the_c_library(void **state)
{
    if (arch_native() != &arch_x86_64) {
        print_message("this machine's C library is for another processor\n");
        skip();
    }
    /* NOLINTNEXTLINE(cert-env33-c) */
    FILE *listing = popen("objdump -d --insn-width=15 $(gcc -print-file-name=libc.so.6)", "re");
    size_t count = 0, stops = 0;
    for (char line[512]; fgets(line, sizeof(line), listing);) {
        uint8_t bytes[16] = {0};
        size_t size = 0;
        const char *text = strstr(line, ":\t");
        for (text = text ? text + 2 : " "; *text != ' ' && *text != '\t'; text += 3)
            bytes[size++] = (uint8_t)strtoul(text, NULL, 16);
        if (!size || bytes[0] == 0x9b) /* objdump joins fwait to the next instruction */
            continue;
        struct instruction instruction;
        arch_x86_64.decode(cursor_over(bytes, sizeof(bytes)), &instruction);
        if (instruction.flow != FLOW_STOP && instruction.size != size)
            fail_msg("%d bytes: %s", instruction.size, line);
        count++;
        stops += instruction.flow == FLOW_STOP;
    }
    pclose(listing);
    assert_true(count > 100000 && stops < count / 1000);
}

/* The size of the frame at the start of the code, or -1 if that cannot be told. */
static int frame_size(const char *bytes, size_t size, bool after_call)
{
    struct code code = {.arch = &arch_x86_64, .bytes = cursor_over(bytes, size - 1)};
    struct rule rule;
    bool found = trace_to_return(&code, 0, after_call, &rule);
    map_deinit(&code.chunks_read);
    return found ? rule.cfa_offset : -1;
}

#define FRAME_SIZE(bytes, after_call) frame_size(bytes, sizeof(bytes), after_call)
#define CALL "\xe8\0\0\0\0"
#define PUSH "\x53"
#define POP "\x5b"
#define RET "\xc3"

static void a_trace_does_not_run_into_the_next_function(void **state)
{
    assert_int_equal(FRAME_SIZE(CALL POP RET, false), 16);
    assert_int_equal(FRAME_SIZE(CALL RET, false), -1);
    assert_int_equal(FRAME_SIZE(CALL PUSH CALL POP RET, false), -1);
    assert_int_equal(FRAME_SIZE(PUSH POP RET, true), -1);
    assert_int_equal(FRAME_SIZE("\x74\x06" CALL RET POP POP POP RET, false), 32); /* je */
    assert_int_equal(FRAME_SIZE("\xeb\xfe" RET, false), -1);                      /* jmp . */
    assert_int_equal(FRAME_SIZE("\x48\x83\xe4\xf0" RET, false), -1);              /* and %rsp */
    assert_int_equal(FRAME_SIZE("\xff\x25\0\0\0\0", false), 8);                   /* a PLT stub */
}

static void registers_get_their_dwarf_numbers(void **state)
{
    uint64_t values[33];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = 100 + i;
    struct registers registers;
    arch_x86_64.registers_from_perf(values, false, &registers);
    assert_true(registers.pc == 108 && registers.value[7] == 107 && registers.value[3] == 101);
    assert_int_equal(registers.value[15], 116);
    arch_x86_64.registers_from_perf(values, true, &registers);
    assert_true(registers.compat && registers.value[arch_x86_64.compat->sp] == 107);
    arch_aarch64.registers_from_perf(values, false, &registers);
    assert_true(registers.pc == 132 && registers.value[arch_aarch64.sp] == 131);
    assert_int_equal(__builtin_popcountll(arch_aarch64.perf_mask), 33);
    assert_int_equal(__builtin_popcountll(arch_x86_64.perf_mask), 17);
}

/* The result, or minus the reason that there is none. */
static int64_t evaluate(Dwarf_Op *ops, size_t count)
{
    const uint64_t stack[] = {77, 0x1234};
    struct state state = {.arch = &arch_x86_64,
                          .registers = {.pc = 0x100b, .value[7] = 4096, .known = 1 << 7},
                          .stack = (const uint8_t *)stack,
                          .stack_address = 4096,
                          .stack_size = sizeof(stack),
                          .past_copy = END(WINDOW)};
    for (size_t i = 0; i < count; i++)
        ops[i].offset = 3 * i;
    uint64_t result = 0;
    Pb__StackEnd status = expression_evaluate(&state, ops, count, 0, &result);
    return status == STEPPED ? (int64_t)result : -(int64_t)status;
}

#define OP(name)                                                                                   \
    {                                                                                              \
        .atom = DW_OP_##name                                                                       \
    }
#define OP1(name, operand)                                                                         \
    {                                                                                              \
        .atom = DW_OP_##name, .number = (Dwarf_Word)(operand)                                      \
    }
#define ASSERT_GIVES(expected, ...)                                                                \
    assert_int_equal(evaluate((Dwarf_Op[]){__VA_ARGS__}, COUNT_OF(((Dwarf_Op[]){__VA_ARGS__}))),   \
                     expected)

static void expressions_compute_or_fail_with_a_reason(void **state)
{
    ASSERT_GIVES(4096 + 16, OP1(breg7, 8), OP(breg16), OP(lit15), OP(and), OP(lit11), OP(ge),
                 OP(lit3), OP(shl), OP(plus));
    ASSERT_GIVES(0x34, OP1(breg7, 8), OP1(deref_size, 1));
    ASSERT_GIVES(1, OP(lit2), OP(lit3), OP(swap), OP(minus));
    ASSERT_GIVES(3, OP(lit1), OP(lit2), OP(lit3), OP(rot), OP(drop), OP(drop));
    ASSERT_GIVES(5, OP(lit5), OP(lit1), OP1(bra, 3), OP(lit6), OP(nop));
    ASSERT_GIVES(-END(WINDOW), OP1(breg7, 16), OP(deref));
    ASSERT_GIVES(-END(NO_REGISTERS), OP(breg3));
    ASSERT_GIVES(-END(BAD_RULE), OP(lit1), OP(lit0), OP(div));
    ASSERT_GIVES(-END(BAD_RULE), OP(lit1), OP(plus));
    ASSERT_GIVES(-END(BAD_RULE), OP1(skip, -3));
    ASSERT_GIVES(-END(BAD_RULE), OP(lit1), OP1(skip, -6));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_64_lengths_agree_with_objdump_on_the_c_library),
        cmocka_unit_test(a_trace_does_not_run_into_the_next_function),
        cmocka_unit_test(registers_get_their_dwarf_numbers),
        cmocka_unit_test(expressions_compute_or_fail_with_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
