/* What people type: the daemon's file, host lists, targets, durations, ranges, sizes, triggers. */
#include "agentd/daemon/config.h"
#include "client/cli/host_list.h"
#include "client/cli/reading.h"
#include "client/remote/destination.h"
#include "common/quantity.h"
#include "tests/fuzz/fuzz.h"

/* The sanitizers' runtime has this. */
int install_heap_hooks(
    void (*allocated)(const volatile void *, size_t),
    void (*freed)(const volatile void *)) __asm__("__sanitizer_install_malloc_and_free_hooks");

/* Some settings are meant to last as long as the process, and here there are millions of them. */
static _Thread_local bool collecting;
static const volatile void *garbage[1 << 20];
static size_t garbage_count;

static void on_allocated(const volatile void *memory, size_t size)
{
    if (collecting && garbage_count < COUNT_OF(garbage))
        garbage[garbage_count++] = memory;
}

static void on_freed(const volatile void *memory)
{
    for (size_t i = collecting ? garbage_count : 0; i--;) {
        if (garbage[i] == memory) {
            garbage[i] = garbage[--garbage_count];
            return;
        }
    }
}

static void read_lasting(const char *path, char *text)
{
    collecting = true;
    start_list starts = {0};
    if (fuzz_passed(config_read(path, &starts))) {
        VEC_FOREACH(start, &starts)
            REQUIRE(start->keep_us && protobuf_c_message_check(&start->base));
    }
    const struct keeping_words words[] = {
        {.keep_last = text}, {.max_size = text}, {.triggers = (char *[]){text, NULL}}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        error_destroy(parse_keeping(&words[i], &(Pb__Start){0}));
    collecting = false;
    while (garbage_count)
        free((void *)garbage[--garbage_count]);
}

static bool read_target(const char *text)
{
    AUTO(destination_deinit) struct destination target = {0};
    if (!fuzz_passed(destination_parse(text, &target)))
        return false;
    const char *parts[] = {target.host, target.user ?: "user", target.port ?: "22"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        REQUIRE(*parts[i] && *parts[i] != '-' && !strpbrk(parts[i], " \n;&|`'\"<>()"));
    return true;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    return !install_heap_hooks(on_allocated, on_freed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = fuzz_file(data, size);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd), *text = xstrndup(data, size);
    read_lasting(path, text);
    read_target(text);
    g_auto(GStrv) targets = NULL;
    if (fuzz_passed(host_list_read(path, &targets))) {
        for (char **target = targets; *target; target++)
            REQUIRE(read_target(*target));
    }
    struct filter filter = {0};
    if (fuzz_passed(parse_time_range("--time", text, &filter)))
        REQUIRE(!filter.end_us || filter.begin_us < filter.end_us);
    return 0;
}
