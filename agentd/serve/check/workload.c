#include "agentd/serve/check/workload.h"

#include "common/clock.h"
#include "common/proof.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Several samples long even at the ptrace engine's rate, so that few of them fall on an edge. */
#define TURN_NS (15 * NS_PER_MS)
#define ROUNDS 8
/* On a busy machine it stops after this long, once it has made half of its rounds. */
#define PATIENCE_NS NS_PER_S
#define STEPS_BETWEEN_CLOCKS 200000

#define OWN_FRAME __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

static OWN_FRAME void spin(uint64_t ns)
{
    for (uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (int i = 0; i < STEPS_BETWEEN_CLOCKS; i++)
            __asm__ volatile("" : "+r"(i));
    }
}

/* They share their leaf, so only a right unwinding can tell them apart. */
static OWN_FRAME void PROOF_HEAVY(void)
{
    spin(PROOF_RATIO * TURN_NS);
    NO_TAIL_CALL();
}

static OWN_FRAME void PROOF_LIGHT(void)
{
    spin(TURN_NS);
    NO_TAIL_CALL();
}

static void *make_rounds(void *unused)
{
    uint64_t end = now_ns() + PATIENCE_NS;
    for (int round = 0; round < ROUNDS && (round < ROUNDS / 2 || now_ns() < end); round++) {
        PROOF_HEAVY();
        PROOF_LIGHT();
    }
    return NULL;
}

/*
 * A new thread has a stack of its own. On processors that take a fault to mark a page as used, the
 * kernel cannot sample the pages of an inherited one until the child has touched them.
 */
static _Noreturn void work(int gate)
{
    prctl(PR_SET_NAME, "sonde-proof");
    char go;
    pthread_t thread;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1 &&
        pthread_create(&thread, NULL, make_rounds, NULL) == 0)
        pthread_join(thread, NULL);
    _exit(0);
}

struct error *workload_prepare(struct workload *workload)
{
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) < 0)
        return error_errno("cannot create a pipe");
    AUTO_CLOSE int theirs = gate[0], ours = gate[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno("cannot start a process");
    if (pid == 0) {
        close(ours);
        work(theirs);
    }
    *workload = (struct workload){(uint32_t)pid, take_fd(&ours)};
    return NULL;
}

void workload_release(struct workload *workload)
{
    (void)!write(workload->gate, "", 1);
    close_fd(&workload->gate);
}

void workload_deinit(struct workload *workload)
{
    if (!workload->pid)
        return;
    close_fd(&workload->gate);
    kill((pid_t)workload->pid, SIGKILL);
    /* An engine that still holds it would report a stop here, or keep it from being reaped. */
    waitpid((pid_t)workload->pid, NULL, WNOHANG);
}
