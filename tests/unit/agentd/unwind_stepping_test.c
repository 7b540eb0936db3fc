/*
 * Runs real programs one instruction at a time, noting each call and return as it happens. At every
 * instruction, the unwinder's frames must be the true ones, and a whole stack must have them all.
 */
#include "tests/unit/agentd/unwind_tracee.h"

#define SOURCES "tests/workloads/stacks/"
#define NO_TABLES " -fno-asynchronous-unwind-tables -fno-unwind-tables "
#define SIGNAL_CONTEXT_SIZE 128 /* a handler starts at least this far below what it interrupts */

struct call {
    uint64_t frame; /* the address that the unwinder should report */
    uint64_t slot;  /* the call lasts while the stack pointer is at or below this */
};

struct thread {
    pid_t tid;
    uint64_t pc, sp;
    uint16_t opcode;
    bool entering_handler;
    size_t depth;
    struct call calls[256];
};

struct tally {
    size_t steps, truncated;
};

static void push_call(struct thread *thread, uint64_t frame, uint64_t slot)
{
    assert_true(thread->depth < COUNT_OF(thread->calls));
    thread->calls[thread->depth++] = (struct call){frame, slot};
}

static void note_step(struct thread *thread, uint64_t pc, uint64_t sp)
{
    uint64_t top = 0;
    tracee_read(thread->tid, sp, &top, sizeof(top));
    /* A return address that is popped, as vfork does, lasts until control gets there. */
    bool jumped = pc - thread->pc > 15 || (thread->opcode & 0xff) == 0xc3;
    while (jumped && thread->depth && thread->calls[thread->depth - 1].slot < sp)
        thread->depth--;
    if (thread->entering_handler) {
        push_call(thread, thread->pc, sp + SIGNAL_CONTEXT_SIZE);
        push_call(thread, top, sp);
    } else if (sp == thread->sp - 8 && top - thread->pc - 2 <= 6 && pc != top) {
        push_call(thread, top - 1, sp);
    }
    thread->entering_handler = false;
    thread->pc = pc;
    thread->sp = sp;
    tracee_read(thread->tid, pc, &thread->opcode, sizeof(thread->opcode));
}

static void check_step(struct tracee *tracee, struct thread *thread, struct tally *tally)
{
    if (thread->opcode == 0x050f) /* a system call */
        tracee_read_maps(tracee);
    tracee_unwind(tracee, thread->tid, 16 * KIB);
    note_step(thread, tracee->registers.pc, tracee->registers.value[arch_native()->sp]);
    const struct unwind_output *output = &tracee->output;
    bool right = output->count && output->count <= thread->depth + 1 &&
                 (output->end != END(WHOLE) || output->count == thread->depth + 1) &&
                 tracee_frame_is(tracee, 0, thread->pc);
    for (size_t i = 1; right && i < output->count; i++)
        right = tracee_frame_is(tracee, i, thread->calls[thread->depth - i].frame);
    if (!right) {
        tracee_print_stack(tracee);
        fail_msg("this is not the true stack, which has %zu frames", thread->depth + 1);
    }
    tally->steps++;
    tally->truncated += output->end != END(WHOLE);
}

static struct tally step_through(char *const *arguments)
{
    struct tracee *tracee = tracee_launch(arguments);
    ptrace(PTRACE_SETOPTIONS, tracee->pid, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
    struct thread threads[2] = {{.tid = tracee->pid}};
    struct tally tally = {0};
    int status = W_STOPCODE(SIGTRAP);
    for (pid_t tid = tracee->pid; tid != tracee->pid || WIFSTOPPED(status);
         tid = waitpid(-1, &status, __WALL)) {
        assert_true(tid > 0);
        if (!WIFSTOPPED(status))
            continue;
        struct thread *thread = &threads[tid != tracee->pid];
        thread->tid = tid;
        check_step(tracee, thread, &tally);
        int signal = WSTOPSIG(status);
        thread->entering_handler = signal == SIGUSR1 || signal == SIGUSR2;
        ptrace(PTRACE_SINGLESTEP, tid, 0, thread->entering_handler ? signal : 0);
    }
    tracee_destroy(tracee);
    assert_int_equal(status, 0);
    return tally;
}

struct recipe {
    const char *name, *command;
    size_t truncated_per_thousand;
};

static void is_true_at_every_instruction(void **state)
{
    const struct recipe *recipe = *state;
    if (arch_native() != &arch_x86_64) {
        print_message("calls are noted by what x86-64 does to the stack\n");
        skip();
    }
    char program[] = "/tmp/sonde-stepped-XXXXXX";
    close(mkstemp(program));
    AUTO_FREE char *command = xasprintf("%s -pthread -o %s " SOURCES "tour.c " SOURCES "bare.S",
                                        recipe->command, program);
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
    struct tally tally = step_through((char *[]){program, NULL});
    unlink(program);
    assert_true(tally.steps > 1000);
    assert_in_range(tally.truncated, 0, tally.steps * recipe->truncated_per_thousand / 1000);
}

int main(void)
{
    static struct recipe recipes[] = {
        {"glibc, its loader, and a PLT with no CFI", "clang -O2 -fuse-ld=lld", 1},
        {"static, with no search table", "gcc -O2 -static", 0},
        {"only .debug_frame", "musl-gcc -O2 -static -g -gz" NO_TABLES, 1},
        {"only frame pointers", "clang -O2 -static -s -fno-omit-frame-pointer" NO_TABLES, 1},
        {"musl and its loader", "musl-gcc -O2", 1},
        {"no tables at all", "musl-gcc -O2 -static" NO_TABLES, 10},
    };
    struct CMUnitTest tests[COUNT_OF(recipes)];
    for (size_t i = 0; i < COUNT_OF(recipes); i++)
        tests[i] = (struct CMUnitTest){recipes[i].name, is_true_at_every_instruction,
                                       .initial_state = &recipes[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
