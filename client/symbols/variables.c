#include "client/symbols/variables.h"

#include "client/symbols/demangle.h"
#include "common/elf_file.h"

#include <glib.h>
#include <inttypes.h>

static void add_section(Elf *elf, const char *section, struct table *variables)
{
    GElf_Shdr header;
    Elf_Data *data = elf ? elf_getdata(elf_section(elf, section, &header), NULL) : NULL;
    GElf_Sym entry;
    for (int i = 0; data && data->d_buf && gelf_getsym(data, i, &entry); i++) {
        const char *name = GELF_ST_TYPE(entry.st_info) == STT_OBJECT && entry.st_shndx != SHN_UNDEF
                               ? elf_strptr(elf, header.sh_link, entry.st_name)
                               : NULL;
        if (name && *name)
            spans_add(&variables->code, entry.st_value, entry.st_value + entry.st_size,
                      table_add_string(variables, name, strcspn(name, "@")));
    }
}

void variables_list(const struct sources *sources, struct table *variables)
{
    add_section(sources->binary, ".dynsym", variables);
    add_section(sources->binary, ".symtab", variables);
    add_section(sources->separate, ".symtab", variables);
    spans_seal(&variables->code);
}

char *variables_name(const struct table *variables, const char *module, uint64_t address)
{
    const struct span *variable = spans_find(&variables->code, address);
    g_autofree char *name =
        variable ? symbol_demangle(table_string(variables, variable->value)) : g_strdup(module);
    uint64_t offset = address - (variable ? variable->start : 0);
    return offset ? g_strdup_printf("%s+0x%" PRIx64, name, offset) : g_steal_pointer(&name);
}
