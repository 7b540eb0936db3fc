#include "agentd/engine/perf/stale_sp.h"

#include "agentd/engine/perf/perf_probe.h"
#include "agentd/engine/ptrace/ptrace_regs.h"
#include "agentd/host/system_call.h"
#include "common/io.h"

#include <fcntl.h>

#define FAR (8 * KIB)
#define TRIALS 4

/* The file shows the call that is reading it, and ends with that call's stack pointer and pc. */
static __attribute__((noinline)) bool shows_wrong_pointer(int file)
{
    char text[256] = "";
    char *pc = pread(file, text, sizeof(text) - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    if (!pc)
        return false;
    *pc = '\0';
    uint64_t sp = strtoull(strrchr(text, ' ') ?: "", NULL, 16);
    return (uintptr_t)text - sp > FAR / 2;
}

static __attribute__((noinline)) bool shows_wrong_pointer_deeper(int file)
{
    volatile char room[FAR];
    room[0] = shows_wrong_pointer(file);
    return room[0];
}

/* An interrupt or a fault can leave the right value by chance, but not at two depths by turns. */
static bool is_stale(void)
{
    AUTO_FREE char *path = xasprintf("/proc/self/task/%d/syscall", gettid());
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < TRIALS; i++) {
        if (shows_wrong_pointer(file) || shows_wrong_pointer_deeper(file))
            return true;
    }
    return false;
}

static struct error *open_tracepoint(int *tracepoint)
{
    long id = procfs_number("/sys/kernel/debug/tracing/events/raw_syscalls/sys_enter/id", -1);
    if (id < 0)
        return error_new("--slow-syscalls cannot find the raw_syscalls tracepoint; it needs root "
                         "(add --sudo), and debugfs mounted on /sys/kernel/debug");
    struct perf_event_attr attr = {
        .size = sizeof(attr), .type = PERF_TYPE_TRACEPOINT, .config = (uint64_t)id, .disabled = 1};
    *tracepoint = perf_open(&attr, 0, -1);
    return *tracepoint >= 0
               ? NULL
               : error_advise(error_errno("--slow-syscalls cannot open its tracepoint"),
                              "add --sudo");
}

struct error *stale_sp_init(struct stale_sp *stale, const struct engine_plan *plan)
{
    stale->present = is_stale();
    if (stale->present && plan->slow_syscalls) {
        TRY(open_tracepoint(&stale->tracepoint));
        stale->cured = true;
        stale->present = is_stale();
    }
    if (stale->present && plan->scope.threads)
        engine_notice(plan,
                      "this kernel loses the stack pointer inside system calls, so a thread "
                      "running in one has no callers; `sonde record --engine ptrace` has them");
    else if (stale->present)
        engine_notice(plan, "this kernel loses the stack pointer inside system calls, so samples "
                            "there have no callers; --engine ptrace has them, and so has "
                            "--slow-syscalls, which slows every system call on the host");
    return NULL;
}

void stale_sp_deinit(struct stale_sp *stale)
{
    if (stale->cured)
        close_fd(&stale->tracepoint);
}

void stale_sp_distrust(struct registers *registers, uint32_t tid, int file, uint64_t offset)
{
    char code[CALL_SIZE];
    bool known = file >= 0 ? read_all_at(file, code, sizeof(code), offset - sizeof(code))
                           : memory_peek(tid, registers->pc - sizeof(code), code, sizeof(code)) ==
                                 sizeof(code);
    if (!known || memcmp(code, CALL_INSTRUCTION, sizeof(code)) == 0)
        registers->known = 0;
}
