#include "client/symbols/label.h"

#include "client/symbols/demangle.h"

#include <glib.h>
#include <inttypes.h>

/* The kernel's modules have clones too, but what a runtime calls its code is left alone. */
char *label_of_symbol(const struct module *module, const char *symbol)
{
    if (module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL) {
        g_autofree char *stem = g_strndup(symbol, symbol_stem_length(symbol));
        return symbol_demangle(stem);
    }
    return module->kind == PB__MODULE_KIND__MODULE_KIND_ELF ? symbol_demangle(symbol)
                                                            : g_strdup(symbol);
}

/* Addresses mean nothing in generated code or a kernel with no symbols: all is one function. */
char *label_of_unnamed(const struct module *module, const struct sources *sources, uint64_t start)
{
    if (sources->binary || (module->kind == PB__MODULE_KIND__MODULE_KIND_ELF && sources->fd < 0))
        return g_strdup_printf("%s+0x%" PRIx64, module->name, start);
    return g_strdup(*module->name ? module->name : "[anonymous]");
}
