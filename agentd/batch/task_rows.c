#include "agentd/batch/task_rows.h"

#define SONDE_LAYOUT_ONLY
#include "agentd/collector/sonde.h"
#include "common/clock.h"

#include <string.h>

/* How many instances a batch may list before it wants a reason, and then a better one. */
#define LISTED_ANYWAY 1024
#define LISTED_IF_LONG 8192
#define LONG_NS (200 * NS_PER_US)
#define FULL_ROWS 32768
#define FULL_NAMES 8192

uint32_t task_rows_name(struct task_rows *rows, uint64_t key, const char *text, size_t size,
                        uint32_t kind)
{
    struct map_slot *slot = map_put(&rows->name_ids, key);
    if (!slot->number) {
        char *copy = xcalloc(size + 1, 1); /* the text may be changing */
        memcpy(copy, text, size);
        VEC_PUSH(&rows->names, {strlen(copy), (uint8_t *)copy});
        VEC_PUSH(&rows->kinds, (Pb__TaskKind)MIN(kind, PB__TASK_KIND__TASK_KIND_EVENT));
        VEC_PUSH(&rows->longest_ns, 0);
        slot->number = rows->names.count;
    }
    return (uint32_t)slot->number - 1;
}

void task_rows_tally(struct task_rows *rows, uint32_t thread, uint32_t name, uint64_t count,
                     uint64_t total_ns)
{
    uint64_t key = (uint64_t)thread << 36 | (uint64_t)name << 10 | sonde_bucket(total_ns / count);
    struct map_slot *slot = map_find(&rows->tally_ids, key);
    if (!slot && rows->tally_count.count >= 2 * FULL_ROWS) {
        rows->dropped += count;
        return;
    }
    if (!slot) {
        slot = map_put(&rows->tally_ids, key);
        slot->number = rows->tally_count.count;
        VEC_PUSH(&rows->tally_thread, thread);
        VEC_PUSH(&rows->tally_name, name);
        VEC_PUSH(&rows->tally_count, 0);
        VEC_PUSH(&rows->tally_ns, 0);
    }
    rows->tally_count.items[slot->number] += count;
    rows->tally_ns.items[slot->number] += total_ns;
}

void task_rows_add(struct task_rows *rows, const struct task_row *row, bool wanted)
{
    size_t listed = rows->length.count;
    uint64_t *longest = &rows->longest_ns.items[row->name];
    wanted = wanted || row->unfinished || row->interrupted || row->length_ns > *longest ||
             listed < LISTED_ANYWAY || (listed < LISTED_IF_LONG && row->length_ns >= LONG_NS);
    if (!wanted || listed >= 2 * FULL_ROWS) {
        rows->unplaced += wanted;
        task_rows_tally(rows, row->thread, row->name, 1, row->length_ns);
        return;
    }
    if (row->interrupted)
        VEC_PUSH(&rows->interrupted, (uint32_t)listed);
    if (row->unfinished)
        VEC_PUSH(&rows->unfinished, (uint32_t)listed);
    else
        *longest = MAX(*longest, row->length_ns);
    VEC_PUSH(&rows->thread, row->thread);
    VEC_PUSH(&rows->name, row->name);
    VEC_PUSH(&rows->begin, (int64_t)(row->begin_ns - rows->last_begin_ns));
    VEC_PUSH(&rows->length, row->length_ns);
    rows->last_begin_ns = row->begin_ns;
}

void task_rows_name_thread(struct task_rows *rows, uint32_t thread, uint32_t name)
{
    if (rows->named_thread.count >= FULL_ROWS)
        return;
    VEC_PUSH(&rows->named_thread, thread);
    VEC_PUSH(&rows->thread_name, name);
}

bool task_rows_are_full(const struct task_rows *rows)
{
    return rows->length.count >= FULL_ROWS || rows->tally_count.count >= FULL_ROWS ||
           rows->names.count >= FULL_NAMES;
}

#define COLUMNS(each)                                                                              \
    each(names) each(kinds) each(thread) each(name) each(begin) each(length) each(unfinished)      \
        each(interrupted) each(tally_thread) each(tally_name) each(tally_count) each(tally_ns)     \
            each(named_thread) each(thread_name)
#define LEND(column) message->n_##column = rows->column.count, message->column = rows->column.items;
#define FREE(column) free(rows->column.items);

Pb__Tasks *task_rows_message(struct task_rows *rows)
{
    if (!rows->names.count && !rows->dropped && !rows->unplaced)
        return NULL;
    Pb__Tasks *message = &rows->message;
    pb__tasks__init(message);
    COLUMNS(LEND)
    message->dropped = rows->dropped;
    message->unplaced = rows->unplaced;
    return message;
}

void task_rows_deinit(struct task_rows *rows)
{
    VEC_FOREACH(name, &rows->names)
        free(name->data);
    COLUMNS(FREE)
    free(rows->longest_ns.items);
    map_deinit(&rows->name_ids);
    map_deinit(&rows->tally_ids);
    *rows = (struct task_rows){0};
}
