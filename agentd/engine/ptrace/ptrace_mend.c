#include "agentd/engine/ptrace/ptrace_mend.h"

#include "agentd/host/procfs.h"
#include "common/clock.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#define FIRST_RESTART_CODE 512 /* the kernel's own, by which it restarts most calls itself */
#define LAST_RESTART_CODE 516
#define ZERO_BYTES_A_NS 8
#define ZERO_MINOR 5
#define EXEC_NS (20 * NS_PER_MS)
#define LONGEST_READ (INT_MAX & ~0xffff)
#define PATH_SIZE 64

/* /dev/zero and the random devices return early, and reading them again changes nothing. */
static uint64_t time_to_read_again(uint32_t tid, const struct held_call *call)
{
    uint64_t wanted = call->arguments[call->number == SYS_read ? 2 : 1];
    if (call->result <= 0 || (uint64_t)call->result >= MIN(wanted, LONGEST_READ))
        return 0;
    if (call->number == SYS_getrandom)
        return wanted;
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof(path), "/proc/%u/fd/%d", tid, (int)call->arguments[0]);
    struct stat file;
    if (stat(path, &file) < 0 || !S_ISCHR(file.st_mode) || major(file.st_rdev) != MEM_MAJOR)
        return 0;
    return minor(file.st_rdev) == ZERO_MINOR ? howmany(wanted, ZERO_BYTES_A_NS) : wanted;
}

static uint64_t read_word(int memory, uint64_t address)
{
    uint64_t word = 0;
    return pread(memory, &word, sizeof(word), (off_t)address) == sizeof(word) ? word : 0;
}

static uint64_t auxiliary_value(uint32_t tid, uint64_t type)
{
    Elf64_auxv_t entries[64] = {0};
    procfs_read((char *)entries, sizeof(entries), "/proc/%u/auxv", tid);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (entries[i].a_type == type)
            return entries[i].a_un.a_val;
    }
    return 0;
}

/* Whether the name that it was started by still leads to the same program. */
static bool names_program(uint32_t tid, int memory, uint64_t address, const struct stat *program)
{
    char name[PATH_MAX] = "", path[PATH_MAX + PATH_SIZE];
    if (pread(memory, name, sizeof(name) - 1, (off_t)address) <= 0)
        return false;
    (void)snprintf(path, sizeof(path), "/proc/%u/%s/%s", tid, *name == '/' ? "root" : "cwd", name);
    struct stat named;
    return stat(path, &named) == 0 && named.st_dev == program->st_dev &&
           named.st_ino == program->st_ino;
}

/*
 * A program that starts while it is traced is denied its setuid bit and its file capabilities. It
 * has not run yet, and its arguments are on its stack, so it can make the same exec again.
 */
static struct mending restore_privileges(const struct held_thread *thread)
{
    char path[PATH_SIZE], vdso[4 * KIB];
    (void)snprintf(path, sizeof(path), "/proc/%u/exe", thread->tid);
    struct stat program;
    if (geteuid() == 0)
        return (struct mending){0};
    if (stat(path, &program) < 0)
        return (struct mending){.lost_privileges = errno == EACCES};
    if (!(program.st_mode & (S_ISUID | S_ISGID)) &&
        getxattr(path, "security.capability", NULL, 0) < 0)
        return (struct mending){0};

    (void)snprintf(path, sizeof(path), "/proc/%u/mem", thread->tid);
    AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t name = auxiliary_value(thread->tid, AT_EXECFN);
    uint64_t code = auxiliary_value(thread->tid, AT_SYSINFO_EHDR);
    ssize_t got = pread(memory, vdso, sizeof(vdso), (off_t)code);
    const char *instruction = memmem(vdso, (size_t)MAX(got, 0), CALL_INSTRUCTION, CALL_SIZE);
    if (!instruction || !names_program(thread->tid, memory, name, &program))
        return (struct mending){.lost_privileges = true};
    uint64_t sp = thread->registers.value[arch_native()->sp], count = read_word(memory, sp);
    struct held_call exec = {SYS_execve, 0, {name, sp + 8, sp + 8 * (count + 2)}};
    held_make_call(thread, &exec, code + (uint64_t)(instruction - vdso));
    return (struct mending){.repeat_ns = EXEC_NS};
}

struct mending mend(const struct held_thread *thread)
{
    struct mending mending = {0};
    struct held_call call;
    if (held_is_fresh(thread))
        return restore_privileges(thread);
    if (!held_call(thread, &call))
        return mending;
    mending.was_blocking = call.result == -EINTR || (call.result <= -FIRST_RESTART_CODE &&
                                                     call.result >= -LAST_RESTART_CODE);
    /* A call that fails with EINTR has done nothing, but for close. */
    if (call.result == -EINTR && call.number != SYS_close)
        held_resume_call(thread, &call);
    if (call.number == SYS_read || call.number == SYS_getrandom)
        mending.repeat_ns = time_to_read_again(thread->tid, &call);
    if (mending.repeat_ns)
        held_make_call(thread, &call, thread->registers.pc - CALL_SIZE);
    return mending;
}
