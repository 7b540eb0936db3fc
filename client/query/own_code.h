/* Tells a program's own code from the kernel's and the system libraries'. */
#pragma once

#include "client/symbols/names.h"

/* `prefixes` ends with NULL. */
bool starts_with_any(const char *text, const char *const *prefixes);

/* The kernel, or the C or C++ library wherever it is installed. */
bool module_is_runtime_library(const struct module *module);

/* HotSpot, or one of the native libraries under Java's own classes. */
bool module_is_jvm(const struct module *module);
/* Java's methods, and the stubs and intrinsics among them, which have no class. */
bool module_is_java(const struct module *module);
bool is_java_stub(const struct module *module, const char *function);

/* How many of a location's names are left without the system's at the inner end; 0 if all are. */
size_t own_code_names(const struct names *names, const struct name *chain, size_t count);

/*
 * For each node, the one that its time is charged to: the innermost that is in the user's own code,
 * or else in a program that came with the system, or else the node itself. For free().
 */
uint32_t *own_code_nodes(const struct profile *profile, const struct names *names);
