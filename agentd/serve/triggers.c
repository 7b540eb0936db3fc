#include "agentd/serve/triggers.h"

#include "common/clock.h"
#include "common/message.h"

/* Over less than this, the kernel's accounting is too coarse to tell a level. */
#define SHORTEST_INTERVAL_NS (100 * NS_PER_MS)

struct armed_trigger {
    Pb__Trigger *trigger;
    uint64_t busy_ns; /* for how long the level has been passed */
};

void triggers_arm(struct triggers *triggers, const Pb__Start *start)
{
    for (size_t i = 0; i < start->n_triggers; i++)
        VEC_PUSH(&triggers->armed, {message_copy(&start->triggers[i]->base), 0});
}

void triggers_see_exit(struct triggers *triggers)
{
    VEC_FOREACH(armed, &triggers->armed) {
        if (!triggers->fired && armed->trigger->kind == PB__TRIGGER_KIND__TRIGGER_KIND_EXIT)
            triggers->fired = xstrdup("the process exited");
    }
}

static void see_level(struct triggers *triggers, uint64_t interval_ns, uint64_t used_ns)
{
    VEC_FOREACH(armed, &triggers->armed) {
        const Pb__Trigger *trigger = armed->trigger;
        if (triggers->fired || trigger->kind != PB__TRIGGER_KIND__TRIGGER_KIND_CPU)
            continue;
        bool above = (double)used_ns * 100 > (double)interval_ns * trigger->percent;
        armed->busy_ns = above ? armed->busy_ns + interval_ns : 0;
        if (above && armed->busy_ns / NS_PER_US >= trigger->length_us)
            triggers->fired = xasprintf("CPU above %u%% for %.1f s", trigger->percent,
                                        (double)armed->busy_ns / 1e9);
    }
}

void triggers_see_program(struct triggers *triggers, uint64_t now, uint64_t cpu_ns, size_t roots)
{
    if (roots < triggers->roots)
        triggers_see_exit(triggers);
    triggers->roots = roots;
    if (now - triggers->seen_ns < SHORTEST_INTERVAL_NS)
        return;
    if (triggers->seen_ns)
        see_level(triggers, now - triggers->seen_ns, cpu_ns - triggers->cpu_ns);
    triggers->seen_ns = now;
    triggers->cpu_ns = cpu_ns;
}

static void see_task(struct triggers *triggers, ProtobufCBinaryData name, uint64_t length_ns)
{
    VEC_FOREACH(armed, &triggers->armed) {
        const Pb__Trigger *trigger = armed->trigger;
        if (triggers->fired || trigger->kind != PB__TRIGGER_KIND__TRIGGER_KIND_TASK ||
            length_ns / NS_PER_US <= trigger->length_us)
            continue;
        AUTO_FREE char *text = bytes_to_string(name);
        if (!*trigger->task || strcmp(text, trigger->task) == 0)
            triggers->fired = xasprintf("task %s took %.1f ms", text, (double)length_ns / 1e6);
    }
}

void triggers_see_tasks(struct triggers *triggers, const struct task_rows *rows)
{
    if (!triggers->armed.count)
        return;
    for (size_t i = 0; i < rows->names.count; i++)
        see_task(triggers, rows->names.items[i], rows->longest_ns.items[i]);
    for (size_t i = 0; i < rows->tally_count.count; i++)
        see_task(triggers, rows->names.items[rows->tally_name.items[i]],
                 rows->tally_ns.items[i] / MAX(rows->tally_count.items[i], 1));
}
