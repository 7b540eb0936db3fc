/*
 * What language runtimes offer: perf maps, jitdumps, and the memory of CPython and of HotSpot.
 * The input's first word says which. A memory starts with a struct scene, and lies at ORIGIN.
 */
#include "agentd/runtime/hotspot/jvm.h"
#include "agentd/runtime/jit/code_file.h"
#include "agentd/runtime/jit/dialects.h"
#include "agentd/runtime/python/reader.h"
#include "agentd/runtime/runtimes.h"
#include "common/clock.h"
#include "common/io.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <sys/uio.h>

#define ORIGIN UINT64_C(0x10000)
#define NO_SUCH_PID 0x3fffffff
#define MOST_PIECES 64

enum kind {
    PERF_MAP,
    JITDUMP,
    PYTHON,
    HOTSPOT,
};

struct scene {
    uint64_t kind, python_minor;
    uint64_t symbols[4]; /* Python's interpreters and runtime, or those that libjvm is asked for */
    struct {
        uint64_t pc, sp, fp, rbx, r13, r15;
    } moments[6];
    struct {
        uint64_t address, word;
    } change; /* what the process does to its memory between two rounds of them */
};

static struct scene scene;
static uint8_t memory[32 * KIB];

static uint8_t *memory_at(uint64_t address, size_t size)
{
    uint64_t at = address - ORIGIN;
    return at <= sizeof(memory) && size <= sizeof(memory) - at ? memory + at : NULL;
}

/* The linker puts these two in place of the functions that they are named for. */
ssize_t fake_process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                              const struct iovec *remote, unsigned long count,
                              unsigned long flags) __asm__("__wrap_process_vm_readv");
void fake_find_symbols(const struct mapping *mapping, struct runtime_symbol *symbols,
                       size_t count) __asm__("__wrap_runtime_find_symbols");

ssize_t fake_process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                              const struct iovec *remote, unsigned long count, unsigned long flags)
{
    size_t done = 0;
    for (const uint8_t *from;
         count && (from = memory_at((uintptr_t)remote->iov_base, remote->iov_len));
         count--, remote++) {
        REQUIRE(done + remote->iov_len <= local->iov_len);
        memcpy((uint8_t *)local->iov_base + done, from, remote->iov_len);
        done += remote->iov_len;
    }
    errno = EFAULT;
    return done || !count ? (ssize_t)done : -1;
}

void fake_find_symbols(const struct mapping *mapping, struct runtime_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < MIN(count, COUNT_OF(scene.symbols)); i++)
        symbols[i].address = scene.symbols[i];
}

static void change_memory(void)
{
    uint8_t *word = memory_at(scene.change.address, sizeof(scene.change.word));
    if (word)
        memcpy(word, &scene.change.word, sizeof(scene.change.word));
}

/* It comes in two parts, as from a JIT that is still writing. */
static void fuzz_code_file(const struct code_format *format, struct cursor bytes)
{
    size_t half = cursor_left(&bytes) / 2;
    struct code_file file = {.format = format, .fd = fuzz_file(bytes.at, half)};
    code_file_poll(&file, 1, MIB);
    REQUIRE(lseek(file.fd, 0, SEEK_END) >= 0 &&
            write_all(file.fd, bytes.at + half, cursor_left(&bytes) - half));
    code_file_poll(&file, 2, MIB);
    for (size_t i = 0; i < MIN(file.list.pieces.count, MOST_PIECES); i++) {
        struct piece piece = file.list.pieces.items[i];
        code_list_find(&file.list, piece.start + piece.size / 2, piece.latest_ns, i & 1);
        char name[SYMBOL_TEXT_LIMIT + 1];
        if (!piece.name_hash || !code_file_name(&file, &piece, name))
            continue;
        for (enum dialect dialect = DIALECT_OTHER; dialect <= DIALECT_DOTNET; dialect++) {
            AUTO_FREE char *copy = xstrdup(name);
            struct made_name made;
            struct symbol symbol = {0};
            dialect_parse(dialect, copy, &made, &symbol);
            fuzz_touch(symbol.name);
        }
        if (format == &jitdump_format)
            pb__code__free_unpacked(jitdump_describe(&file, &piece, i & 1 ? 64 : 0), NULL);
    }
    code_file_replace(&file, -1);
}

static void fuzz_python(void)
{
    AUTO(reader_deinit) struct python_reader reader = {.image.interpreters = scene.symbols[0]};
    const uint8_t *runtime = memory_at(scene.symbols[1], KIB);
    unsigned minor = (unsigned)scene.python_minor;
    if (!python_layout_find(minor, cursor_over(runtime, runtime ? KIB : 0), &reader.image.layout))
        return;
    for (size_t i = 0; i < COUNT_OF(scene.moments); i++) {
        struct moment moment = {
            .tid = 1 + i % 2, .time_ns = now_ns() + i * 20 * NS_PER_MS, .sp = scene.moments[i].sp};
        AUTO(python_stack_release) struct python_stack *stack = reader_read(&reader, &moment);
        for (size_t at = 0; stack && at < stack->count; at++) {
            const struct python_frame *frame = &stack->frames[at];
            fuzz_touch(frame->code->name);
            fuzz_touch(frame->code->file);
            code_line(frame->code, minor, frame->offset);
        }
        if (i == 2)
            change_memory();
    }
}

static struct binaries binaries;
static struct tasks tasks = {.binaries = &binaries};
static struct runtimes *runtimes;
static struct unwinder *unwinder;

static void walk_java(const struct process *process, size_t number)
{
    static struct unwind_output output;
    __auto_type moment = &scene.moments[number % COUNT_OF(scene.moments)];
    struct registers registers = {moment->pc,
                                  {[RSP] = moment->sp,
                                   [RBP] = moment->fp,
                                   [RBX] = moment->rbx,
                                   [R13] = moment->r13,
                                   [R15] = moment->r15},
                                  .known = moment->fp ? UINT16_MAX : REGISTER_BIT(RSP)};
    struct unwind_input input = {
        .space = &process->space, .registers = &registers, .stack = memory_at(moment->sp, KIB)};
    input.stack_size = input.stack ? KIB : 0;
    struct record record = {.pid = NO_SUCH_PID, .tid = NO_SUCH_PID, .time_ns = now_ns()};
    runtimes_walk(unwinder, process, &record, &input, &output);
}

static void fuzz_hotspot(void)
{
    struct binary libjvm = {.number = 1, .path = "/lib/libjvm.so", .fd = -1};
    struct binary code = {.kind = PB__MODULE_KIND__MODULE_KIND_ANONYMOUS, .path = "", .fd = -1};
    struct mapping mappings[] = {{ORIGIN, ORIGIN + 8, 0, &libjvm},
                                 {ORIGIN + 8, ORIGIN + sizeof(memory), ORIGIN + 8, &code}};
    struct process process = {.space = {.mappings = {mappings, 2, 2}, .pid = NO_SUCH_PID}};
    struct thread thread = {.process = &process, .tid = NO_SUCH_PID};
    map_put(&tasks.threads, thread.tid)->pointer = &thread;
    tasks.observer.mapped(tasks.observer.context, &process, thread.tid, mappings, NULL);
    for (size_t i = 0; i < 2 * COUNT_OF(scene.moments); i++) {
        if (i == COUNT_OF(scene.moments))
            change_memory();
        if (i % COUNT_OF(scene.moments) == 0)
            runtimes_refresh(runtimes);
        thread.title_due_ns = 0;
        walk_java(&process, i);
    }
    tasks.observer.ended(tasks.observer.context, &process);
    unwinder_forget(unwinder, &libjvm);
    unwinder_forget(unwinder, &code);
    map_remove(&tasks.threads, thread.tid);
    free(thread.title);
}

static void ignore_notice(void *context, const char *message)
{
}

static void ignore_binary(void *context, struct binary *binary)
{
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static struct engine_plan plan = {.notice = ignore_notice};
    REQUIRE_OK(queue_create(&plan.queue));
    binaries.forget = ignore_binary;
    runtimes = runtimes_create(&(struct runtimes_setup){.tasks = &tasks, .plan = &plan});
    unwinder = unwinder_create(&arch_x86_64);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return size && *data >= PYTHON ? fuzz_mutate_in_place(data, size, seed)
                                   : LLVMFuzzerMutate(data, size, room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint64_t kind = cursor_u64(&input);
    if (kind <= JITDUMP && cursor_left(&input))
        fuzz_code_file(kind == JITDUMP ? &jitdump_format : &perf_map_format, input);
    if ((kind != PYTHON && kind != HOTSPOT) || size > sizeof(memory))
        return 0;
    memset(mempcpy(memory, data, size), 0, sizeof(memory) - size);
    memcpy(&scene, memory, sizeof(scene));
    (kind == PYTHON ? fuzz_python : fuzz_hotspot)();
    return 0;
}
