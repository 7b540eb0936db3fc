/* Stacks that are made up: for another processor, for damaged files, and in great numbers. */
#include "agentd/unwind/unwind.h"
#include "tests/unit/unit.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>

#define END(reason) PB__STACK_END__STACK_END_##reason
#define SOURCES "tests/workloads/stacks/"
#define BASE UINT64_C(0xffff80000000)
#define STACK UINT64_C(0xffffff000000)
#define SIGNATURE UINT64_C(0x0057000000000000)
#define PLACE(number) (BASE + 0x10000 + 256 * (number))

enum {
    FP = 29,
    LR,
    SP
};

struct scene {
    struct unwinder *unwinder;
    struct binary binary;
    struct mapping mappings[2];
    struct registers registers;
    uint64_t stack[1024];
    struct unwind_output output;
};

/* Builds a program in memory, and maps all of it at BASE. */
static struct scene *scene_create(const struct arch *arch, const char *compile)
{
    char path[] = "/tmp/sonde-scene-XXXXXX";
    close(mkstemp(path));
    AUTO_FREE char *command = xasprintf("%s -o %s", compile, path);
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
    struct scene *scene = NEW(struct scene);
    scene->unwinder = unwinder_create(arch);
    scene->binary.fd = open(path, O_RDWR | O_CLOEXEC);
    unlink(path);
    uint64_t size = (uint64_t)lseek(scene->binary.fd, 0, SEEK_END);
    scene->mappings[0] = (struct mapping){BASE, BASE + size, 0, &scene->binary};
    scene->registers.known = arch->call_pushes ? 0xffff : UINT32_MAX;
    scene->registers.value[arch->sp] = STACK;
    return scene;
}

static int scene_destroy(void **state)
{
    struct scene *scene = *state;
    unwinder_destroy(scene->unwinder);
    close(scene->binary.fd);
    free(scene);
    return 0;
}

static void walk(struct scene *scene, uint64_t pc, size_t words)
{
    struct address_space space = {
        .mappings = {scene->mappings, scene->mappings[1].binary ? 2 : 1, 2}};
    scene->registers.pc = pc;
    struct unwind_input input = {.space = &space,
                                 .registers = &scene->registers,
                                 .stack = (const uint8_t *)scene->stack,
                                 .stack_size = words * sizeof(uint64_t),
                                 .window_full = true};
    unwinder_walk(scene->unwinder, &input, &scene->output);
}

#define ASSERT_STACK(scene, reason, ...)                                                           \
    do {                                                                                           \
        const uint64_t expected[] = {__VA_ARGS__};                                                 \
        assert_int_equal((scene)->output.end, END(reason));                                        \
        assert_int_equal((scene)->output.count, COUNT_OF(expected));                               \
        for (size_t i = 0; i < COUNT_OF(expected); i++)                                            \
            assert_int_equal(BASE + (scene)->output.frames[i].offset, expected[i]);                \
    } while (0)

/* The frames of `bare` and `signs`, below `_start`. */
static void put_frames(uint64_t *stack)
{
    stack[3] = PLACE(2);
    stack[7] = PLACE(1) | SIGNATURE;
}

static int create_aarch64(void **state)
{
    struct scene *scene =
        scene_create(&arch_aarch64, "clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib "
                                    "-static -Wl,-z,separate-code " SOURCES "aarch64.S");
    put_frames(scene->stack);
    scene->registers.value[LR] = PLACE(3);
    *state = scene;
    return 0;
}

static void aarch64_passes_a_leaf_bare_code_and_a_signed_address(void **state)
{
    struct scene *scene = *state;
    for (uint64_t leaf = 4; leaf <= 5; leaf++) {
        walk(scene, PLACE(leaf), 10);
        ASSERT_STACK(scene, WHOLE, PLACE(leaf), PLACE(3) - 1, PLACE(2) - 1, PLACE(1) - 1);
        assert_int_equal(scene->output.stack_used, 80);
    }
    walk(scene, PLACE(4), 7);
    ASSERT_STACK(scene, WINDOW, PLACE(4), PLACE(3) - 1, PLACE(2) - 1);
}

static void aarch64_prefers_the_link_register_until_it_is_saved(void **state)
{
    struct scene *scene = *state;
    scene->stack[3] = PLACE(3);
    scene->registers.value[LR] = PLACE(2);
    walk(scene, PLACE(3) - 12, 10);
    ASSERT_STACK(scene, WHOLE, PLACE(3) - 12, PLACE(2) - 1, PLACE(1) - 1);
}

static void aarch64_passes_a_signal(void **state)
{
    struct scene *scene = *state;
    uint64_t *saved = scene->stack + 312 / 8;
    saved[LR] = PLACE(3);
    saved[SP] = STACK + 600 * 8;
    saved[SP + 1] = PLACE(5);
    put_frames(scene->stack + 600);
    scene->registers.value[LR] = PLACE(6);
    walk(scene, PLACE(4), 610);
    ASSERT_STACK(scene, WHOLE, PLACE(4), PLACE(6), PLACE(5), PLACE(3) - 1, PLACE(2) - 1,
                 PLACE(1) - 1);
    saved[SP] = STACK - 0x100000;
    walk(scene, PLACE(4), 610);
    ASSERT_STACK(scene, OTHER_STACK, PLACE(4), PLACE(6), PLACE(5), PLACE(3) - 1);
}

static void aarch64_passes_generated_code_by_its_frame_records(void **state)
{
    struct scene *scene = *state;
    struct binary generated = {.kind = PB__MODULE_KIND__MODULE_KIND_ANONYMOUS, .fd = -1};
    uint64_t code = BASE + 0x100000;
    scene->mappings[1] = (struct mapping){code, code + 4096, code - BASE, &generated};
    uint64_t stack[] = {STACK + 32, code + 64, 0, 0, STACK + 80, PLACE(7), 0, 0, 0, 0, 0, PLACE(1)};
    memcpy(scene->stack, stack, sizeof(stack));
    scene->registers.value[FP] = STACK;
    scene->registers.value[LR] = 0;
    walk(scene, code, 16);
    ASSERT_STACK(scene, WHOLE, code, code + 63, PLACE(7) - 1, PLACE(1) - 1);
    scene->stack[5] = PLACE(2); /* that call goes elsewhere, so the chain proves nothing */
    walk(scene, code, 16);
    ASSERT_STACK(scene, NO_RULE, code);
}

static void aarch64_ends_at_the_start_of_a_context(void **state)
{
    struct scene *scene = *state;
    scene->registers.value[LR] = PLACE(8);
    walk(scene, PLACE(4), 10);
    ASSERT_STACK(scene, WHOLE, PLACE(4), PLACE(8));
}

static void says_why_a_stack_ends(void **state)
{
    struct scene *scene = *state;
    scene->registers.value[LR] = 0x1234;
    walk(scene, PLACE(4), 10);
    ASSERT_STACK(scene, NO_MAPPING, PLACE(4));
    scene->registers.value[LR] = PLACE(4) + 4; /* a leaf cannot be a caller */
    walk(scene, PLACE(4), 10);
    ASSERT_STACK(scene, BAD_RULE, PLACE(4), PLACE(4) + 3);
    scene->registers.value[LR] = PLACE(3) + 4; /* it follows no call */
    walk(scene, PLACE(5), 10);
    ASSERT_STACK(scene, NO_RULE, PLACE(5));
    unwinder_forget(scene->unwinder, &scene->binary);
    assert_int_equal(ftruncate(scene->binary.fd, 0), 0);
    walk(scene, PLACE(4), 10);
    ASSERT_STACK(scene, NO_FILE, PLACE(4));
    scene->registers.known = 0;
    walk(scene, PLACE(4), 10);
    ASSERT_STACK(scene, NO_REGISTERS, PLACE(4));
}

static void needs_no_section_headers(void **state)
{
    struct scene *scene = *state;
    uint64_t nowhere = UINT32_MAX;
    assert_int_equal(pwrite(scene->binary.fd, &nowhere, 8, offsetof(Elf64_Ehdr, e_shoff)), 8);
    walk(scene, PLACE(4), 10);
    ASSERT_STACK(scene, WHOLE, PLACE(4), PLACE(3) - 1, PLACE(2) - 1, PLACE(1) - 1);
}

static void keeps_few_of_thousands_of_binaries(void **state)
{
    struct scene *scene = *state;
    static struct binary binaries[3000];
    for (size_t i = 0; i < 2 * COUNT_OF(binaries); i++) {
        scene->mappings->binary = &binaries[i % COUNT_OF(binaries)];
        scene->mappings->binary->fd = scene->binary.fd;
        walk(scene, PLACE(4), 10);
        assert_int_equal(scene->output.end, END(WHOLE));
    }
    size_t kept = 0;
    for (size_t i = 0; i < COUNT_OF(binaries); i++)
        kept += binaries[i].unwind != NULL;
    assert_in_range(kept, 100, 500);
}

static int create_native(void **state)
{
    *state = scene_create(arch_native(), "gcc -O2 -s -Wl,-z,noseparate-code,-z,norelro " SOURCES
                                         "tour.c " SOURCES "bare.S");
    return 0;
}

static void survives_damaged_files_and_random_stacks(void **state)
{
    struct scene *scene = *state;
    uint32_t size = (uint32_t)(scene->mappings->end - BASE);
    size_t deepest = 0;
    for (int round = 0; round < 150; round++) {
        for (size_t i = 0; i < 64; i++)
            scene->stack[i] =
                random_below(2) ? BASE + random_below(size) : STACK + 8 * random_below(80);
        scene->registers.value[arch_native()->fp] = STACK + 8 * random_below(64);
        for (int i = 0; i < 30; i++) {
            walk(scene, BASE + random_below(size), random_below(64));
            assert_in_range(scene->output.count, 1, 64 * 8);
            for (size_t frame = 0; frame < scene->output.count; frame++)
                assert_true(scene->output.frames[frame].offset < size);
            deepest = MAX(deepest, scene->output.count);
        }
        unwinder_forget(scene->unwinder, &scene->binary);
        for (int i = 0; i < 4; i++) {
            uint8_t byte = (uint8_t)random_below(256);
            assert_int_equal(pwrite(scene->binary.fd, &byte, 1, 64 + random_below(size - 64)), 1);
        }
    }
    assert_true(deepest > 1);
}

#define ON_AARCH64(test) cmocka_unit_test_setup_teardown(test, create_aarch64, scene_destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_AARCH64(aarch64_passes_a_leaf_bare_code_and_a_signed_address),
        ON_AARCH64(aarch64_prefers_the_link_register_until_it_is_saved),
        ON_AARCH64(aarch64_passes_a_signal),
        ON_AARCH64(aarch64_passes_generated_code_by_its_frame_records),
        ON_AARCH64(aarch64_ends_at_the_start_of_a_context),
        ON_AARCH64(says_why_a_stack_ends),
        ON_AARCH64(needs_no_section_headers),
        ON_AARCH64(keeps_few_of_thousands_of_binaries),
        cmocka_unit_test_setup_teardown(survives_damaged_files_and_random_stacks, create_native,
                                        scene_destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
