#include "agentd/serve/tasks/task_area.h"

#include "agentd/host/scratch.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define AREA_SIZE sizeof(struct sonde_area)
/* A program that rings without end gets only so much of the agent's time. */
#define BELL_REST_US 500
#define LEASE_NS (60 * NS_PER_S)
#define BELL_STACK (128 * KIB)

int task_area_create(int directory)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur < AREA_SIZE)
        return -1;
    AUTO_CLOSE int fd = scratch_file(directory);
    uint64_t magic = SONDE_MAGIC;
    if (ftruncate(fd, AREA_SIZE) < 0 || pwrite(fd, &magic, sizeof(magic), 0) < 0)
        return -1;
    return take_fd(&fd);
}

bool task_area_is_marker(const struct region *region)
{
    return strcmp(region->path, "/memfd:" SONDE_AREA_NAME " (deleted)") == 0;
}

static void clear(int fd, size_t offset, size_t size)
{
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/* The descriptor could be any file, which root must not write to. Only a memfd has these seals. */
struct error *task_area_claim(uint32_t tid, const struct region *marker, int *claimed)
{
    AUTO_FREE char *theirs =
        xasprintf("/proc/%u/fd/%u", tid, (unsigned)(marker->offset / SONDE_MARKER_UNIT));
    AUTO_CLOSE int place = open(theirs, O_PATH | O_CLOEXEC);
    struct stat status;
    if (place < 0 || fstat(place, &status) < 0)
        return error_errno("cannot open their memory");
    AUTO_FREE char *ours = xasprintf("/proc/self/fd/%d", place);
    bool plausible = S_ISREG(status.st_mode) && status.st_ino == marker->inode && !status.st_nlink;
    AUTO_CLOSE int fd = plausible ? open(ours, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SONDE_AREA_SEALS) != SONDE_AREA_SEALS)
        return error_new("it has closed the descriptor of their memory");
    uint64_t magic = 0;
    if (status.st_size != AREA_SIZE || pread(fd, &magic, sizeof(magic), 0) < 0 ||
        magic != SONDE_MAGIC)
        return error_new("it was built with the sonde.h of another release");
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return error_new("another recording has them");
    size_t owners = offsetof(struct sonde_area, owners), slots = offsetof(struct sonde_area, slots);
    clear(fd, owners, offsetof(struct sonde_area, orders) - owners);
    clear(fd, slots, AREA_SIZE - slots);
    *claimed = take_fd(&fd);
    return NULL;
}

static void destroy(struct task_area *area)
{
    munmap(area->shared, AREA_SIZE);
    close(area->fd);
    free(area);
}

/* It ends by itself and frees the area, since a program can keep it from being woken. */
static void *answer_bell(void *context)
{
    struct task_area *area = context;
    uint32_t *bell = &area->shared->head.bell;
    while (!SONDE_LOAD(area->closing)) {
        syscall(SYS_futex, bell, FUTEX_WAIT, 0, &(struct timespec){.tv_sec = 60}, NULL, 0);
        if (__atomic_exchange_n(bell, 0, __ATOMIC_SEQ_CST))
            eventfd_write(area->bell_fd, 1);
        usleep(BELL_REST_US);
    }
    destroy(area);
    return NULL;
}

static bool start_bell(struct task_area *area)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setstacksize(&attributes, BELL_STACK);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool started = pthread_create(&thread, &attributes, answer_bell, area) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void task_area_renew(struct task_area *area)
{
    SONDE_STORE(area->shared->head.lease_ns, now_ns() + LEASE_NS);
    SONDE_STORE(area->shared->head.listening, 1);
}

struct task_area *task_area_listen(int fd, int bell_fd)
{
    struct task_area *area = NEW(struct task_area);
    *area = (struct task_area){.shared =
                                   mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0),
                               .fd = fd,
                               .bell_fd = bell_fd};
    if (area->shared == MAP_FAILED || !start_bell(area)) {
        destroy(area);
        return NULL;
    }
    madvise(area->shared, AREA_SIZE, MADV_DONTFORK);
    SONDE_STORE(area->shared->head.paused_since_ns, 0);
    task_area_renew(area);
    return area;
}

void task_area_clear_slot(struct task_area *area, size_t index)
{
    struct sonde_slot *slot = &area->shared->slots[index];
    if (slot->tallied)
        memset(slot->tallies, 0, sizeof(slot->tallies));
    memset(slot, 0, offsetof(struct sonde_slot, spans));
    clear(area->fd, (size_t)((char *)slot - (char *)area->shared), sizeof(*slot));
    SONDE_STORE(area->shared->owners[index], 0);
}

void task_area_close(struct task_area *area)
{
    uint32_t *bell = &area->shared->head.bell;
    SONDE_STORE(area->shared->head.listening, 0);
    flock(area->fd, LOCK_UN);
    SONDE_STORE(area->closing, true); /* from here on it may be gone */
    syscall(SYS_futex, bell, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}
