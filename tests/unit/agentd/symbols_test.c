#include "agentd/space/symbols.h"
#include "tests/unit/unit.h"

#define CHOICES 20

static void equal_symbols_and_no_others_share_an_offset(void **state)
{
    struct symbols *symbols = NEW(struct symbols);
    AUTO(map_deinit) struct map offsets = {0};
    for (int round = 0; round < 20000; round++) {
        uint32_t name = random_below(CHOICES), file = random_below(CHOICES);
        AUTO_FREE char *name_text = xasprintf("%*u", (int)name, name);
        AUTO_FREE char *file_text = xasprintf("%u", file);
        struct symbol symbol = {.name = name_text,
                                .file = file_text,
                                .line = random_below(CHOICES),
                                .inlined = random_below(2)};
        uint64_t offset = symbols_intern(symbols, symbol);
        struct map_slot *first =
            map_put(&offsets, name << 24 | file << 16 | symbol.line << 8 | symbol.inlined);
        first->number = first->number ?: offset + 1;
        assert_int_equal(first->number, offset + 1);
        assert_int_equal(symbols->list.count, offsets.count);
        const struct symbol *found = symbols_find(symbols, offset);
        assert_string_equal(found->name, name_text);
        assert_string_equal(found->file, file_text);
        assert_true(found->line == symbol.line && found->inlined == symbol.inlined);
    }
    symbols_destroy(symbols);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_symbols_and_no_others_share_an_offset)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
