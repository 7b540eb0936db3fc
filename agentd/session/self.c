#include "agentd/session/self.h"

#include "agentd/host/limits.h"
#include "agentd/host/procfs.h"
#include "common/channels.h"
#include "common/clock.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

#define ROOM_FOR_DESCRIPTORS 32768

static uintptr_t page_size;
static clockid_t relay_clock;
static uint64_t relay_cpu_ns, relay_memory_kib;

/* A mapped file that its owner truncates faults when it is read. Let it read as zeroes. */
static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    void *page = (void *)((uintptr_t)fault->si_addr & ~(page_size - 1));
    if (fault->si_code != BUS_ADRERR ||
        mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
}

void self_reserve_stdio(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = SHARED_STDIO_FD; fd < SHARED_STDIO_FD + 3; fd++) {
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            dup3(null, fd, O_CLOEXEC);
    }
    if (null < SHARED_STDIO_FD || null >= SHARED_STDIO_FD + 3)
        close_fd(&null);
}

void self_nullify(int fd)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup3(null, fd, fd > STDERR_FILENO ? O_CLOEXEC : 0);
}

void self_count_relay(void)
{
    char status[4096];
    procfs_read(status, sizeof(status), "/proc/%d/status", getppid());
    const char *peak = procfs_field(status, "VmHWM:");
    relay_memory_kib = peak ? strtoull(peak, NULL, 10) : 0;
    clock_getcpuclockid(getppid(), &relay_clock);
}

struct rlimit self_prepare(void)
{
    page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    /* Large tables go back to the system when they are freed, instead of staying in the heap. */
    mallopt(M_MMAP_THRESHOLD, 512 * KIB);

    struct rlimit files = limit_get(RLIMIT_NOFILE);
    limit_set(RLIMIT_NOFILE, (struct rlimit){files.rlim_max, files.rlim_max});
    /* Once there are threads, each doubling of the table waits for an RCU grace period. */
    AUTO_CLOSE int highest =
        fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, (int)MIN(files.rlim_max, ROOM_FOR_DESCRIPTORS) - 1);
    return files;
}

void self_measure(Pb__Cost *cost)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    uint64_t relay_now = relay_clock ? clock_ns(relay_clock) : 0;
    relay_cpu_ns = MAX(relay_cpu_ns, relay_now);
    cost->cpu_us = (clock_ns(CLOCK_PROCESS_CPUTIME_ID) + relay_cpu_ns) / NS_PER_US;
    cost->peak_memory_kib = (uint64_t)usage.ru_maxrss + relay_memory_kib;
}
