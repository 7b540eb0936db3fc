#include "agentd/runtime/hotspot/hotspot.h"

#include "agentd/runtime/hotspot/steps.h"
#include "agentd/runtime/hotspot/threads.h"

struct hotspot {
    struct jvm jvm;
    enum {
        UNREAD,
        KNOWN,
        UNKNOWN
    } state;
    uint64_t libjvm; /* an address in its code */
    struct trail trail;
    struct object_layout objects;
};

static bool recognise(struct guest *guest, const struct mapping *mapping)
{
    if (!strstr(mapping->binary->path, "/libjvm.so"))
        return false;
    struct hotspot *hotspot = guest->state = NEW(struct hotspot);
    hotspot->jvm.guest = guest;
    hotspot->libjvm = mapping->start;
    return true;
}

static void forget_frames(struct guest *guest)
{
    jvm_forget(&((struct hotspot *)guest->state)->jvm);
}

static void destroy(struct guest *guest)
{
    forget_frames(guest);
    free(guest->state);
}

static bool begin(struct runtime_walk *walk)
{
    struct hotspot *hotspot = walk->guest->state;
    struct jvm *jvm = &hotspot->jvm;
    if (jvm->kept > JVM_BUDGET)
        jvm_forget(jvm);
    jvm_set_time(jvm, walk->record->time_ns);
    hotspot->trail = (struct trail){0};
    return hotspot->state != UNKNOWN;
}

static bool load(struct hotspot *hotspot, const struct runtime_walk *walk)
{
    if (walk->walk->state.arch != &arch_x86_64) {
        runtime_notice(walk->guest, "Sonde reads Java frames on x86-64 only, so its stacks have "
                                    "native frames only");
        return false;
    }
    const struct mapping *libjvm = address_space_find(walk->guest->space, hotspot->libjvm);
    return libjvm && layout_load(&hotspot->jvm.layout, walk->guest, libjvm);
}

static Pb__StackEnd step(struct runtime_walk *walk)
{
    struct hotspot *hotspot = walk->guest->state;
    if (hotspot->state == UNREAD)
        hotspot->state = load(hotspot, walk) ? KNOWN : UNKNOWN;
    struct layout *layout = &hotspot->jvm.layout;
    if (hotspot->state != KNOWN || !layout_heap(layout, walk->walk->state.registers.pc))
        return GUIDE_PASS;
    if (!layout->call_stub_return)
        layout->call_stub_return = jvm_u64(&hotspot->jvm, 0, CALL_STUB_RETURN);
    return steps_take(&hotspot->jvm, &hotspot->trail, walk);
}

static void finish(struct runtime_walk *walk)
{
    struct hotspot *hotspot = walk->guest->state;
    const struct jvm *jvm = &hotspot->jvm;
    uint64_t thread = hotspot->trail.thread;
    char name[NAME_SIZE];
    if (hotspot->state == KNOWN && (thread || walk->output->end == END(WHOLE)) &&
        runtime_title_is_due(walk) &&
        (thread ? threads_java_name(jvm, &hotspot->objects, thread, name)
                : threads_name_by_root(jvm, &hotspot->objects, walk->output->last_sp, name)))
        runtime_set_title(walk, name);
}

const struct runtime hotspot_runtime = {
    .module = "[java]",
    .reads_memory = true,
    .recognise = recognise,
    .destroy = destroy,
    .forget_frames = forget_frames,
    .begin = begin,
    .step = step,
    .finish = finish,
};
