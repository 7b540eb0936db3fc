/*
 * shim RULE... -- COMMAND...: runs the command as a poorer kernel would. x86-64 only. The rules:
 *   rhel6 to rhel9     refuse the system calls, flags and perf attributes that it lacks; for 6 and
 *                      7, /proc/self/syscall also shows a stale stack pointer
 *   perf=N, ptrace=N   that call fails with errno N
 *   dead-pmu           hardware events open and never fire
 *   yama               /proc says that ptrace_scope is 3
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANSWERED (-1)

static int rhel = 99, perf_errno, ptrace_errno, dead_pmu, yama, listener;

/* The last call of the release's upstream kernel. Leaving out the backports only makes it harder.
 */
static unsigned last_call(void)
{
    return rhel == 6   ? SYS_perf_event_open
           : rhel == 7 ? SYS_finit_module
           : rhel == 8 ? SYS_rseq
           : rhel == 9 ? SYS_memfd_secret
                       : ~0U;
}

#define WATCH(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF)

static int install_filter(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        WATCH(rhel == 6 ? SYS_prlimit64 : ~0U),
        BPF_JUMP(BPF_JMP | BPF_JGT, last_call(), 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS),
        WATCH(SYS_perf_event_open),
        WATCH(ptrace_errno || rhel == 6 ? SYS_ptrace : ~0U),
        WATCH(rhel <= 7 ? SYS_waitid : ~0U),
        WATCH(rhel <= 7 || yama ? SYS_openat : ~0U),
        WATCH(rhel == 6 ? SYS_prctl : ~0U),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(code) / sizeof(*code), code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                        &program);
}

static int judge_event(int memory, const __u64 *arguments)
{
    struct perf_event_attr attr = {0};
    if (perf_errno || pread(memory, &attr, sizeof(attr), (off_t)arguments[0]) < 0)
        return perf_errno;
    if (rhel <= 8 && (attr.build_id || attr.inherit_thread || attr.remove_on_exec || attr.sigtrap))
        return EINVAL;
    if (rhel <= 9 && (attr.read_format & PERF_FORMAT_LOST ||
                      (attr.inherit && attr.sample_type & PERF_SAMPLE_READ)))
        return EINVAL;
    if (rhel <= 7 && (attr.namespaces || attr.ksymbol || attr.bpf_event || attr.cgroup))
        return EINVAL;
    if (rhel == 6 &&
        (attr.use_clockid || attr.context_switch || attr.comm_exec ||
         attr.sample_type >= PERF_SAMPLE_IDENTIFIER || arguments[4] & PERF_FLAG_FD_CLOEXEC))
        return EINVAL;
    if (rhel == 6 && attr.type == PERF_TYPE_SOFTWARE && attr.config >= PERF_COUNT_SW_DUMMY)
        return ENOENT;
    if (dead_pmu && attr.type == PERF_TYPE_HARDWARE) {
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_DUMMY;
        if (pwrite(memory, &attr, offsetof(struct perf_event_attr, sample_period),
                   (off_t)arguments[0]) < 0)
            err(1, "cannot change an event");
    }
    return 0;
}

static int answer_with_file(const struct seccomp_notif *call, const char *text)
{
    int file = memfd_create("shim", 0);
    if (pwrite(file, text, strlen(text), 0) < 0)
        err(1, "cannot write a file");
    ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD,
          &(struct seccomp_notif_addfd){call->id, SECCOMP_ADDFD_FLAG_SEND, file, 0, O_CLOEXEC});
    close(file);
    return ANSWERED;
}

static int judge_open(int memory, const struct seccomp_notif *call)
{
    char path[128] = "";
    if (rhel == 6 && (call->data.args[2] & O_TMPFILE) == O_TMPFILE)
        return EISDIR;
    if (pread(memory, path, sizeof(path) - 1, (off_t)call->data.args[1]) < 0 ||
        strncmp(path, "/proc/", 6) != 0)
        return 0;
    if (yama)
        return strstr(path, "ptrace_scope") ? answer_with_file(call, "3\n") : 0;
    if (strstr(path, "/self/") && strstr(path, "/syscall"))
        return answer_with_file(call, "17 0x3 0x0 0x0 0x0 0x0 0x0 0x7ffc00001000 0x401000\n");
    return strstr(path, "thread-self") || (rhel == 6 && strstr(path, "map_files")) ? ENOENT : 0;
}

/* This machine's other programs have a C library that cannot do without prlimit64. */
static int is_agent(unsigned pid)
{
    char path[32], program[4096] = "";
    snprintf(path, sizeof(path), "/proc/%u/exe", pid);
    return readlink(path, program, sizeof(program) - 1) > 0 && strstr(program, "agentd");
}

/* An errno, or 0 to let the call go ahead. */
static int judge(int memory, const struct seccomp_notif *call)
{
    const __u64 *arguments = call->data.args;
    switch (call->data.nr) {
    case SYS_perf_event_open:
        return judge_event(memory, arguments);
    case SYS_openat:
        return judge_open(memory, call);
    case SYS_ptrace:
        return ptrace_errno ? ptrace_errno : arguments[0] >= PTRACE_SEIZE ? EIO : 0;
    case SYS_prlimit64:
        return is_agent(call->pid) ? ENOSYS : 0;
    case SYS_waitid:
        return arguments[3] & (__WALL | __WCLONE | __WNOTHREAD) ? EINVAL : 0;
    default:
        return (int)arguments[0] > PR_MCE_KILL_GET ? EINVAL : 0;
    }
}

static void serve(void)
{
    for (struct pollfd wait = {listener, POLLIN};
         poll(&wait, 1, -1) && !(wait.revents & POLLHUP);) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        char path[32];
        snprintf(path, sizeof(path), "/proc/%u/mem", call.pid);
        int memory = open(path, O_RDWR), code = judge(memory, &call);
        close(memory);
        struct seccomp_notif_resp answer = {call.id, 0, -code,
                                            code ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (code != ANSWERED)
            ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

int main(int argc, char **argv)
{
    for (argv++; strcmp(*argv, "--") != 0; argv++) {
        sscanf(*argv, "rhel%d", &rhel);
        sscanf(*argv, "perf=%d", &perf_errno);
        sscanf(*argv, "ptrace=%d", &ptrace_errno);
        dead_pmu |= strcmp(*argv, "dead-pmu") == 0;
        yama |= strcmp(*argv, "yama") == 0;
    }
    /* The child shares this process's descriptors until its exec, and so hands over the listener.
     */
    volatile int *shared =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        if ((*shared = install_filter()) < 0)
            err(1, "cannot install a filter");
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    listener = *shared;
    if (listener > 0 && fork() == 0) {
        close(STDERR_FILENO);
        serve();
        return 0;
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
