#include "agentd/serve/tasks/instrumented.h"

#include "common/clock.h"

#include <string.h>

#define MOST_PROGRAMS 256
#define MOST_NOTICES 8

struct program {
    struct task_reader reader;
    uint64_t next_order;
};

static void add_program(struct instrumented *all, int fd, struct task_reader reader)
{
    struct sonde_head head = {0};
    (void)!pread(fd, &head, sizeof(head), 0);
    reader.area = task_area_listen(fd, all->bell_fd);
    reader.sink = &all->sink;
    reader.number = ++all->last_number;
    reader.dropped = head.dropped;
    task_reader_init(&reader);
    if (reader.area)
        VEC_PUSH(&all->programs, {reader, head.orders});
}

void instrumented_add_launched(struct instrumented *all, int fd, bool children)
{
    add_program(all, fd, (struct task_reader){.takes_all = children});
}

/* An area outlives the process that made it, in children that may yet use it, so it stays. */
static struct error *make_room(struct instrumented *all)
{
    if (all->programs.count < MOST_PROGRAMS)
        return NULL;
    VEC_FOREACH(program, &all->programs) {
        struct task_reader *reader = &program->reader;
        if (reader->pid && !reader->by_tid.count &&
            !map_find(&all->sink.tasks->processes, reader->pid)) {
            task_reader_deinit(reader);
            *program = all->programs.items[--all->programs.count];
            return NULL;
        }
    }
    return error_new("those of %d programs are being read already", MOST_PROGRAMS);
}

void instrumented_see_mapping(struct instrumented *all, uint32_t pid, uint32_t tid,
                              const struct region *region)
{
    if (!task_area_is_marker(region))
        return;
    VEC_FOREACH(program, &all->programs) {
        if (program->reader.inode == region->inode)
            return;
    }
    int fd = -1;
    struct error *error = make_room(all) ?: task_area_claim(tid, region, &fd);
    if (!error)
        add_program(all, fd, (struct task_reader){.pid = pid, .inode = region->inode});
    error = error_wrap(error, "the tasks of process %u are left out", pid);
    if (error && all->refused.count < MOST_NOTICES &&
        !map_put(&all->refused, region->inode & INT64_MAX)->number++)
        all->notice(all->context, error->message);
    error_destroy(error);
}

static void take_order(struct instrumented *all, const struct sonde_area *shared,
                       const struct sonde_order *order, uint64_t now)
{
    uint32_t name = SONDE_LOAD(order->name);
    uint64_t time_ns = SONDE_LOAD(order->time_ns);
    char text[SONDE_NAME_SIZE] = "";
    if (name && name <= SONDE_NAMES)
        memcpy(text, shared->names[name - 1].text, sizeof(text) - 1);
    all->sink.rows.dropped +=
        !all->order(all->context, SONDE_LOAD(order->action), MIN(time_ns, now), text);
}

static void poll_program(struct instrumented *all, struct program *program)
{
    const struct sonde_area *shared = program->reader.area->shared;
    uint64_t given = SONDE_LOAD(shared->head.orders);
    all->in_use |= given || SONDE_LOAD(shared->head.claims);
    if (given == program->next_order)
        return;
    uint64_t now = now_ns();
    if (given - program->next_order > SONDE_ORDERS) {
        all->sink.rows.dropped += (uint32_t)(given - program->next_order - SONDE_ORDERS);
        program->next_order = given - SONDE_ORDERS;
    }
    for (; program->next_order != given; program->next_order++) {
        const struct sonde_order *order = &shared->orders[program->next_order % SONDE_ORDERS];
        if (SONDE_LOAD(order->serial) != program->next_order + 1)
            return;
        take_order(all, shared, order, now);
    }
}

void instrumented_poll(struct instrumented *all)
{
    VEC_FOREACH(program, &all->programs)
        poll_program(all, program);
}

void instrumented_set_pause(struct instrumented *all, uint64_t since_ns)
{
    VEC_FOREACH(program, &all->programs)
        SONDE_STORE(program->reader.area->shared->head.paused_since_ns, since_ns);
}

void instrumented_mark(struct instrumented *all)
{
    VEC_FOREACH(program, &all->programs)
        task_reader_mark(&program->reader);
}

void instrumented_see_sample(struct instrumented *all, uint32_t tid, uint64_t time_ns)
{
    if (all->in_use && all->programs.count)
        VEC_PUSH(&all->samples, {tid, time_ns});
}

void instrumented_read(struct instrumented *all, enum read_depth depth)
{
    VEC_FOREACH(program, &all->programs) {
        task_reader_show(&program->reader, all->samples.items, all->samples.count);
        task_reader_read(&program->reader, depth);
    }
    all->samples.count = 0;
}

void instrumented_close(struct instrumented *all)
{
    VEC_FOREACH(program, &all->programs)
        task_reader_deinit(&program->reader);
    VEC_DEINIT(&all->programs);
    VEC_DEINIT(&all->samples);
    map_deinit(&all->refused);
}
