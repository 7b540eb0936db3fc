#include "client/view/snapshot.h"

#include "client/query/wait_caller.h"
#include "client/view/json.h"

const char *const activity_names[ACTIVITIES] = {
    [ACTIVITY_DEADLOCKED] = "deadlocked", [ACTIVITY_SPINNING] = "spinning",
    [ACTIVITY_RUNNING] = "running",       [ACTIVITY_UNINTERRUPTIBLE] = "uninterruptible",
    [ACTIVITY_STOPPED] = "stopped",       [ACTIVITY_BLOCKED] = "blocked",
};

void snapshot_frames(const struct query *query, uint32_t node, frame_list *frames)
{
    const struct profile *profile = query->profile;
    frames->count = 0;
    for (; node >= NODE_FIRST_FRAME; node = profile->nodes.items[node].parent) {
        uint32_t location = profile->nodes.items[node].location;
        const char *module = profile->modules.items[profile->locations.items[location].module].name;
        size_t count;
        for (const struct name *names = names_at(query->names, location, &count); count--;)
            VEC_PUSH(frames, {names_string(query->names, names[count].function), module,
                              names_string(query->names, names[count].file), names[count].line,
                              names[count].inlined});
    }
    if (node != PB__STACK_END__STACK_END_WHOLE || !frames->count)
        VEC_PUSH(frames, {special_node_name(node == NODE_RUNNABLE ? NODE_UNSAMPLED : node), "", "",
                          0, false});
}

static json_object *new_optional(const char *text)
{
    return text && *text ? new_text(text) : NULL;
}

static json_object *new_nonzero(uint32_t number)
{
    return number ? json_object_new_int64(number) : NULL;
}

static json_object *append_thread(json_object *array, const struct seen_thread *seen)
{
    const Pb__Sighting *sighting = seen->sighting;
    uint32_t holder = sighting->joins ? 0 : sighting->awaits ?: sighting->stranger;
    json_object *object = append_object(array);
    put(object, "tid", json_object_new_int64(seen->thread->tid));
    put(object, "name", new_text(seen->thread->name));
    put(object, "object", new_optional(seen->object));
    put(object, "holder", new_nonzero(holder));
    put(object, "joins", new_nonzero(sighting->joins ? sighting->awaits : 0));
    return object;
}

static void put_group(json_object *object, const struct query *query,
                      const struct thread_group *group)
{
    const struct seen_thread *first = group->threads[0];
    put(object, "state", new_text(activity_names[first->activity]));
    put(object, "call", first->cause ? new_text(cause_name(first->cause)) : NULL);
    put(object, "evidence", new_optional(first->evidence));
    json_object *threads = put(object, "threads", json_object_new_array());
    for (size_t i = 0; i < group->count; i++) {
        const struct seen_thread *seen = group->threads[i];
        json_object *thread = append_thread(threads, seen);
        put(thread, "holder_absent", json_object_new_boolean(seen->sighting->stranger != 0));
        put(thread, "timed", json_object_new_boolean(seen->sighting->timed));
        put(thread, "behind_deadlock", json_object_new_boolean(seen->behind_deadlock));
        put(thread, "samples", json_object_new_int64(seen->samples));
        put(thread, "samples_here", json_object_new_int64(seen->agreed));
    }

    json_object *stack = put(object, "stack", json_object_new_array());
    frame_list frames = {0};
    snapshot_frames(query, first->node, &frames);
    VEC_FOREACH(frame, &frames) {
        json_object *each = append_object(stack);
        put(each, "function", new_text(frame->function));
        put(each, "module", new_optional(frame->module));
        put(each, "file", new_optional(frame->file));
        put(each, "line", new_nonzero(frame->line));
        put(each, "inlined", json_object_new_boolean(frame->inlined));
    }
    VEC_DEINIT(&frames);
}

static void put_deadlock(json_object *object, const struct query *query,
                         const struct seen_thread *first)
{
    json_object *cycle = put(object, "cycle", json_object_new_array());
    const struct seen_thread *seen = first;
    do {
        put(append_thread(cycle, seen), "function",
            new_text(wait_caller_of(query, seen->node).function));
    } while ((seen = seen->awaits) != first);
}

void view_snapshot_json(const struct query *query, const struct snapshot *snapshot, FILE *out)
{
    const struct thread *any = snapshot->threads.items[0].thread;
    json_object *root = json_object_new_object();
    put(root, "pid", json_object_new_int64(any->pid));
    put(root, "process", new_text(any->process));
    put(root, "threads", json_object_new_uint64(snapshot->threads.count));
    put(root, "engine", new_text(query->profile->streams.items[0].header->engine));
    put(root, "hidden", new_optional(snapshot->hidden));
    json_object *deadlocks = put(root, "deadlocks", json_object_new_array());
    VEC_FOREACH(first, &snapshot->deadlocks)
        put_deadlock(append_object(deadlocks), query, *first);
    json_object *groups = put(root, "groups", json_object_new_array());
    VEC_FOREACH(group, &snapshot->groups)
        put_group(append_object(groups), query, group);
    print_json(root, out);
    json_object_put(root);
}
