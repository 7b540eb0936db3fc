/* The reader, against a made-up Python 3.12 in this process's own memory. */
#include "agentd/runtime/python/reader.h"
#include "tests/unit/unit.h"

#define FRAMES 4

typedef uint64_t object[40];

static struct world {
    object runtime, interpreter, state, cframe, type, table;
    object frames[FRAMES], codes[FRAMES], names[FRAMES];
} world;
static struct python_reader reader;
static uint64_t stack[16 * KIB]; /* more than is searched */

static uint64_t at(const void *pointer)
{
    return (uintptr_t)pointer;
}

static void put(void *where, size_t offset, uint64_t value)
{
    memcpy((char *)where + offset, &value, sizeof(value));
}

static void put_string(void *string, const char *text)
{
    put(string, OBJECT_LENGTH, strlen(text));
    put(string, STRING_STATE, 0x64);
    memcpy((char *)string + reader.image.layout.ascii_data, text, strlen(text) + 1);
}

/* Frame N runs "fN", at its third instruction, which is on line 12. */
static int build(void **unused)
{
    const struct python_layout *layout = &reader.image.layout;
    reader_deinit(&reader);
    reader = (struct python_reader){.image.interpreters = at(world.runtime)};
    assert_true(python_layout_find(12, (struct cursor){0}, &reader.image.layout));
    world = (struct world){.runtime = {at(world.interpreter)}, .cframe = {at(world.frames[0])}};
    put(world.interpreter, layout->interpreter.threads, at(world.state));
    put(world.state, layout->thread.id, 1);
    put(world.state, layout->thread.frame, at(world.cframe));
    put(world.type, TYPE_NAME, at("code"));
    put(world.table, OBJECT_LENGTH, 4);
    put(world.table, BYTES_DATA, 0x04e800e9);
    for (size_t i = 0; i < FRAMES; i++) {
        put_string(world.names[i], (char[]){'f', (char)('0' + i), 0});
        put(world.codes[i], OBJECT_TYPE, at(world.type));
        put(world.codes[i], OBJECT_LENGTH, 3);
        put(world.codes[i], layout->code.first_line, 10);
        put(world.codes[i], layout->code.name, at(world.names[i]));
        put(world.codes[i], layout->code.file, at(world.names[0]));
        put(world.codes[i], layout->code.lines, at(world.table));
        put(world.frames[i], layout->frame.code, at(world.codes[i]));
        put(world.frames[i], layout->frame.instruction,
            at(world.codes[i]) + layout->code.instructions + 4);
        put(world.frames[i], layout->frame.previous, i + 1 < FRAMES ? at(world.frames[i + 1]) : 0);
    }
    stack[0] = at(world.state);
    return 0;
}

static struct python_stack *take(void)
{
    return reader_read(&reader, &(struct moment){.tid = (uint32_t)getpid(), .sp = at(stack)});
}

static void test_a_sound_stack_is_read(void **unused)
{
    AUTO(python_stack_release) struct python_stack *taken = take();
    assert_int_equal(taken->count, FRAMES);
    assert_string_equal(taken->frames[2].code->name, "f2");
    assert_int_equal(code_line(taken->frames[2].code, 12, taken->frames[2].offset), 12);
}

static void test_the_state_of_another_thread_is_not_taken(void **unused)
{
    stack[0] = 0;
    assert_null(take());
}

static void test_cycles_and_absurd_lengths_give_no_frames(void **unused)
{
    const struct python_layout *layout = &reader.image.layout;
    const struct {
        void *where;
        size_t offset;
        uint64_t value;
    } faults[] = {
        {world.frames[FRAMES - 1], layout->frame.previous, at(world.frames[1])},
        {world.frames[1], layout->frame.previous, UINT64_MAX - 8},
        {world.frames[1], layout->frame.code, at(world.names[1])},
        {world.frames[1], layout->frame.instruction,
         at(world.codes[2]) + layout->code.instructions},
        {world.names[1], OBJECT_LENGTH, UINT64_MAX},
        {world.table, OBJECT_LENGTH, INT64_MAX},
        {world.runtime, 0, at(world.runtime)},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        build(NULL);
        put(faults[i].where, faults[i].offset, faults[i].value);
        assert_null(take());
    }
}

static void test_new_code_at_an_old_address_leaves_the_old_copy_alone(void **unused)
{
    AUTO(python_stack_release) struct python_stack *before = take();
    put_string(world.names[1], "g1");
    AUTO(python_stack_release) struct python_stack *after = take();
    assert_string_equal(before->frames[1].code->name, "f1");
    assert_string_equal(after->frames[1].code->name, "g1");
}

static void test_any_damage_is_survived(void **unused)
{
    uint64_t *words = (uint64_t *)&world;
    const uint32_t count = sizeof(world) / sizeof(*words);
    size_t whole = 0, refused = 0;
    for (int round = 0; round < 500; round++) {
        build(NULL);
        python_stack_release(&(struct python_stack *){round % 2 ? take() : NULL});
        for (uint32_t left = random_below(30); left--;) {
            uint64_t values[] = {at(words + random_below(count)), random_below(100000),
                                 -(uint64_t)random_below(5000), (uint64_t)random_below(256) << 56};
            words[random_below(count)] = values[random_below(COUNT_OF(values))];
        }
        AUTO(python_stack_release) struct python_stack *taken = take();
        for (size_t i = 0; taken && i < taken->count; i++) {
            for (unsigned minor = 9; minor <= 11; minor++)
                code_line(taken->frames[i].code, minor, taken->frames[i].offset);
        }
        whole += taken && taken->count == FRAMES;
        refused += !taken;
    }
    assert_true(whole > 50 && refused > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_a_sound_stack_is_read, build),
        cmocka_unit_test_setup(test_the_state_of_another_thread_is_not_taken, build),
        cmocka_unit_test_setup(test_cycles_and_absurd_lengths_give_no_frames, build),
        cmocka_unit_test_setup(test_new_code_at_an_old_address_leaves_the_old_copy_alone, build),
        cmocka_unit_test(test_any_damage_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
