/* A real program under ptrace, which the unwinder is given as the agent would give it. */
#pragma once

#include "agentd/unwind/unwind.h"
#include "tests/unit/unit.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#define END(reason) PB__STACK_END__STACK_END_##reason

struct tracee {
    pid_t pid;
    struct unwinder *unwinder;
    struct address_space space;
    VEC(struct binary *) binaries;
    struct registers registers;
    uint8_t stack[64 * KIB];
    struct unwind_output output;
};

static inline size_t tracee_read(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = {bytes, size}, remote = {(void *)address, size};
    ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return got < 0 ? 0 : (size_t)got;
}

static inline struct binary *tracee_binary(struct tracee *tracee, const char *path,
                                           const struct mapping *mapping)
{
    VEC_FOREACH(known, &tracee->binaries) {
        if (strcmp((*known)->path, path) == 0)
            return *known;
    }
    struct binary *binary = NEW(struct binary);
    *binary = (struct binary){.path = xstrdup(path), .fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (strcmp(path, "[vdso]") == 0) {
        size_t size = tracee_read(tracee->pid, mapping->start, tracee->stack,
                                  MIN(mapping->end - mapping->start, sizeof(tracee->stack)));
        binary->fd = memfd_create("vdso", MFD_CLOEXEC);
        assert_int_equal(write(binary->fd, tracee->stack, size), size);
    } else if (binary->fd < 0) {
        binary->kind = PB__MODULE_KIND__MODULE_KIND_ANONYMOUS;
    }
    VEC_PUSH(&tracee->binaries, binary);
    return binary;
}

static inline void tracee_read_maps(struct tracee *tracee)
{
    AUTO_FREE char *name = xasprintf("/proc/%d/maps", tracee->pid);
    FILE *maps = fopen(name, "re");
    assert_non_null(maps);
    tracee->space.mappings.count = 0;
    for (char line[1024]; fgets(line, sizeof(line), maps);) {
        struct mapping mapping;
        char access[5], path[1024] = "";
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %1023s", &mapping.start,
               &mapping.end, access, &mapping.offset, path);
        if (access[2] != 'x')
            continue;
        mapping.binary = tracee_binary(tracee, path, &mapping);
        if (mapping.binary->fd < 0)
            mapping.offset = mapping.start;
        VEC_PUSH(&tracee->space.mappings, mapping);
    }
    fclose(maps);
}

/* Returns with the program stopped at its first instruction. */
static inline struct tracee *tracee_launch(char *const *arguments)
{
    struct tracee *tracee = NEW(struct tracee);
    tracee->unwinder = unwinder_create(arch_native());
    tracee->pid = fork();
    if (tracee->pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(arguments[0], arguments);
        _exit(127);
    }
    int status;
    waitpid(tracee->pid, &status, 0);
    assert_true(WIFSTOPPED(status));
    tracee_read_maps(tracee);
    return tracee;
}

static inline void tracee_destroy(struct tracee *tracee)
{
    unwinder_destroy(tracee->unwinder);
    VEC_FOREACH(binary, &tracee->binaries) {
        close_fd(&(*binary)->fd);
        free((*binary)->path);
        free(*binary);
    }
    VEC_DEINIT(&tracee->binaries);
    VEC_DEINIT(&tracee->space.mappings);
    free(tracee);
}

static inline void tracee_read_registers(struct tracee *tracee, pid_t tid)
{
    struct user_regs_struct user;
    struct iovec room = {&user, sizeof(user)};
    assert_int_equal(ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &room), 0);
#ifdef __x86_64__
    uint64_t values[] = {user.rax, user.rbx, user.rcx, user.rdx, user.rsi, user.rdi,
                         user.rbp, user.rsp, user.rip, user.r8,  user.r9,  user.r10,
                         user.r11, user.r12, user.r13, user.r14, user.r15};
#else
    uint64_t values[sizeof(user) / sizeof(uint64_t)];
    memcpy(values, &user, sizeof(user));
#endif
    arch_native()->registers_from_perf(values, false, &tracee->registers);
}

/* Unwinds a stopped thread into tracee->output. */
static inline void tracee_unwind(struct tracee *tracee, pid_t tid, size_t window)
{
    tracee_read_registers(tracee, tid);
    uint64_t sp = tracee->registers.value[arch_native()->sp];
    size_t size = tracee_read(tid, sp, tracee->stack, window);
    struct unwind_input input = {.space = &tracee->space,
                                 .registers = &tracee->registers,
                                 .stack = tracee->stack,
                                 .stack_size = size,
                                 .window_full = size == window};
    unwinder_walk(tracee->unwinder, &input, &tracee->output);
}

/* Whether the frame is at that address in the process. */
static inline bool tracee_frame_is(const struct tracee *tracee, size_t index, uint64_t address)
{
    const struct mapping *mapping = address_space_find(&tracee->space, address);
    const struct frame *frame = &tracee->output.frames[index];
    return mapping && mapping->binary == frame->binary &&
           frame->offset == address - mapping->start + mapping->offset;
}

static inline void tracee_print_stack(const struct tracee *tracee)
{
    for (size_t i = 0; i < tracee->output.count; i++)
        print_error("  %s+0x%" PRIx64 "\n", tracee->output.frames[i].binary->path,
                    tracee->output.frames[i].offset);
    print_error("  end: %d\n", tracee->output.end);
}
