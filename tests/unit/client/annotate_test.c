#include "client/query/alignment.h"
#include "client/symbols/decoder.h"
#include "tests/unit/client/scratch.h"

#include <elf.h>
#include <sys/stat.h>

#define WRITE(path, bytes) assert_true(g_file_set_contents(path, bytes, sizeof(bytes) - 1, NULL))

static struct source_text text;

static const char *find(struct source_options options, struct source_evidence evidence)
{
    source_text_deinit(&text);
    evidence.md5 = evidence.md5 ?: "";
    source_text_init(&text, &options, &evidence);
    return text.path;
}

#define FIND(...) find((struct source_options){0}, (struct source_evidence){__VA_ARGS__})

static void assert_line(uint32_t number, const char *expected)
{
    g_autofree char *line = source_text_line(&text, number);
    assert_string_equal(line ?: "(none)", expected);
}

static void sources_are_read_as_people_save_them(void **state)
{
    WRITE("a.c", "\xef\xbb\xbfone\r\n\ttwo\tb\rcaf\xe9 caf\xc3\xa9\n\n\033[2J\0end");
    FIND(.path = "a.c");
    const char *lines[] = {"(none)",           "one",   "        two     b", "café café", "",
                           "\033[2J\uFFFDend", "(none)"};
    for (uint32_t i = 0; i < COUNT_OF(lines); i++)
        assert_line(i, lines[i]);
    WRITE("a.cs", "\xff\xfex\0\r\0\n\0\xe9\0");
    FIND(.path = "a.cs");
    assert_line(2, "é");
}

static void only_regular_files_are_read(void **state)
{
    assert_int_equal(mkfifo("fifo.c", 0600), 0);
    const char *paths[] = {"fifo.c", "/dev/zero", "/proc/self/environ", ".", "absent.c"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_null(FIND(.path = paths[i]));
    assert_non_null(strstr(text.doubt, "--source-dir"));
}

static void an_export_reads_only_under_the_given_directories(void **state)
{
    g_mkdir_with_parents("src/lib", 0700);
    WRITE("src/lib/a.c", "deep");
    WRITE("src/a.c", "shallow");
    WRITE("secret", "secret");
    assert_int_equal(symlink("../secret", "src/link.c"), 0);
    g_autofree char *secret = g_canonicalize_filename("secret", NULL);
    const struct source_options options[] = {
        {.directories = (char *[]){"src", NULL}, .confined = true},
        {.maps = (char *[]){"/build/=src", NULL}, .confined = true}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        find(options[i], (struct source_evidence){.path = "/build/lib/a.c"});
        assert_line(1, "deep");
        const char *outside[] = {secret, "/build/../secret", "/build/link.c", "../secret"};
        for (size_t j = 0; j < COUNT_OF(outside); j++)
            assert_null(find(options[i], (struct source_evidence){.path = outside[j]}));
    }
    assert_null(find(options[1], (struct source_evidence){.path = "/builder/a.c"}));
    assert_non_null(FIND(.path = secret));
}

static void a_source_that_may_have_changed_is_in_doubt(void **state)
{
    WRITE("a.c", "code\n\n// remark\n");
    FIND(.path = "a.c", .lines = (uint32_t[]){1}, 1);
    assert_null(text.doubt);
    for (uint32_t line = 2; line <= 4; line++) {
        FIND(.path = "a.c", .lines = &line, 1);
        assert_non_null(strstr(text.doubt, "nothing on some lines"));
    }
    FIND(.path = "a.c", .latest_unix_s = 1000000000);
    assert_non_null(strstr(text.doubt, "newer"));
    source_text_deinit(&text);
}

struct example {
    const char *bytes;
    size_t size;
    const char *text;
    uint64_t target;
};

#define BYTES(bytes) bytes "\x90\x90\x90\x90\x90", sizeof(bytes) - 1

static void decode(unsigned machine, const struct example *examples, size_t count)
{
    struct decoder *decoder;
    assert_ok(decoder_create(machine, &decoder));
    for (const struct example *example = examples; example < examples + count; example++) {
        struct cursor code = cursor_over(example->bytes, example->size + 5);
        struct decoded decoded;
        decoder_next(decoder, &code, 0x1000, &decoded);
        assert_int_equal(decoded.size, example->size);
        assert_true(g_str_has_prefix(decoded.text, example->text));
        assert_int_equal(decoded.branch | decoded.reference, example->target);
    }
    uint8_t noise[4096];
    for (size_t i = 0; i < sizeof(noise); i++)
        noise[i] = (uint8_t)random_below(256);
    struct decoded decoded;
    for (struct cursor code = cursor_over(noise, sizeof(noise) - 1); cursor_left(&code);) {
        decoder_next(decoder, &code, 0, &decoded);
        assert_true(decoded.size && !code.failed);
    }
    decoder_destroy(decoder);
}

static void instructions_have_their_lengths_and_targets(void **state)
{
    const struct example x86[] = {
        {BYTES("\xe8\x0b\x00\x00\x00"), "call", 0x1010},
        {BYTES("\x75\xfe"), "jne", 0x1000},
        {BYTES("\xff\x15\xf0\xff\xff\xff"), "call", 0xff6},
        {BYTES("\xff\x50\x08"), "call", 0},
        {BYTES("\xc5\xf8\x77"), "vzeroupper", 0},
        /* kmovd, vpternlogd with a displacement, and vptestnmb: some versions know none of them. */
        {BYTES("\xc5\xfb\x93\xc0"), "", 0},
        {BYTES("\x62\xe3\x75\x20\x25\x64\x17\x03\xde"), "", 0},
        {BYTES("\x62\xb2\x66\x20\x26\xd3"), "", 0},
    };
    const struct example aarch64[] = {
        {BYTES("\x04\x00\x00\x94"), "bl", 0x1010},  {BYTES("\xe1\xff\xff\x54"), "b.ne", 0xffc},
        {BYTES("\x40\x00\x18\x36"), "tbz", 0x1008}, {BYTES("\x00\x04\x00\x91"), "add", 0},
        {BYTES("\xff\xff\xff\xff"), ".byte", 0},
    };
    decode(EM_X86_64, x86, COUNT_OF(x86));
    decode(EM_AARCH64, aarch64, COUNT_OF(aarch64));
}

static void long_functions_stay_aligned(void **state)
{
    enum {
        COUNT = 5000
    };
    struct annotation base = {.strings = g_string_chunk_new(KIB)}, new = {0};
    size_t expected[4] = {0}, found[4] = {0};
    for (unsigned i = 0; i < COUNT; i++) {
        g_autofree char *before = g_strdup_printf("op%u %%rax", i);
        g_autofree char *after = g_strdup_printf("op%u %%rbx", i);
        enum likeness likeness = random_below(10) ? LIKENESS_SAME : 1 + random_below(3);
        const char *texts[] = {g_string_chunk_insert(base.strings, before),
                               g_string_chunk_insert(base.strings, after)};
        if (likeness != LIKENESS_ADDED)
            VEC_PUSH(&base.instructions, {.text = texts[0], .target = ""});
        if (likeness != LIKENESS_REMOVED)
            VEC_PUSH(&new.instructions,
                     {.text = texts[likeness == LIKENESS_CHANGED], .target = ""});
        expected[likeness]++;
    }
    AUTO(alignment_deinit) struct alignment alignment = align_instructions(&base, &new);
    VEC_FOREACH(pair, &alignment.pairs)
        found[pair->likeness]++;
    assert_memory_equal(found, expected, sizeof(found));
    annotation_deinit(&base);
    annotation_deinit(&new);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(sources_are_read_as_people_save_them),
        scratch_test(only_regular_files_are_read),
        scratch_test(an_export_reads_only_under_the_given_directories),
        scratch_test(a_source_that_may_have_changed_is_in_doubt),
        cmocka_unit_test(instructions_have_their_lengths_and_targets),
        cmocka_unit_test(long_functions_stay_aligned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
