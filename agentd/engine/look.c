#include "agentd/engine/look.h"

#include "agentd/host/access.h"
#include "agentd/host/facts.h"
#include "agentd/host/procfs.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#define ATTEMPTS 3
#define SMALL_PAGE (4 * KIB)
#define CONTROL_BLOCK_ALIGNMENT 64

static struct {
    bool schedstat; /* it counts a thread's turns on a CPU */
    /* RHEL 6 and 7 show a stale stack pointer beside the call, and the right one in `stat`. */
    bool stat_has_sp;
} kernel;

static void try_kernel(void)
{
    struct task_times times;
    struct task_stat stat;
    uint32_t pid = (uint32_t)getpid();
    kernel.schedstat = procfs_task_times(pid, pid, &times) && times.turns;
    kernel.stat_has_sp = procfs_task_stat(pid, pid, &stat) && stat.stack_pointer;
}

static int open_file(uint32_t pid, uint32_t tid, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_kernel);
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", pid, tid,
                   name
                       ?: kernel.schedstat ? "schedstat"
                                           : "status");
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool read_again(int fd, char *text, size_t size)
{
    ssize_t got = pread(fd, text, size - 1, 0);
    text[MAX(got, 0)] = '\0';
    return got > 0;
}

/* `status` counts a turn only when it ends, so there a running thread adds one. */
static uint64_t read_turns(int fd)
{
    char text[8192];
    if (!read_again(fd, text, sizeof(text)))
        return 0;
    if (kernel.schedstat)
        return 1 + strtoull(strrchr(text, ' ') ?: "", NULL, 10);
    return 1 + strtoull(procfs_field(text, "voluntary_ctxt_switches") ?: "", NULL, 10) +
           strtoull(procfs_field(text, "nonvoluntary_ctxt_switches") ?: "", NULL, 10) +
           (*(procfs_field(text, "State:") ?: "") == 'R');
}

uint64_t look_turns(uint32_t pid, uint32_t tid)
{
    AUTO_CLOSE int fd = open_file(pid, tid, NULL);
    return read_turns(fd);
}

static char state_of(uint32_t pid, uint32_t tid, enum look_verdict *verdict)
{
    struct task_stat stat;
    if (!procfs_task_stat(pid, tid, &stat) || stat.state == 'Z' || stat.state == 'X') {
        *verdict = LOOK_GONE;
        return 0;
    }
    if (stat.state == 'R')
        *verdict = LOOK_RUNNING;
    return stat.state;
}

/* The line is "running", "-1 SP PC", or the call's number, its six arguments, SP and PC. */
static void read_call(int fd, struct look *look, uint64_t *sp)
{
    char text[256], *at = text;
    if (!read_again(fd, text, sizeof(text))) {
        look->verdict = LOOK_HIDDEN;
        return;
    }
    look->verdict = *text == 'r' ? LOOK_RUNNING : LOOK_BLOCKED;
    look->call = (struct system_call){.number = (int32_t)strtol(at, &at, 10)};
    for (size_t i = 0; look->call.number >= 0 && i < CALL_ARGUMENTS; i++)
        look->call.arguments[i] = strtoull(at, &at, 16);
    *sp = strtoull(at, &at, 16);
    look->registers.pc = strtoull(at, &at, 16);
}

/* On x86-64, glibc puts a thread's control block above its stack. It points to itself twice. */
static bool has_control_block(const uint8_t *bytes, size_t size, uint64_t address)
{
    uint64_t words[3];
    for (size_t at = -address % CONTROL_BLOCK_ALIGNMENT; at + sizeof(words) <= size;
         at += CONTROL_BLOCK_ALIGNMENT) {
        memcpy(words, bytes + at, sizeof(words));
        if (words[0] == address + at && words[1] != words[0] && words[2] == words[0])
            return true;
    }
    return false;
}

/* Reading on past a stack would bring in pages there, which every CPU sample would then copy. */
static size_t copy_stack(uint32_t tid, uint64_t sp, uint8_t *stack, size_t room)
{
    size_t size = 0;
    for (bool more = true; more && size < room;) {
        size_t wanted = MIN(room - size, 2 * SMALL_PAGE - (sp + size) % SMALL_PAGE);
        size_t got = memory_peek(tid, sp + size, stack + size, wanted);
        more = got == wanted && !has_control_block(stack + size, got, sp + size);
        size += got;
    }
    return size;
}

/* The thread can run between any two reads, so its turns are counted on either side of them. */
static void attempt(uint32_t pid, uint32_t tid, int call_fd, int turns_fd, struct look *look,
                    void *stack, size_t room)
{
    const struct arch *arch = arch_native();
    uint64_t sp = 0;
    look->turns = read_turns(turns_fd);
    read_call(call_fd, look, &sp);
    look->time_ns = now_ns();
    if (look->verdict != LOOK_BLOCKED || !look->registers.pc)
        return;
    struct task_stat stat;
    bool narrow = arch->compat && sp <= UINT32_MAX && look->registers.pc <= UINT32_MAX;
    if (kernel.stat_has_sp && look->call.number >= 0 && !narrow)
        sp = procfs_task_stat(pid, tid, &stat) ? stat.stack_pointer : 0;
    look->stack_size = copy_stack(tid, sp, stack, room);
    look->moved = read_turns(turns_fd) != look->turns;
    look->call.compat = look->registers.compat = narrow;
    unsigned number = narrow ? arch->compat->sp : arch->sp;
    look->registers.value[number] = sp;
    look->registers.known = look->moved ? 0 : REGISTER_BIT(number);
    look->stack_size = look->moved ? 0 : look->stack_size;
}

static void name_cause(uint32_t pid, uint32_t tid, struct look *look)
{
    if (look->call.number >= 0 && look->registers.pc) {
        system_call_name(&look->call, look->cause);
        system_call_object(&look->call, pid, tid, &look->object);
        return;
    }
    char state = state_of(pid, tid, &look->verdict);
    (void)snprintf(look->cause, sizeof(look->cause), "%s",
                   state == 'T' || state == 't' ? "[stopped]"
                   : look->registers.pc         ? "[page fault]"
                                                : "[kernel thread]");
}

void look_at(uint32_t pid, uint32_t tid, struct look *look, void *stack, size_t room)
{
    memset(look, 0, sizeof(*look));
    AUTO_CLOSE int call_fd = open_file(pid, tid, "syscall"), turns_fd = open_file(pid, tid, NULL);
    attempt(pid, tid, call_fd, turns_fd, look, stack, room);
    for (int i = 1; i < ATTEMPTS && look->moved; i++) {
        struct look again = {0};
        attempt(pid, tid, call_fd, turns_fd, &again, stack, room);
        if (again.verdict == LOOK_BLOCKED)
            *look = again;
    }
    if (look->verdict == LOOK_HIDDEN)
        state_of(pid, tid, &look->verdict);
    else if (look->verdict == LOOK_BLOCKED)
        name_cause(pid, tid, look);
}

char *look_explain_hidden(uint32_t pid)
{
    long scope = procfs_number(YAMA_PATH, 0);
    AUTO_CLOSE int fd = open_file(pid, pid, "syscall");
    if (fd < 0 && errno == ENOENT && look_turns(pid, pid))
        return xstrdup("this kernel has no /proc/PID/syscall");
    if (scope > 2)
        return xstrdup("kernel.yama.ptrace_scope is 3, which holds until the next boot");
    if (scope > 0 && fd >= 0 && geteuid() != 0)
        return xasprintf("kernel.yama.ptrace_scope is %ld; add --sudo, or run `sudo sysctl "
                         "kernel.yama.ptrace_scope=0` there",
                         scope);
    if (geteuid() == 0)
        return xstrdup("root lacks ptrace rights here; in a container, start it with --cap-add "
                       "SYS_PTRACE");
    struct error *denial = access_explain_denial(pid);
    char *text = xstrdup(denial->message);
    error_destroy(denial);
    return text;
}
