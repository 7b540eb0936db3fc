#include "agentd/space/kernel.h"

#include "agentd/host/kallsyms.h"
#include "common/clock.h"

#include <string.h>

/* kallsyms has no sizes, so a symbol reaches to the next one, within reason. */
#define LONGEST_FUNCTION (64 * KIB)
#define FIRST_RESCAN_NS (2 * NS_PER_S)
#define LONGEST_RESCAN_NS (300 * NS_PER_S)

struct owner {
    struct binary *binary;
    uint64_t laid_out;
};

struct loaded {
    uint64_t address;
    uint64_t start; /* its offset in the owner; 0 until it is sampled */
    uint32_t name;  /* an index into `names`; 0 for data */
    uint32_t owner;
};

struct kernel {
    struct binaries *binaries;
    struct binary *proper, *hidden;
    uint64_t text_start, text_size;
    VEC(struct owner) owners;
    VEC(struct loaded) loaded; /* sorted */
    VEC(char) names;
    uint64_t scan_after_ns, scan_interval_ns;
};

static struct binary *add_binary(struct kernel *kernel, const char *path, int fd)
{
    return binaries_add(kernel->binaries, PB__MODULE_KIND__MODULE_KIND_KERNEL, path, fd);
}

struct kernel *kernel_create(struct binaries *binaries)
{
    struct kernel *kernel = NEW(struct kernel);
    struct kernel_text text = kallsyms_open_text(binaries->scratch);
    *kernel = (struct kernel){.binaries = binaries,
                              .text_start = text.start,
                              .text_size = text.size,
                              .scan_interval_ns = FIRST_RESCAN_NS};
    kernel->proper = add_binary(kernel, "[kernel]", text.fd);
    kernel->hidden = add_binary(kernel, "[kernel]", -1);
    return kernel;
}

void kernel_destroy(struct kernel *kernel)
{
    if (!kernel)
        return;
    binary_release(kernel->binaries, kernel->proper);
    binary_release(kernel->binaries, kernel->hidden);
    VEC_FOREACH(owner, &kernel->owners)
        binary_release(kernel->binaries, owner->binary);
    VEC_DEINIT(&kernel->owners);
    VEC_DEINIT(&kernel->loaded);
    VEC_DEINIT(&kernel->names);
    free(kernel);
}

static uint32_t owner_index(struct kernel *kernel, const char *name)
{
    size_t index = kernel->owners.count;
    while (index-- > 0) {
        if (strcmp(kernel->owners.items[index].binary->path, name) == 0)
            return (uint32_t)index;
    }
    VEC_PUSH(&kernel->owners, (struct owner){add_binary(kernel, name, -1), 1});
    return (uint32_t)kernel->owners.count - 1;
}

static bool add_loaded(void *context, const struct kallsym *symbol)
{
    struct kernel *kernel = context;
    if (!*symbol->owner || *symbol->name == '$') /* those mark code and data on aarch64 */
        return true;
    struct loaded loaded = {.address = symbol->address,
                            .owner = owner_index(kernel, symbol->owner)};
    if (symbol->code) {
        size_t size = strlen(symbol->name) + 1;
        loaded.name = (uint32_t)kernel->names.count;
        VEC_RESERVE(&kernel->names, loaded.name + size);
        memcpy(kernel->names.items + loaded.name, symbol->name, size);
        kernel->names.count += size;
    }
    VEC_PUSH(&kernel->loaded, loaded);
    return true;
}

static int by_address(const void *a, const void *b)
{
    const struct loaded *left = a, *right = b;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    return (left->name > right->name) - (left->name < right->name);
}

static void scan(struct kernel *kernel)
{
    kernel->loaded.count = kernel->names.count = 0;
    VEC_PUSH(&kernel->names, '\0');
    VEC_PUSH(&kernel->loaded, (struct loaded){0});
    kallsyms_each(add_loaded, kernel);
    VEC_PUSH(&kernel->loaded, (struct loaded){.address = UINT64_MAX});
    qsort(kernel->loaded.items, kernel->loaded.count, sizeof(struct loaded), by_address);
    kernel->scan_after_ns = now_ns() + kernel->scan_interval_ns;
    kernel->scan_interval_ns = MIN(kernel->scan_interval_ns * 2, LONGEST_RESCAN_NS);
}

static struct loaded *find_loaded(const struct kernel *kernel, uint64_t address)
{
    if (!kernel->loaded.count)
        return NULL;
    struct loaded *low = kernel->loaded.items, *high = low + kernel->loaded.count - 1;
    while (high - low > 1) {
        struct loaded *middle = low + (high - low) / 2;
        *(middle->address <= address ? &low : &high) = middle;
    }
    return low->name && address - low->address < LONGEST_FUNCTION ? low : NULL;
}

struct frame kernel_frame(struct kernel *kernel, uint64_t address, struct symbol *symbol)
{
    symbol->name = NULL;
    if (address - kernel->text_start < kernel->text_size)
        return (struct frame){kernel->proper, address - kernel->text_start};

    struct loaded *loaded = find_loaded(kernel, address);
    /* BPF programs come and go, and a new one may lie in what seemed to be its neighbour's tail. */
    bool doubtful =
        !loaded || strcmp(kernel->owners.items[loaded->owner].binary->path, "[bpf]") == 0;
    if (kernel->text_start && doubtful && now_ns() >= kernel->scan_after_ns) {
        scan(kernel);
        loaded = find_loaded(kernel, address);
    }
    if (!loaded)
        return (struct frame){kernel->hidden, 0};

    struct owner *owner = &kernel->owners.items[loaded->owner];
    uint64_t size = MIN(loaded[1].address - loaded->address, LONGEST_FUNCTION);
    if (!loaded->start) {
        loaded->start = owner->laid_out;
        owner->laid_out += size;
    }
    *symbol = (struct symbol){owner->binary, loaded->start, size,
                              .name = kernel->names.items + loaded->name};
    return (struct frame){owner->binary, loaded->start + (address - loaded->address)};
}
