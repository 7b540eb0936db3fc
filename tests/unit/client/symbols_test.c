#include "client/symbols/demangle.h"
#include "client/symbols/names.h"
#include "client/symbols/symbol_list.h"
#include "tests/unit/unit.h"

#include <glib.h>

static void symbols_read_as_their_source_does(void **state)
{
    static const char *const cases[][2] = {
        {"hot", "hot"},
        {"hot.part.0.cold", "hot"},
        {"hot.constprop.0.isra.0", "hot"},
        {"hot.llvm.123456", "hot"},
        {"nested.3", "nested"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"main._omp_fn.0", "main._omp_fn.0"},
        {"main._omp_fn.1.cold", "main._omp_fn.1"},
        {".cold", ".cold"},
        {"_ZN3geo4Grid4fillEi.cold", "geo::Grid::fill(int)"},
        {"_Z3maxIiET_S0_S0_", "max<int>(int, int)"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"},
        {"_ZN1r13gr$uf6$$udf$e17h0123456789abcdefE", "r::größe"},
        {"_ZN38_$LT$r..$u3b1$$u20$as$u20$r..Shape$GT$4area17h0123456789abcdefE",
         "<r::α as r::Shape>::area"},
        {"_RNvCs1234_6shapes4main", "shapes::main"},
        {"__solver_MOD_relax", "solver::relax"},
        {"_ZN3geo4fillEDq9", "geo::fill"},
        {"_Z99short", "_Z99short"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        g_autofree char *stem = g_strndup(cases[i][0], symbol_stem_length(cases[i][0]));
        g_autofree char *name = symbol_demangle(stem);
        assert_string_equal(name, cases[i][1]);
    }
    g_autofree char *stub = symbol_demangle("_Znwm@plt");
    assert_string_equal(stub, "operator new(unsigned long)@plt");
}

static void a_symbol_that_doubles_at_each_step_loses_its_parameters(void **state)
{
    g_autoptr(GString) symbol = g_string_new("_Z1f1PIiiE");
    for (const char *step = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *step; step++)
        g_string_append_printf(symbol, "S_IS%c_S%c_E", *step, *step);
    g_autofree char *name = symbol_demangle(symbol->str);
    assert_string_equal(name, "f");
}

static void deep_nesting_does_not_exhaust_the_stack(void **state)
{
    static const char *const shapes[][2] = {{"_Z1fI", "P"}, {"_Z1fI", "1aI"}, {"_RINvC1a1f", "R"}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        g_autoptr(GString) symbol = g_string_new(shapes[i][0]);
        while (symbol->len < 16000)
            g_string_append(symbol, shapes[i][1]);
        g_autofree char *name = symbol_demangle(g_string_append(symbol, "i")->str);
        assert_string_equal(name, symbol->str);
    }
}

static void the_innermost_span_is_found(void **state)
{
    for (int round = 0; round < 200; round++) {
        span_list spans = {0};
        for (uint32_t i = random_below(30); i; i--) {
            uint64_t start = random_below(100);
            spans_add(&spans, start, start + random_below(40), i);
        }
        spans_seal(&spans);
        for (uint64_t address = 0; address < 150; address++) {
            const struct span *expected = NULL;
            VEC_FOREACH(span, &spans) {
                if (span->start <= address && address < span->end)
                    expected = span;
            }
            assert_ptr_equal(spans_find(&spans, address), expected);
        }
        VEC_DEINIT(&spans);
    }
}

static void each_function_gets_its_public_name_and_no_more_code(void **state)
{
    static const struct symbol given[] = {
        {0x10, 0x20, "cfree", SYMBOL_OLD_VERSION, .sized = true},
        {0x10, 0x20, "__libc_free", SYMBOL_GLOBAL, .sized = true},
        {0x10, 0x20, "free", SYMBOL_WEAK, .sized = true},
        {0x18, 0x99, "label", SYMBOL_LABEL, .sized = false},
        {0x30, 0x38, "__libc_free.cold", SYMBOL_LOCAL, .sized = true},
        {0x40, 0x99, "__GI____assembly", SYMBOL_LOCAL, .sized = false},
        {0x40, 0x99, "___assembly", SYMBOL_LOCAL, .sized = false},
    };
    static const struct {
        uint64_t address;
        const char *name;
    } expected[] = {{0x19, "free"}, {0x20, ""}, {0x30, "free"}, {0x4f, "___assembly"}, {0x50, ""}};
    symbol_list symbols = {0};
    for (size_t i = 0; i < COUNT_OF(given); i++)
        VEC_PUSH(&symbols, given[i]);
    span_list bounds = {0};
    spans_add(&bounds, 0x50, 0x60, 0);
    AUTO(table_deinit) struct table outline = {0};
    symbols_choose(&symbols, &bounds, &outline);
    spans_seal(&outline.code);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const struct span *found = spans_find(&outline.code, expected[i].address);
        assert_string_equal(table_string(&outline, found ? found->value : 0), expected[i].name);
    }
    VEC_DEINIT(&symbols);
    VEC_DEINIT(&bounds);
}

static void code_with_no_file_is_named_by_the_target_or_as_a_whole(void **state)
{
    struct module_symbol listed[] = {{0x10, 0x10, "xfs_read.isra.0", .file = ""},
                                     {0x40, 8, "bpf_prog_1a_tx", .file = ""}};
    struct module modules[] = {
        {PB__MODULE_KIND__MODULE_KIND_KERNEL, "[xfs]", "[xfs]", .symbols = {listed, 2, 2}},
        {PB__MODULE_KIND__MODULE_KIND_RUNTIME, "[jit]", "[jit]", .symbols = {listed, 1, 1}},
        {PB__MODULE_KIND__MODULE_KIND_KERNEL, .path = "[kernel]", .name = "[kernel]"},
        {PB__MODULE_KIND__MODULE_KIND_ANONYMOUS, .path = "[anon]", .name = "[anon]"},
    };
    struct location locations[] = {{0, 0x1f}, {0, 0x20}, {0, 0x40}, {1, 0x10},
                                   {2, 1},    {3, 1},    {3, 2}};
    static const char *const expected[] = {
        "xfs_read", "[xfs]", "bpf_prog_1a_tx", "xfs_read.isra.0", "[kernel]", "[anon]", "[anon]"};
    Pb__Host host = PB__HOST__INIT;
    struct stream stream = {.header = &(Pb__Header){.host = &host}};
    struct profile profile = {.streams = {&stream, 1, 1},
                              .modules = {modules, COUNT_OF(modules), 0},
                              .locations = {locations, COUNT_OF(locations), 0}};
    struct result unwritable = {.path = "result", .directory = -1};
    struct names *names;
    assert_ok(names_load(&unwritable, &profile, &(struct finalize_options){0}, &names));
    for (uint32_t i = 0; i < COUNT_OF(expected); i++) {
        size_t count;
        const struct name *name = names_at(names, i, &count);
        assert_int_equal(count, 1);
        assert_string_equal(names_string(names, name->function), expected[i]);
        assert_int_equal(name->unnamed, *expected[i] == '[');
    }
    names_destroy(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symbols_read_as_their_source_does),
        cmocka_unit_test(a_symbol_that_doubles_at_each_step_loses_its_parameters),
        cmocka_unit_test(deep_nesting_does_not_exhaust_the_stack),
        cmocka_unit_test(the_innermost_span_is_found),
        cmocka_unit_test(each_function_gets_its_public_name_and_no_more_code),
        cmocka_unit_test(code_with_no_file_is_named_by_the_target_or_as_a_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
