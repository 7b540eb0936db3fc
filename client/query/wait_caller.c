#include "client/query/wait_caller.h"

#include "client/query/own_code.h"

#include "common/gil.h"

#include <inttypes.h>

/* For what is inlined from the libraries' headers, or linked statically. */
static bool is_library_function(const char *function)
{
    static const char *const prefixes[] = {
        "__",    "_IO_",       "pthread_", "sem_",     "futex_", "lll_",
        "std::", "void std::", "runtime.", "syscall.", NULL};
    static const char *const names[] = {
        "read",    "write", "recv",   "send",       "recvfrom", "sendto",
        "accept",  "poll",  "select", "epoll_wait", "connect",  "clock_nanosleep",
        "usleep",  "sleep", "pause",  "nanosleep",  "wait4",    "waitpid",
        "syscall", "fsync", "flock",  GIL_FRAME,    NULL};
    return starts_with_any(function, prefixes) || g_strv_contains(names, function);
}

static enum lock_kind lock_kind_of(const char *function)
{
    static const struct {
        const char *part;
        enum lock_kind kind;
    } parts[] = {
        {"mutex", LOCK_MUTEX},    {"lll_lock", LOCK_MUTEX},    {"rwlock", LOCK_RWLOCK},
        {"sem_", LOCK_SEMAPHORE}, {"pthread_cond", LOCK_NONE}, {"condvar", LOCK_NONE},
        {"barrier", LOCK_NONE},   {"join", LOCK_NONE},         {"runtime.note", LOCK_NONE}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(function, parts[i].part))
            return parts[i].kind;
    }
    return LOCK_UNKNOWN;
}

/* The JVM has a few functions for all waiting. If a Java method led there, that says more. */
static void look_past_jvm(const struct query *query, struct wait_caller *caller)
{
    static const char *const waiting[] = {"jdk.internal.",
                                          "sun.misc.",
                                          "sun.nio.",
                                          "java.util.concurrent.locks.",
                                          "java.util.concurrent.ForkJoinPool.",
                                          "java.lang.Object.wait",
                                          "java.lang.Thread.sleep",
                                          NULL};
    const struct profile *profile = query->profile;
    const char *called = caller->called;
    for (uint32_t id = caller->node; id >= NODE_FIRST_FRAME; id = profile->nodes.items[id].parent) {
        uint32_t location = profile->nodes.items[id].location;
        const struct module *module =
            &profile->modules.items[profile->locations.items[location].module];
        size_t count;
        const char *function =
            names_string(query->names, names_at(query->names, location, &count)->function);
        bool is_java = module_is_java(module);
        if (!is_java && !module_is_jvm(module))
            return;
        if (is_java && !is_java_stub(module, function) && !starts_with_any(function, waiting)) {
            caller->function = function;
            caller->called = called;
            return;
        }
        called = function;
    }
}

struct wait_caller wait_caller_of(const struct query *query, uint32_t leaf)
{
    const struct profile *profile = query->profile;
    struct wait_caller caller = {.called = "", .node = leaf};
    const char *innermost = NULL;
    for (uint32_t id = leaf; id >= NODE_FIRST_FRAME; id = profile->nodes.items[id].parent) {
        uint32_t location = profile->nodes.items[id].location;
        bool library = module_is_runtime_library(
            &profile->modules.items[profile->locations.items[location].module]);
        size_t count;
        for (const struct name *names = names_at(query->names, location, &count); count--;) {
            const char *function = names_string(query->names, names[count].function);
            if (!library && !is_library_function(function)) {
                caller.function = function;
                caller.node = id;
                look_past_jvm(query, &caller);
                return caller;
            }
            innermost = innermost ?: function;
            caller.called = function;
            caller.lock = caller.lock ?: lock_kind_of(function);
        }
    }
    caller.function = innermost ?: node_is_pseudo(leaf) ? "" : special_node_name(leaf);
    caller.called = "";
    return caller;
}

const char *cause_name(const struct cause *cause)
{
    switch (cause->kind) {
    case PB__WAIT_KIND__WAIT_KIND_UNSEEN:
        return special_node_name(NODE_UNSAMPLED);
    case PB__WAIT_KIND__WAIT_KIND_HIDDEN:
        return special_node_name(NODE_HIDDEN);
    case PB__WAIT_KIND__WAIT_KIND_RUNNABLE:
        return special_node_name(NODE_RUNNABLE);
    default:
        return *cause->call ? cause->call : "[unknown]";
    }
}

char *cause_object(const struct query *query, const struct cause *cause)
{
    size_t count;
    if (cause->variable != NO_VARIABLE)
        return g_strdup(
            names_string(query->names, names_at(query->names, cause->variable, &count)->function));
    return cause->address ? g_strdup_printf("0x%" PRIx64, cause->address) : g_strdup(cause->object);
}
