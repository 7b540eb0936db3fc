/* Threads' whole names: Java 8 gives the kernel none, and the kernel cuts the others'. */
#pragma once

#include "agentd/runtime/hotspot/jvm.h"

/* Offsets in java.lang.Thread and String. All zeroes until they are first needed. */
struct object_layout {
    uint32_t thread_name, thread_native, string_value, string_coder;
    uint32_t header; /* an object's first field, and an array's length */
};

/* The name of the java.lang.Thread for a JavaThread. */
bool threads_java_name(const struct jvm *jvm, struct object_layout *objects, uint64_t thread,
                       char name[NAME_SIZE]);
/* The name of one of the JVM's own threads, or a Java thread's, from the root of its stack. */
bool threads_name_by_root(const struct jvm *jvm, struct object_layout *objects, uint64_t root,
                          char name[NAME_SIZE]);
