#include "agentd/engine/ptrace/ptrace_regs.h"

#include "agentd/host/procfs.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

bool held_is_fresh(const struct held_thread *thread)
{
    const struct registers *registers = &thread->registers;
    uint64_t any = registers->compat;
    for (unsigned i = 0; i < REGISTER_LIMIT; i++)
        any |= i == arch_native()->sp ? 0 : registers->value[i];
    return !any;
}

#if defined(__x86_64__)

#define COMPAT_CODE_SEGMENT 0x23
#define COMPAT_CLOSE 6
#define ERESTARTNOHAND 514 /* the kernel's own: restart, unless a handler runs */

bool held_read(struct held_thread *thread)
{
    const struct user_regs_struct *raw = &thread->raw;
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, raw) < 0)
        return false;
    const uint64_t values[] = {raw->rax, raw->rbx, raw->rcx, raw->rdx, raw->rsi, raw->rdi,
                               raw->rbp, raw->rsp, raw->rip, raw->r8,  raw->r9,  raw->r10,
                               raw->r11, raw->r12, raw->r13, raw->r14, raw->r15};
    thread->registers = (struct registers){0};
    arch_x86_64.registers_from_perf(values, raw->cs == COMPAT_CODE_SEGMENT, &thread->registers);
    return true;
}

bool held_call(const struct held_thread *thread, struct held_call *call)
{
    const struct user_regs_struct *raw = &thread->raw;
    *call =
        (struct held_call){(int)raw->orig_rax, (int64_t)raw->rax, {raw->rdi, raw->rsi, raw->rdx}};
    if (call->number < 0)
        return false;
    if (thread->registers.compat)
        *call = (struct held_call){
            call->number == COMPAT_CLOSE ? SYS_close : CALL_FOREIGN, (int32_t)raw->rax, {0}};
    return true;
}

void held_resume_call(const struct held_thread *thread, const struct held_call *call)
{
    struct user_regs_struct raw = thread->raw;
    raw.rax = (uint64_t)-ERESTARTNOHAND;
    ptrace(PTRACE_SETREGS, thread->tid, NULL, &raw);
}

void held_make_call(const struct held_thread *thread, const struct held_call *call, uint64_t pc)
{
    struct user_regs_struct raw = thread->raw;
    raw.orig_rax = UINT64_MAX;
    raw.rax = (uint64_t)call->number;
    raw.rdi = call->arguments[0];
    raw.rsi = call->arguments[1];
    raw.rdx = call->arguments[2];
    raw.rip = pc;
    ptrace(PTRACE_SETREGS, thread->tid, NULL, &raw);
}

#else

#define NUMBER_REGISTER 8
#define SIGNAL_FRAME_SIZE (16 * KIB)

bool held_read(struct held_thread *thread)
{
    struct iovec raw = {&thread->raw, sizeof(thread->raw)};
    if (ptrace(PTRACE_GETREGSET, thread->tid, NT_PRSTATUS, &raw) < 0)
        return false;
    bool compat = raw.iov_len < sizeof(thread->raw);
    uint64_t values[REGISTER_LIMIT + 1];
    memcpy(values, &thread->raw, sizeof(values));
    if (compat) /* 32-bit registers, of which the pc is the sixteenth */
        values[REGISTER_LIMIT] = values[7] >> 32;
    arch_aarch64.registers_from_perf(values, compat, &thread->registers);
    return true;
}

static void set_call_number(const struct held_thread *thread, int number)
{
    ptrace(PTRACE_SETREGSET, thread->tid, NT_ARM_SYSTEM_CALL,
           &(struct iovec){&number, sizeof(number)});
}

/* For kernels before 5.3. Some later ones overwrite their copy when the call's number is set. */
static bool first_argument_from_proc(const struct held_thread *thread, struct held_call *call)
{
    char text[256], *at = text;
    set_call_number(thread, (int)call->number);
    procfs_read(text, sizeof(text), "/proc/%u/syscall", thread->tid);
    set_call_number(thread, -1);
    bool shown = strtol(at, &at, 10) == call->number && at != text;
    call->arguments[0] = strtoull(at, NULL, 16);
    return shown && (int64_t)call->arguments[0] != call->result;
}

/* The result has replaced it. The kernel keeps a copy, which it shows at a stop for seccomp. */
static bool recover_first_argument(const struct held_thread *thread, struct held_call *call)
{
    siginfo_t real, seccomp = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    struct __ptrace_syscall_info info = {0};
    if (ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &real) < 0)
        return false;
    ptrace(PTRACE_SETSIGINFO, thread->tid, NULL, &seccomp);
    bool known = ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(info), &info) >= 0;
    ptrace(PTRACE_SETSIGINFO, thread->tid, NULL, &real);
    call->arguments[0] = info.seccomp.args[0];
    return known ? info.op == PTRACE_SYSCALL_INFO_SECCOMP : first_argument_from_proc(thread, call);
}

/* Returning from a handler restores these same registers. Its frame is still below the stack. */
static bool may_be_after_handler(const struct held_thread *thread)
{
    static uint8_t below[SIGNAL_FRAME_SIZE];
    const uint64_t saved[] = {thread->raw.sp, thread->raw.pc};
    ssize_t got = pread(thread->memory, below, sizeof(below), (off_t)(saved[0] - sizeof(below)));
    return got > 0 && memmem(below, (size_t)got, saved, sizeof(saved));
}

static bool takes_descriptor(long number)
{
    return number != SYS_rt_sigtimedwait && number != SYS_semop && number != SYS_semtimedop &&
           number != SYS_io_getevents && number != SYS_getrandom;
}

/* That frame may be on another stack, and then the first argument is whatever the handler left. */
static bool can_be_interrupted(const struct held_thread *thread, const struct held_call *call)
{
    if (may_be_after_handler(thread))
        return false;
    char target[16] = "";
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%u/fd/%lu", thread->tid, call->arguments[0]);
    return !takes_descriptor(call->number) ||
           (readlink(path, target, sizeof(target) - 1) > 0 &&
            (strstr(target, "socket:") == target || strstr(target, "anon_inode:") == target));
}

/* The kernel has already forgotten the call, and rewound one that it will restart by itself. */
bool held_call(const struct held_thread *thread, struct held_call *call)
{
    const struct user_regs_struct *raw = &thread->raw;
    char code[CALL_SIZE];
    if (thread->registers.compat ||
        pread(thread->memory, code, sizeof(code), (off_t)(raw->pc - CALL_SIZE)) != sizeof(code) ||
        memcmp(code, CALL_INSTRUCTION, sizeof(code)) != 0)
        return false;
    *call = (struct held_call){
        (long)raw->regs[NUMBER_REGISTER], (int64_t)raw->regs[0], {0, raw->regs[1], raw->regs[2]}};
    return recover_first_argument(thread, call) &&
           (call->result != -EINTR || can_be_interrupted(thread, call));
}

static bool has_signal_waiting(const struct held_thread *thread)
{
    char status[STATUS_SIZE];
    procfs_read(status, sizeof(status), "/proc/%u/status", thread->tid);
    uint64_t masks[4];
    static const char *const keys[] = {"SigPnd:", "ShdPnd:", "SigBlk:", "SigCgt:"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        masks[i] = strtoull(procfs_field(status, keys[i]) ?: "", NULL, 16);
    uint64_t delivering = thread->signal ? UINT64_C(1) << (thread->signal - 1) : 0;
    return (delivering | ((masks[0] | masks[1]) & ~masks[2])) & masks[3];
}

void held_resume_call(const struct held_thread *thread, const struct held_call *call)
{
    if (!has_signal_waiting(thread))
        held_make_call(thread, call, thread->raw.pc - CALL_SIZE);
}

void held_make_call(const struct held_thread *thread, const struct held_call *call, uint64_t pc)
{
    struct user_regs_struct raw = thread->raw;
    memcpy(raw.regs, call->arguments, sizeof(call->arguments));
    raw.regs[NUMBER_REGISTER] = (uint64_t)call->number;
    raw.pc = pc;
    ptrace(PTRACE_SETREGSET, thread->tid, NT_PRSTATUS, &(struct iovec){&raw, sizeof(raw)});
}

#endif
