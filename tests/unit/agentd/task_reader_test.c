/* This process is both the instrumented program and the agent. */
#include "agentd/collector/sonde.h"
#include "agentd/serve/tasks/instrumented.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

static struct tasks tasks;
static struct pauses pauses;
static struct instrumented all;
static unsigned notices;

static void seal(void *context)
{
    Pb__Batch batch = PB__BATCH__INIT;
    encoder_set_tasks(all.sink.encoder, task_rows_message(&all.sink.rows));
    encoder_seal(all.sink.encoder, &batch);
    task_rows_deinit(&all.sink.rows);
}

static bool obey(void *context, uint32_t action, uint64_t time_ns, const char *text)
{
    assert_true(strlen(text) < SONDE_NAME_SIZE);
    return true;
}

static void count_notice(void *context, const char *message)
{
    notices++;
}

static void see_region(void *context, const struct region *region)
{
    instrumented_see_mapping(&all, (uint32_t)getpid(), (uint32_t)getpid(), region);
}

static int attach(void **state)
{
    sonde_task_end();
    tasks_add_root(&tasks, (uint32_t)getpid(), true);
    all = (struct instrumented){.sink = {.tasks = &tasks,
                                         .encoder = encoder_create(NULL, NULL),
                                         .pauses = &pauses,
                                         .start_ns = now_ns(),
                                         .seal = seal},
                                .bell_fd = eventfd(0, EFD_NONBLOCK),
                                .order = obey,
                                .notice = count_notice};
    procfs_each_region((uint32_t)getpid(), see_region, NULL);
    return !sonde_connect();
}

static void read_all(enum read_depth depth)
{
    instrumented_mark(&all);
    instrumented_poll(&all);
    instrumented_read(&all, depth);
}

static void test_counts_and_totals_are_exact_whatever_overflows(void **state)
{
    struct sonde_area *area = sonde_connect();
    struct sonde_slot *slot = sonde_enter(area);
    uint32_t name = sonde_intern(area, "job", SIZE_MAX, SONDE_TASK);
    for (int round = 0; round < 60; round++) {
        uint64_t count = random_below(round % 3 ? 300 : 3 * SONDE_SPANS), total_ns = 0;
        for (uint64_t i = 0; i < count; i++) {
            uint64_t length_ns = random_below(1U << random_below(24)), begin_ns = now_ns();
            sonde_record(area, slot, name, begin_ns, begin_ns + length_ns);
            total_ns += length_ns;
        }
        read_all(READ_ALL);
        const struct task_rows *rows = &all.sink.rows;
        assert_true(rows->length.count <= SONDE_SPANS);
        VEC_FOREACH(length, &rows->length)
            total_ns -= *length;
        for (size_t i = 0; i < rows->tally_count.count; i++) {
            count -= rows->tally_count.items[i];
            total_ns -= rows->tally_ns.items[i];
        }
        assert_int_equal(count, rows->length.count);
        assert_int_equal(total_ns + rows->dropped, 0);
        seal(NULL);
    }
    sonde_leave(slot);
}

static void test_a_marker_for_an_ordinary_file_is_refused(void **state)
{
    FILE *file = tmpfile();
    uint64_t magic = SONDE_MAGIC;
    struct stat status;
    assert_int_equal(ftruncate(fileno(file), sizeof(struct sonde_area)), 0);
    assert_int_equal(pwrite(fileno(file), &magic, sizeof(magic), 0), sizeof(magic));
    assert_int_equal(fstat(fileno(file), &status), 0);
    see_region(NULL, &(struct region){.offset = (uint64_t)fileno(file) * SONDE_MARKER_UNIT,
                                      .inode = status.st_ino,
                                      .path = "/memfd:" SONDE_AREA_NAME " (deleted)"});
    assert_int_equal(notices, 1);
    assert_int_equal(all.programs.count, 1);
    fclose(file);
}

static void test_a_program_gives_up_on_a_silent_agent(void **state)
{
    sonde_area_1->head.lease_ns = now_ns();
    sonde_task_begin("job");
    sonde_task_end();
    assert_null(sonde_connect());
    read_all(READ_ALL);
    assert_non_null(sonde_connect());
}

static void scribble(void *memory, size_t size, int times)
{
    while (times--) {
        uint32_t values[] = {0, random_below(2 * SONDE_SPANS), random_below(INT32_MAX) * 2, ~0U};
        ((uint32_t *)memory)[random_below((uint32_t)size / 4)] = values[random_below(4)];
    }
}

static void test_any_content_is_safe_to_read(void **state)
{
    struct sonde_area *area = sonde_area_1;
    memset(area->names, 'x', sizeof(area->names));
    for (int round = 0; round < 300; round++) {
        uint32_t at = random_below(8);
        area->owners[at] = (uint32_t)getpid();
        scribble(&area->slots[at], offsetof(struct sonde_slot, open), 4);
        scribble(&area->slots[at], sizeof(struct sonde_slot), 2000);
        scribble(&area->head.claims, 3 * sizeof(uint64_t), 1);
        scribble(area->orders, sizeof(area->orders), 2000);
        area->slots[at].pid = (uint32_t)getpid();
        read_all((enum read_depth)random_below(3));
        assert_true(all.sink.rows.length.count + all.sink.rows.tally_count.count < 100000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_counts_and_totals_are_exact_whatever_overflows),
        cmocka_unit_test(test_a_marker_for_an_ordinary_file_is_refused),
        cmocka_unit_test(test_a_program_gives_up_on_a_silent_agent),
        cmocka_unit_test(test_any_content_is_safe_to_read),
    };
    return cmocka_run_group_tests(tests, attach, NULL);
}
