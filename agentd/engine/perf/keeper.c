#include "agentd/engine/perf/keeper.h"

#include "agentd/host/limits.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define ANSWER_WITHIN_MS 5000

enum order {
    ORDER_SUM,
    ORDER_DISABLE,
    ORDER_CLOSE
};

static void sum_held(const struct keeper *keeper)
{
    VEC_FOREACH(kept, &keeper->held) {
        uint64_t values[3];
        if (!kept->slot || read(kept->fd, values, sizeof(values)) != sizeof(values))
            continue;
        keeper->sums[kept->slot - 1].count += values[0];
        keeper->sums[kept->slot - 1].running_ns += values[1];
    }
}

static void obey(struct keeper *keeper, enum order order)
{
    if (order == ORDER_SUM) {
        sum_held(keeper);
        return;
    }
    size_t count = 0;
    VEC_FOREACH(kept, &keeper->held) {
        if (kept->optional && order == ORDER_CLOSE) {
            close(kept->fd);
            continue;
        }
        /* Twice, since a fork that was under way may have copied the event as it was before. */
        for (int pass = 0; kept->optional && pass < 2; pass++)
            ioctl(kept->fd, PERF_EVENT_IOC_DISABLE, 0);
        keeper->held.items[count++] = *kept;
    }
    keeper->held.count = count;
}

/* The agent has threads, so only plain system calls are safe here. */
static _Noreturn void hold(struct keeper *keeper, const bool *wanted, int fd_limit, int lifeline)
{
    for (int fd = 0; fd < fd_limit; fd++) {
        if (!wanted[fd])
            close(fd);
    }
    prctl(PR_SET_NAME, "sonde-keeper");
    char byte;
    while (TEMP_FAILURE_RETRY(read(lifeline, &byte, 1)) > 0) {
        obey(keeper, (enum order)byte);
        send(lifeline, &byte, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

static void close_held(struct keeper *keeper)
{
    VEC_FOREACH(kept, &keeper->held)
        close(kept->fd);
    keeper->held.count = 0;
}

static int descriptor_limit(void)
{
    struct rlimit limit = limit_get(RLIMIT_NOFILE);
    return (int)MIN(limit.rlim_cur, MIB);
}

static struct error *hand_off(struct keeper *keeper)
{
    int lifeline[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline) < 0)
        return error_errno("cannot create a socket");
    int fd_limit = descriptor_limit();
    AUTO_FREE bool *wanted = xcalloc((size_t)fd_limit, sizeof(bool));
    VEC_FOREACH(kept, &keeper->held)
        wanted[kept->fd] = true;
    wanted[lifeline[0]] = true;
    pid_t pid = fork();
    if (pid == 0)
        hold(keeper, wanted, fd_limit, lifeline[0]);
    struct error *error =
        pid < 0 ? error_errno("cannot start a process to hold descriptors") : NULL;
    close(lifeline[0]);
    if (error) {
        close(lifeline[1]);
        return error;
    }
    VEC_PUSH(&keeper->children, (struct keeper_child){pid, lifeline[1]});
    close_held(keeper);
    return NULL;
}

static struct error *keep(struct keeper *keeper, struct kept kept)
{
    /* Two generations of events and the mapped files share the table. */
    if (!keeper->limit)
        keeper->limit = (size_t)descriptor_limit() / 3;
    VEC_PUSH(&keeper->held, kept);
    return keeper->held.count < keeper->limit ? NULL : hand_off(keeper);
}

struct error *keeper_add(struct keeper *keeper, int fd)
{
    return keep(keeper, (struct kept){.fd = fd});
}

struct error *keeper_add_optional(struct keeper *keeper, int fd)
{
    return keep(keeper, (struct kept){.fd = fd, .optional = true});
}

static size_t sums_size(const struct keeper *keeper)
{
    return keeper->slot_count * sizeof(*keeper->sums);
}

struct error *keeper_add_counter(struct keeper *keeper, int fd, size_t slot)
{
    if (!keeper->sums)
        keeper->sums = mmap(NULL, sums_size(keeper), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (keeper->sums == MAP_FAILED)
        abort();
    return keep(keeper, (struct kept){.fd = fd, .slot = (uint32_t)slot + 1});
}

static void give_order(struct keeper *keeper, enum order order)
{
    obey(keeper, order);
    VEC_FOREACH(child, &keeper->children) {
        char byte = (char)order;
        struct pollfd answer = {child->lifeline, POLLIN, 0};
        keeper->silent = keeper->silent || send(child->lifeline, &byte, 1, MSG_NOSIGNAL) != 1 ||
                         TEMP_FAILURE_RETRY(poll(&answer, 1, ANSWER_WITHIN_MS)) != 1 ||
                         read(child->lifeline, &byte, 1) != 1;
    }
}

const struct reading *keeper_read(struct keeper *keeper)
{
    if (!keeper->sums || keeper->silent)
        return NULL;
    memset(keeper->sums, 0, sums_size(keeper));
    give_order(keeper, ORDER_SUM);
    return keeper->silent ? NULL : keeper->sums;
}

void keeper_silence_optional(struct keeper *keeper, bool for_good)
{
    give_order(keeper, for_good ? ORDER_CLOSE : ORDER_DISABLE);
}

void keeper_deinit(struct keeper *keeper)
{
    VEC_FOREACH(child, &keeper->children) {
        close(child->lifeline);
        kill(child->pid, SIGKILL); /* it may have been stopped */
    }
    close_held(keeper);
    VEC_FOREACH(child, &keeper->children)
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    if (keeper->sums)
        munmap(TAKE(keeper->sums), sums_size(keeper));
    VEC_DEINIT(&keeper->held);
    VEC_DEINIT(&keeper->children);
}
