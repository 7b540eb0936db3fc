/*
 * zoo SECONDS DIRECTORY: a thread for each kind of wait, named as its function is. Each waits for
 * that long. It prints the port that it listens on once they have all begun.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static struct sockaddr_in address = {.sin_family = AF_INET};
static int pipe_ends[2];
static pid_t child;
static volatile long sink;

/* The addition keeps the last call from being a jump. */
#define WAITER(name, ...)                                                                          \
    __attribute__((noinline, noclone)) static void name(void)                                      \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        sink++;                                                                                    \
    }

WAITER(in_sleep, sleep(1000))
WAITER(in_pipe, char byte; sink = read(pipe_ends[0], &byte, 1))
WAITER(in_poll, poll(&(struct pollfd){pipe_ends[0], POLLIN, 0}, 1, -1))
WAITER(in_epoll, struct epoll_event event; epoll_wait(epoll_create1(0), &event, 1, -1))
WAITER(in_mutex, pthread_mutex_lock(&ledger_lock))
WAITER(in_condition, pthread_mutex_lock(&other); pthread_cond_wait(&never, &other))
WAITER(in_child, waitpid(child, NULL, 0))
WAITER(in_flock, flock(open("lock", O_RDONLY), LOCK_EX))
WAITER(in_open, open("fifo", O_RDONLY))

WAITER(in_socket, {
    char byte;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    sink = connect(fd, (struct sockaddr *)&address, sizeof(address));
    recv(fd, &byte, 1, 0);
})

/* These two end at once where the kernel refuses them. */
WAITER(in_uring, {
    long ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
})

WAITER(in_fault, {
    int faults = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    size_t size = (size_t)getpagesize();
    volatile char *page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API});
    ioctl(faults, UFFDIO_REGISTER,
          &(struct uffdio_register){{(unsigned long)page, size}, UFFDIO_REGISTER_MODE_MISSING, 0});
    sink = *page;
})

#define NAMED(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct waiter {
    const char *name;
    void (*wait)(void);
} waiters[] = {NAMED(in_sleep), NAMED(in_pipe),      NAMED(in_poll),  NAMED(in_epoll),
               NAMED(in_mutex), NAMED(in_condition), NAMED(in_child), NAMED(in_flock),
               NAMED(in_open),  NAMED(in_socket),    NAMED(in_uring), NAMED(in_fault)};

static void *begin(void *argument)
{
    const struct waiter *waiter = argument;
    prctl(PR_SET_NAME, waiter->name);
    waiter->wait();
    return NULL;
}

int main(int argc, char **argv)
{
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (argc < 3 || chdir(argv[2]) || pipe(pipe_ends) || mkfifo("fifo", 0600) ||
        bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        return 1;
    if ((child = fork()) == 0) {
        prctl(PR_SET_NAME, "cub");
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
    flock(open("lock", O_CREAT | O_RDONLY, 0600), LOCK_EX);
    pthread_mutex_lock(&ledger_lock);
    usleep(10000);
    for (size_t i = 0; i < sizeof(waiters) / sizeof(*waiters); i++)
        pthread_create(&(pthread_t){0}, NULL, begin, (void *)&waiters[i]);
    usleep(100000);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    usleep((useconds_t)(atof(argv[1]) * 1e6));
    return 0;
}
