/* What runtime.h offers to modules. */
#include "agentd/runtime/guests.h"
#include "agentd/space/symbols.h"
#include "common/clock.h"
#include "common/elf_file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define PART_BYTES (2 * KIB)

static struct binary *binary_of(struct guest *guest)
{
    struct runtimes *runtimes = guest->runtimes;
    struct map_slot *slot = map_put(&runtimes->binaries, (uintptr_t)guest->runtime);
    if (!slot->pointer)
        slot->pointer =
            binaries_add_runtime(runtimes->setup.tasks->binaries, guest->runtime->module, 0);
    return slot->pointer;
}

struct frame runtime_frame(struct guest *guest, const char *function, const char *file,
                           uint32_t line, bool inlined)
{
    struct symbol symbol = {.binary = binary_of(guest),
                            .name = function,
                            .file = file,
                            .line = line,
                            .inlined = inlined};
    return (struct frame){symbol.binary, symbols_intern(symbol.binary->symbols, symbol)};
}

/* A part shares its runtime's offsets and budget, and is renewed with it. */
struct frame runtime_frame_in_file(struct guest *guest, const char *function, const char *file,
                                   uint32_t line)
{
    struct symbols *whole = binary_of(guest)->symbols;
    const char *path = symbols_intern_text(whole, *file ? file : guest->runtime->module);
    struct map_slot *slot = map_put(&whole->parts, (uintptr_t)path);
    if (!slot->pointer) {
        slot->pointer = binaries_add_runtime(guest->runtimes->setup.tasks->binaries, path, 0);
        whole->bytes += PART_BYTES;
    }
    struct binary *part = slot->pointer;
    struct symbol symbol = {.binary = part, .name = function, .file = file, .line = line};
    part->symbols->end = whole->end;
    uint64_t offset = symbols_intern(part->symbols, symbol);
    whole->end = part->symbols->end;
    whole->bytes += part->symbols->bytes;
    part->symbols->bytes = 0;
    return (struct frame){part, offset};
}

struct frame runtime_range(struct guest *guest, struct symbol symbol)
{
    symbol.binary = binary_of(guest);
    return (struct frame){symbol.binary, symbols_add(symbol.binary->symbols, symbol)};
}

void runtime_rename(struct guest *guest, uint64_t offset, struct frame real)
{
    const struct runtimes_setup *setup = &guest->runtimes->setup;
    setup->rename(setup->plan->context, offset, real);
}

bool runtime_peek(struct guest *guest, uint64_t address, void *bytes, size_t size)
{
    struct runtimes *runtimes = guest->runtimes;
    errno = 0;
    if (runtimes->reads_left) {
        runtimes->reads_left--;
        if (memory_read(&runtimes->memory, guest->space->pid, guest->tid, address, bytes, size))
            return true;
    }
    memset(bytes, 0, size);
    return false;
}

bool runtime_read(struct guest *guest, uint64_t address, void *bytes, size_t size)
{
    if (runtime_peek(guest, address, bytes, size))
        return true;
    if (errno == EPERM || errno == EACCES || errno == ENOSYS)
        runtime_notice(guest,
                       "its memory may not be read (%s), so its stacks have native frames only; "
                       "record with --sudo, or let Sonde launch it",
                       strerror(errno));
    return false;
}

uint64_t runtime_read_u64(struct guest *guest, uint64_t address)
{
    uint64_t value;
    return runtime_read(guest, address, &value, sizeof(value)) ? value : 0;
}

uint32_t runtime_read_u32(struct guest *guest, uint64_t address)
{
    uint32_t value;
    return runtime_read(guest, address, &value, sizeof(value)) ? value : 0;
}

bool runtime_read_string(struct guest *guest, uint64_t address, char *text, size_t size)
{
    text[size - 1] = '\0';
    for (size_t done = 0, part; done < size - 1; done += part) {
        part = MIN(size - 1 - done, memory_stride(address + done));
        if (!runtime_read(guest, address + done, text + done, part)) {
            *text = '\0';
            return false;
        }
        if (memchr(text + done, '\0', part))
            break;
    }
    return true;
}

static struct thread *thread_of(const struct runtime_walk *walk)
{
    return map_pointer(&walk->guest->runtimes->setup.tasks->threads, walk->record->tid);
}

bool runtime_title_is_due(const struct runtime_walk *walk)
{
    struct thread *thread = thread_of(walk);
    if (!thread || walk->record->time_ns < thread->title_due_ns)
        return false;
    /* A thread that is only starting has no name yet. */
    thread->title_due_ns = walk->record->time_ns + NS_PER_S / (thread->title ? 1 : 20);
    return true;
}

void runtime_set_title(const struct runtime_walk *walk, const char *title)
{
    struct thread *thread = thread_of(walk);
    thread->renames += strcmp(thread->title ?: thread->name, title) != 0;
    free(thread->title);
    thread->title = xstrdup(title);
}

static void search_table(Elf *elf, const char *table, uint64_t bias, struct runtime_symbol *symbols,
                         size_t count)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_section(elf, table, &header), NULL);
    GElf_Sym entry;
    for (int at = 0; data && data->d_buf && gelf_getsym(data, at, &entry); at++) {
        const char *name =
            entry.st_shndx == SHN_UNDEF ? NULL : elf_strptr(elf, header.sh_link, entry.st_name);
        for (size_t i = 0; name && i < count; i++) {
            if (!symbols[i].address && *name == *symbols[i].name && !strcmp(name, symbols[i].name))
                symbols[i] =
                    (struct runtime_symbol){symbols[i].name, entry.st_value + bias, entry.st_size};
        }
    }
}

void runtime_find_symbols(const struct mapping *mapping, struct runtime_symbol *symbols,
                          size_t count)
{
    AUTO(elf_close) Elf *elf = mapping->binary->fd < 0 ? NULL : elf_open(mapping->binary->fd);
    uint64_t start;
    if (!elf || !elf_offset_to_address(elf, mapping->offset, &start))
        return;
    search_table(elf, ".dynsym", mapping->start - start, symbols, count);
    for (size_t i = 0; i < count; i++) {
        if (!symbols[i].address) {
            search_table(elf, ".symtab", mapping->start - start, symbols, count);
            return;
        }
    }
}

void runtime_notice(struct guest *guest, const char *format, ...)
{
    struct runtimes *runtimes = guest->runtimes;
    if (map_put(&runtimes->said, (uintptr_t)format)->number++)
        return;
    char text[768];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    const struct process *process =
        map_pointer(&runtimes->setup.tasks->processes, guest->space->pid);
    engine_notice(runtimes->setup.plan, "%s (%u): %s",
                  process && *process->name ? process->name : "process", guest->space->pid, text);
}
