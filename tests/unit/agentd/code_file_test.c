#include "agentd/runtime/jit/code_file.h"
#include "agentd/runtime/jit/dialects.h"
#include "common/io.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>

#define PIECES 300

static void the_newest_piece_of_its_time_is_found(void **state)
{
    AUTO(code_list_deinit) struct code_list list = {0};
    for (uint32_t at = 1; at <= PIECES; at++)
        code_list_add(&list,
                      (struct piece){random_below(1 << 17), at, at,
                                     1 + random_below(1U << random_below(18)), .name_hash = at});
    for (int round = 0; round < 20000; round++) {
        uint64_t address = random_below(1 << 18), time_ns = random_below(PIECES + 2);
        const struct piece *expected = NULL;
        VEC_FOREACH(piece, &list.pieces) {
            if (piece->latest_ns <= time_ns && address - piece->start < piece->size)
                expected = piece;
        }
        assert_ptr_equal(code_list_find(&list, address, time_ns, false), expected);
    }
}

static void a_full_list_keeps_what_nothing_has_replaced(void **state)
{
    AUTO(code_list_deinit) struct code_list list = {0};
    code_list_add(&list, (struct piece){.start = 1, .size = 1, .name_hash = 7});
    for (uint32_t at = 0; at < CODE_LIST_LIMIT; at++)
        code_list_add(&list,
                      (struct piece){.start = 512 + at % 9000 * 512, .size = 9, .name_hash = 1});
    assert_in_range(list.pieces.count, 9000, 9010);
    assert_int_equal(code_list_find(&list, 1, 1, false)->name_hash, 7);
    assert_false(list.overflowed);
}

/* Returns how many pieces have their name and code. */
static size_t read_everything(const struct code_format *format, const uint8_t *bytes, size_t size)
{
    struct code_file file = {.format = format, .fd = memfd_create("code", 0)};
    for (size_t done = 0, part; done < size; done += part) {
        part = 1 + random_below((uint32_t)(size - done));
        assert_true(write_all(file.fd, bytes + done, part));
        code_file_poll(&file, 1, MIB);
    }
    size_t whole = 0;
    for (size_t i = 0; i < file.list.pieces.count; i++) {
        char name[SYMBOL_TEXT_LIMIT + 1];
        struct piece piece = file.list.pieces.items[i];
        if (!piece.name_hash || !code_file_name(&file, &piece, name))
            continue;
        dialect_parse(random_below(3), name, &(struct made_name){0}, &(struct symbol){0});
        Pb__Code *code = format == &jitdump_format ? jitdump_describe(&file, &piece, 0) : NULL;
        whole += format == &perf_map_format || (code && code->n_row_line == 1);
        pb__code__free_unpacked(code, NULL);
    }
    code_file_replace(&file, -1);
    return whole;
}

static void survive_damage(const struct code_format *format, const void *sound, size_t size)
{
    for (int round = 0; round < 1500; round++) {
        AUTO_FREE uint8_t *bytes = memcpy(xcalloc(size, 1), sound, size);
        int damage = round % 5;
        for (int i = 0; i < damage; i++)
            bytes[random_below((uint32_t)size)] = (uint8_t)(random_below(2) * random_below(256));
        size_t whole = read_everything(format, bytes, size);
        assert_true(damage || whole == 2);
    }
}

static void files_may_come_in_any_parts_and_be_damaged(void **state)
{
    static const char map[] = "1000 20 JS:*f /a b.js:1:2\n0x2000 0x20 void [A] B::C(int)[Tier]\r\n";
    static const uint32_t dump[] = {
        0x4a695444, 1,  40, 62, 0,    1, 1,    0, 0,    0,                           /* header */
        2,          52, 1,  0,  4096, 0, 1,    0, 4096, 0, 7,    0, 'f',             /* lines */
        0,          64, 2,  0,  1,    1, 4096, 0, 4096, 0, 4,    0, 0,   0, 'g', 0,  /* load */
        1,          64, 3,  0,  1,    1, 8192, 0, 4096, 0, 8192, 0, 4,   0, 0,   0}; /* move */
    survive_damage(&perf_map_format, map, sizeof(map) - 1);
    survive_damage(&jitdump_format, dump, sizeof(dump));
}

static void names_are_taken_apart(void **state)
{
    static const struct {
        enum dialect dialect;
        const char *text, *name, *file;
        uint32_t line;
    } cases[] = {
        {DIALECT_NODE, "JS:*'hot /my app/a.js:12:3", "hot", "/my app/a.js", 12},
        {DIALECT_NODE, "LazyCompile:~get size node:internal/x:7", "get size", "node:internal/x", 7},
        {DIALECT_NODE, "JS:^ file:///a/b.mjs:4:1", "(anonymous b.mjs:4)", "/a/b.mjs", 4},
        {DIALECT_NODE, "JS:+f :1:10", "f", "", 1},
        {DIALECT_NODE, "Builtin:ArrayMap", "Builtin:ArrayMap", "", 0},
        {DIALECT_DOTNET, "class [R]S [App] N.T`1[int32]::M(class [R]S)[PreJIT]", "N.T`1[int32]::M",
         "", 0},
        {DIALECT_DOTNET, "stub<1> Alloc<Helper>", "stub<1> Alloc<Helper>", "", 0},
        {DIALECT_OTHER, "py::f:/a.py", "py::f:/a.py", "", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *text = xstrdup(cases[i].text);
        struct made_name made;
        struct symbol symbol = {0};
        dialect_parse(cases[i].dialect, text, &made, &symbol);
        assert_string_equal(symbol.name, cases[i].name);
        assert_string_equal(symbol.file, cases[i].file);
        assert_int_equal(symbol.line, cases[i].line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_newest_piece_of_its_time_is_found),
        cmocka_unit_test(a_full_list_keeps_what_nothing_has_replaced),
        cmocka_unit_test(files_may_come_in_any_parts_and_be_damaged),
        cmocka_unit_test(names_are_taken_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
