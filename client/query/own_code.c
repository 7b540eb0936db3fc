#include "client/query/own_code.h"

#include <glib.h>

enum owner {
    OWNER_LIBRARY,
    OWNER_INSTALLED_PROGRAM, /* such as a database server, or an interpreter under a script */
    OWNER_USER,
};

bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(text, *prefixes))
        prefixes++;
    return *prefixes;
}

bool module_is_runtime_library(const struct module *module)
{
    static const char *const names[] = {"libc.so",   "libc-2.",   "libpthread", "librt.so",
                                        "librt-2.",  "ld-musl-",  "libstdc++",  "libc++.so",
                                        "libgcc_s.", "libaio.so", "liburing",   NULL};
    return module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL ||
           starts_with_any(module->name, names);
}

bool module_is_jvm(const struct module *module)
{
    static const char *const names[] = {"libjvm.so", "libjava.so", "libjli.so",
                                        "libnio.so", "libnet.so",  NULL};
    return starts_with_any(module->name, names);
}

bool module_is_java(const struct module *module)
{
    return g_str_equal(module->name, "[java]");
}

bool is_java_stub(const struct module *module, const char *function)
{
    return module_is_java(module) && !strchr(function, '.');
}

/* Version managers and containers put these anywhere. */
static bool is_virtual_machine(const struct module *module)
{
    static const char *const names[] = {"python3", "libpython", "libnode.so", "libcoreclr.so",
                                        NULL};
    return module_is_jvm(module) || starts_with_any(module->name, names) ||
           g_str_equal(module->name, "node");
}

static enum owner owner_of(const struct module *module)
{
    static const char *const installed[] = {
        "/lib/",       "/lib32/",     "/lib64/",       "/bin/",     "/sbin/",     "/usr/lib/",
        "/usr/lib32/", "/usr/lib64/", "/usr/libexec/", "/usr/bin/", "/usr/sbin/", NULL};
    if (module_is_runtime_library(module) || g_str_equal(module->name, "[vdso]"))
        return OWNER_LIBRARY;
    if (module->kind != PB__MODULE_KIND__MODULE_KIND_ELF)
        return OWNER_USER;
    if (is_virtual_machine(module))
        return OWNER_INSTALLED_PROGRAM;
    if (!starts_with_any(module->path, installed))
        return OWNER_USER;
    return strstr(module->name, ".so") ? OWNER_LIBRARY : OWNER_INSTALLED_PROGRAM;
}

/* The classes, modules and generated helpers that come with Java, Node and .NET. */
static bool is_the_runtimes(const char *function, const char *file)
{
    static const char *const sources[] = {"java/",    "javax/", "jdk/", "sun/",
                                          "com/sun/", "node:",  NULL};
    static const char *const sourceless[] = {"java.",    "jdk.",
                                             "sun.",

                                             "Builtin:", "BytecodeHandler:",
                                             "Stub:",    "RegExp:",
                                             "System.",  "[JIT code]",
                                             NULL};
    return *file ? starts_with_any(file, sources) : starts_with_any(function, sourceless);
}

/* Templates, inline functions and the stubs that lead into a library are in the user's binary. */
static bool is_the_systems(const struct names *names, const struct name *name)
{
    static const char *const sources[] = {"/usr/include/", "/usr/lib/", "/usr/lib64/",
                                          "/rustc/",       "<frozen ",  NULL};
    const char *file = names_string(names, name->file);
    const char *function = names_string(names, name->function);
    return starts_with_any(file, sources) || strstr(file, "/include/c++/") ||
           strstr(file, "/lib/python3") || g_str_has_prefix(function, "std::") ||
           g_str_has_suffix(function, "@plt") || is_the_runtimes(function, file);
}

size_t own_code_names(const struct names *names, const struct name *chain, size_t count)
{
    while (count && is_the_systems(names, &chain[count - 1]))
        count--;
    return count;
}

uint32_t *own_code_nodes(const struct profile *profile, const struct names *names)
{
    AUTO_FREE uint8_t *by_module = xcalloc(profile->modules.count, 1);
    for (size_t id = 0; id < profile->modules.count; id++)
        by_module[id] = (uint8_t)owner_of(&profile->modules.items[id]);
    AUTO_FREE uint8_t *by_location = xcalloc(profile->locations.count, 1);
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        size_t count;
        const struct name *chain = names_at(names, id, &count);
        uint32_t module = profile->locations.items[id].module;
        uint8_t owner =
            is_java_stub(&profile->modules.items[module], names_string(names, chain->function))
                ? OWNER_LIBRARY
                : by_module[module];
        by_location[id] = owner && own_code_names(names, chain, count) ? owner : OWNER_LIBRARY;
    }

    AUTO_FREE uint8_t *best = xcalloc(profile->nodes.count, 1);
    uint32_t *charged = xcalloc(profile->nodes.count, sizeof(*charged));
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        const struct node *node = &profile->nodes.items[id];
        uint8_t owner = id < NODE_FIRST_FRAME ? OWNER_LIBRARY : by_location[node->location];
        charged[id] = owner >= best[node->parent] ? id : charged[node->parent];
        best[id] = MAX(owner, best[node->parent]);
    }
    return charged;
}
