#include "client/symbols/assess.h"

#include <glib.h>

#define THEN_SEARCH "`sonde finalize RESULT --search-dir DIR`"

static bool is_like(const char *distribution, const char *id)
{
    g_auto(GStrv) ids = g_strsplit(distribution, " ", -1);
    return g_strv_contains((const char *const *)ids, id);
}

static bool is_packaged(const char *path)
{
    return (g_str_has_prefix(path, "/usr/") && !g_str_has_prefix(path, "/usr/local/")) ||
           g_str_has_prefix(path, "/lib") || g_str_has_prefix(path, "/bin/") ||
           g_str_has_prefix(path, "/sbin/");
}

static char *debug_file_advice(const struct module *module, const char *distribution)
{
    if (!is_packaged(module->path))
        return g_strdup("build it with -g, or give its debug file to " THEN_SEARCH);
    bool is_glibc =
        g_regex_match_simple("^(libc|libm|libpthread|ld-linux.*)\\.so", module->name, 0, 0);
    g_autofree char *path = g_shell_quote(module->path);
    g_autofree char *package = NULL;
    if (is_like(distribution, "debian"))
        package = is_glibc ? g_strdup("libc6-dbg")
                           : g_strdup_printf("the -dbgsym package of `dpkg -S %s`", path);
    else if (is_like(distribution, "rhel") || is_like(distribution, "fedora"))
        package = g_strdup_printf("its debug package (`debuginfo-install $(rpm -qf %s)`)", path);
    return g_strdup_printf("install %s on the target, or run `sonde finalize RESULT --debuginfod`",
                           package ?: "its debug package");
}

static const char *kind_of_symbols(const struct symbolizer *symbolizer)
{
    const struct sources *sources = &symbolizer->sources;
    GElf_Shdr header;
    if (sources->has_go_table)
        return "gopclntab";
    if (symbolizer->outline.units.count)
        return "dwarf";
    if (!symbolizer->outline.strings.count)
        return "none";
    if (elf_section(sources->separate ?: sources->binary, ".symtab", &header))
        return "symtab";
    return elf_section(sources->binary, ".gnu_debugdata", &header) ? "gnu_debugdata" : "dynsym";
}

static struct assessment assess_elf(const struct module *module,
                                    const struct symbolizer *symbolizer, const char *distribution)
{
    const struct sources *sources = &symbolizer->sources;
    struct assessment found = {kind_of_symbols(symbolizer), "the binary", NULL};
    if (sources->separate)
        found.origin = sources->separate_path ?: "an archived debug file";
    if (sources->missing)
        found.advice =
            g_strdup_printf("its DWARF needs %s; give that to " THEN_SEARCH, sources->missing);
    else if (sources->dwarf && !symbolizer->outline.units.count)
        found.advice = g_strdup("its DWARF is damaged or covers no code; rebuild it with -g");
    else if (!symbolizer->outline.units.count && *module->path != '[')
        found.advice = debug_file_advice(module, distribution);
    return found;
}

static struct assessment assess_other(const struct module *module,
                                      const struct symbolizer *symbolizer)
{
    bool is_kernel = module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL;
    if (symbolizer->outline.code.count)
        return (struct assessment){is_kernel ? "kallsyms" : "runtime", "the target", NULL};
    if (module->problem)
        return (struct assessment){"unavailable", "", g_strdup(module->problem)};
    if (symbolizer->sources.fd >= 0)
        return (struct assessment){"none", "", g_strdup("its file is damaged or is not ELF")};
    if (module->identified && *module->path == '/')
        return (struct assessment){
            "unavailable", "", g_strdup("the result lacks the binary; give it to " THEN_SEARCH)};
    if (module->identified || module->kind == PB__MODULE_KIND__MODULE_KIND_ELF)
        return (struct assessment){"unavailable", "",
                                   g_strdup("its file did not reach the result; record again")};
    const char *advice = is_kernel ? "the kernel hides its addresses; record with --sudo"
                                   : "it is generated code, and has no symbols";
    return (struct assessment){"none", "", g_strdup(advice)};
}

struct assessment assess_module(const struct module *module, const struct symbolizer *symbolizer,
                                const char *distribution)
{
    struct assessment found = symbolizer->sources.binary
                                  ? assess_elf(module, symbolizer, distribution)
                                  : assess_other(module, symbolizer);
    g_autofree char *advice = found.advice;
    const char *refusal = symbolizer->sources.refusal;
    found.advice = refusal && advice ? g_strdup_printf("%s; %s", refusal, advice)
                                     : g_strdup(refusal ?: advice ?: "");
    return found;
}
