#include "agentd/host/system_call.h"

#include "agentd/host/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#define MOST_POLLED 64
#define HIGHEST_ID (4 * MIB) /* the kernel's limit on pid_max */
#define SOCKET_PREFIX "socket:["
#define ANONYMOUS_PREFIX "anon_inode:"
/* What glibc's mutex holds while it has waiters, and which of its 32-bit words is its owner. */
#define MUTEX_CONTENDED 2
#define MUTEX_OWNER 2
/* Bits of its kind. The plain ones are its type, its sharing between processes, and elision. */
#define MUTEX_PLAIN_KINDS 0x383U
#define MUTEX_ROBUST 0x10U

static const char *const names[] = {
#define SYSTEM_CALL(name) [__NR_##name] = #name,
#include <system_calls.inc>
};

static const char *known_name(const struct system_call *call)
{
    return call->compat || (size_t)call->number >= COUNT_OF(names) ? NULL : names[call->number];
}

void system_call_name(const struct system_call *call, char name[CALL_NAME_SIZE])
{
    if (known_name(call))
        (void)snprintf(name, CALL_NAME_SIZE, "%s", known_name(call));
    else
        (void)snprintf(name, CALL_NAME_SIZE, "syscall%s_%d", call->compat ? "32" : "",
                       call->number);
}

size_t memory_peek(uint32_t tid, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {(void *)(uintptr_t)address, size};
    ssize_t got = process_vm_readv((pid_t)tid, &here, 1, &there, 1, 0);
    if (got < 0 && (errno == ENOSYS || errno == EPERM)) { /* old kernels, and seccomp filters */
        AUTO_FREE char *path = xasprintf("/proc/%u/mem", tid);
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        got = fd < 0 ? -1 : pread(fd, bytes, size, (off_t)address);
    }
    return (size_t)MAX(got, 0);
}

struct inquiry {
    const uint64_t *arguments;
    uint32_t pid, tid;
    struct wait_object *object;
};

#define SAY(inquiry, ...) (void)snprintf((inquiry)->object->text, OBJECT_SIZE, __VA_ARGS__)

static void name_descriptor(const struct inquiry *inquiry, int fd)
{
    struct wait_object *object = inquiry->object;
    char path[64], link[OBJECT_SIZE] = "";
    (void)snprintf(path, sizeof(path), "/proc/%u/fd/%d", inquiry->tid, fd);
    if (readlink(path, link, sizeof(link) - 1) < 0)
        return;
    /* All of a kind have the same name, so the number has to tell them apart. */
    if (strncmp(link, ANONYMOUS_PREFIX, strlen(ANONYMOUS_PREFIX)) == 0)
        SAY(inquiry, "%.64s fd %d", link + strlen(ANONYMOUS_PREFIX), fd);
    else
        SAY(inquiry, "%s", link);
    if (strncmp(link, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) == 0 &&
        getxattr(path, "system.sockprotoname", object->protocol, sizeof(object->protocol) - 1) > 0)
        object->socket = strtoull(link + strlen(SOCKET_PREFIX), NULL, 10);
}

static void of_descriptor(const struct inquiry *inquiry)
{
    name_descriptor(inquiry, (int)inquiry->arguments[0]);
}

static void name_set(const struct inquiry *inquiry, unsigned count, int one)
{
    if (count == 1)
        name_descriptor(inquiry, one);
    else if (count)
        SAY(inquiry, "%u descriptors", count);
}

static void of_poll(const struct inquiry *inquiry)
{
    struct pollfd fds[MOST_POLLED];
    unsigned given = (unsigned)inquiry->arguments[1], count = given;
    size_t size = memory_peek(inquiry->tid, inquiry->arguments[0], fds,
                              MIN(given, MOST_POLLED) * sizeof(*fds));
    int one = -1;
    for (size_t i = 0; i < size / sizeof(*fds); i++) {
        count -= fds[i].fd < 0;
        one = MAX(one, fds[i].fd);
    }
    name_set(inquiry, count, one);
}

static void of_select(const struct inquiry *inquiry)
{
    size_t limit = MIN((unsigned)inquiry->arguments[0], FD_SETSIZE);
    fd_set sets[2] = {0};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        if (inquiry->arguments[1 + i])
            memory_peek(inquiry->tid, inquiry->arguments[1 + i], &sets[i], (limit + 7) / 8);
    }
    unsigned count = 0;
    int one = -1;
    for (size_t fd = 0; fd < limit; fd++) {
        if (FD_ISSET(fd, &sets[0]) || FD_ISSET(fd, &sets[1])) {
            count++;
            one = (int)fd;
        }
    }
    name_set(inquiry, count, one);
}

static void of_open(const struct inquiry *inquiry)
{
    memory_peek(inquiry->tid, inquiry->arguments[0], inquiry->object->text, OBJECT_SIZE - 1);
    char *end = inquiry->object->text + strlen(inquiry->object->text);
    memset(end, 0, (size_t)(inquiry->object->text + OBJECT_SIZE - end));
}

static void of_open_at(const struct inquiry *inquiry)
{
    struct inquiry rest = *inquiry;
    rest.arguments++;
    of_open(&rest);
}

/* An id from a process in another PID namespace is not ours, so only its children are believed. */
static void name_child(const struct inquiry *inquiry, int64_t asked)
{
    struct task_stat stat;
    if (asked <= 0 || !procfs_task_stat((uint32_t)asked, (uint32_t)asked, &stat) ||
        stat.parent != inquiry->pid) {
        char children[64], *rest;
        procfs_read(children, sizeof(children), "/proc/%u/task/%u/children", inquiry->pid,
                    inquiry->tid);
        int64_t only = strtol(children, &rest, 10);
        if (!only || rest[strspn(rest, " ")] ||
            !procfs_task_stat((uint32_t)only, (uint32_t)only, &stat)) {
            SAY(inquiry, asked > 0 ? "a child" : "any child");
            return;
        }
        asked = only;
    }
    SAY(inquiry, "%s (pid %u)", stat.name, (uint32_t)asked);
}

static void of_wait4(const struct inquiry *inquiry)
{
    name_child(inquiry, (int32_t)inquiry->arguments[0]);
}

static void of_waitid(const struct inquiry *inquiry)
{
    name_child(inquiry, (int)inquiry->arguments[0] == P_PID ? (int32_t)inquiry->arguments[1] : 0);
}

static bool is_sibling(const struct inquiry *inquiry, uint32_t tid, char name[TASK_NAME_SIZE + 1])
{
    return tid && procfs_read(name, TASK_NAME_SIZE + 1, "/proc/%u/task/%u/comm", inquiry->pid, tid);
}

/* A futex can be anything, so the whole of the mutex has to agree with the call. */
static struct awaited find_awaited(const struct inquiry *inquiry)
{
    struct {
        uint32_t lock, count, owner, users, kind;
    } mutex = {0};
    memory_peek(inquiry->tid, inquiry->arguments[0], &mutex, sizeof(mutex));
    int operation = (int)inquiry->arguments[1], command = operation & FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)inquiry->arguments[2];
    struct awaited awaited = {.timed = inquiry->arguments[3]};
    bool inherits = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
    bool locks = command == FUTEX_WAIT || (command == FUTEX_WAIT_BITSET && awaited.timed);
    bool plain = mutex.lock == MUTEX_CONTENDED && !(mutex.kind & ~MUTEX_PLAIN_KINDS);
    bool robust = mutex.kind & MUTEX_ROBUST && mutex.lock == (mutex.owner | FUTEX_WAITERS);
    if (inherits) {
        awaited.id = mutex.lock & FUTEX_TID_MASK;
    } else if (locks && mutex.lock == expected && mutex.users && (plain || robust)) {
        awaited.id = mutex.owner;
    } else if (!(operation & FUTEX_PRIVATE_FLAG) && mutex.lock == expected) {
        awaited.id = expected;
        awaited.joins = true;
    }
    return awaited.id <= HIGHEST_ID ? awaited : (struct awaited){0};
}

static void of_futex(const struct inquiry *inquiry)
{
    uint64_t address = inquiry->arguments[0];
    int operation = (int)inquiry->arguments[1], command = operation & FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)inquiry->arguments[2], words[MUTEX_OWNER + 1] = {0}, holder = 0;
    char name[TASK_NAME_SIZE + 1];
    inquiry->object->awaited = find_awaited(inquiry);
    /* The kernel clears a thread's id when it exits, and wakes that futex as a shared one. */
    if (!(operation & FUTEX_PRIVATE_FLAG) && expected > MUTEX_CONTENDED &&
        is_sibling(inquiry, expected, name)) {
        SAY(inquiry, "%s (thread %u)", name, expected);
        return;
    }
    inquiry->object->futex = address;
    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2) {
        memory_peek(inquiry->tid, address, words, sizeof(*words));
        holder = words[0] & FUTEX_TID_MASK;
    } else if (expected & FUTEX_WAITERS) { /* a robust mutex */
        holder = expected & FUTEX_TID_MASK;
    } else if (expected == MUTEX_CONTENDED) {
        memory_peek(inquiry->tid, address, words, sizeof(words));
        holder = words[0] == MUTEX_CONTENDED ? words[MUTEX_OWNER] : 0;
    }
    if (is_sibling(inquiry, holder, name))
        inquiry->object->holder = holder;
}

static void of_semaphore(const struct inquiry *inquiry)
{
    SAY(inquiry, "semaphore set %d", (int)inquiry->arguments[0]);
}

/* By name, since not every processor has every call. Each name is between blanks. */
static const struct {
    const char *calls;
    void (*describe)(const struct inquiry *inquiry);
} kinds[] = {
    {" futex ", of_futex},
    {" read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 recvfrom recvmsg"
     " recvmmsg sendto sendmsg sendmmsg accept accept4 connect epoll_wait epoll_pwait epoll_pwait2"
     " fsync fdatasync syncfs sync_file_range fallocate ftruncate flock fcntl ioctl getdents64"
     " fstat sendfile splice tee vmsplice copy_file_range readahead io_uring_enter"
     " mq_timedsend mq_timedreceive ",
     of_descriptor},
    {" poll ppoll ", of_poll},
    {" select pselect6 ", of_select},
    {" wait4 ", of_wait4},
    {" waitid ", of_waitid},
    {" open ", of_open},
    {" openat openat2 ", of_open_at},
    {" semop semtimedop ", of_semaphore},
};

void system_call_object(const struct system_call *call, uint32_t pid, uint32_t tid,
                        struct wait_object *object)
{
    memset(object, 0, sizeof(*object));
    if (!known_name(call))
        return;
    char word[CALL_NAME_SIZE + 2];
    (void)snprintf(word, sizeof(word), " %s ", known_name(call));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strstr(kinds[i].calls, word)) {
            kinds[i].describe(&(struct inquiry){call->arguments, pid, tid, object});
            return;
        }
    }
}
