#include "agentd/engine/perf/perf_capture.h"

#include "agentd/host/punctual.h"
#include "common/clock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

/* How long the kernel can take from a sample to the switch, if it switches at once. */
#define PROMPT_NS (100 * NS_PER_US)
/* A real-time thread waits only for the kernel or the hypervisor, and so does the sampled one. */
#define REAL_TIME_PROMPT_NS (10 * NS_PER_MS)
/* Any more was spent waiting for the CPU. */
#define LONGEST_CAPTURE_NS (500 * NS_PER_US)

struct post {
    struct perf_capture *capture;
    size_t index;
    pthread_t thread;
    sem_t placed; /* after this, the next two stay as they are */
    bool is_bound;
    uint64_t real_time_ns; /* since when it has had that priority, or UINT64_MAX */
    bool wants_reader;
};

struct perf_capture {
    const struct perf_rings *rings;
    const struct perf_parser *parser;
    int wake_fd, stop_fd;
    size_t count;
    struct post posts[];
};

/* Whether the sample woke this thread, and this thread then took the CPU by right. */
static bool has_priority(const struct post *post, const struct moment *moment)
{
    const struct generation *waking = &post->capture->parser->current;
    if (moment->time_ns < post->real_time_ns ||
        moment->time_ns < __atomic_load_n(&waking->since_ns, __ATOMIC_RELAXED))
        return false;
    return !punctual_insists(moment->tid);
}

static void take(void *context, struct ring_record *record)
{
    struct post *post = context;
    const struct perf_parser *parser = post->capture->parser;
    /* A new interpreter's samples have no frames until its mapping has been seen. */
    post->wants_reader |= record->header.type == PERF_RECORD_MMAP2;
    struct moment moment;
    if (record->header.type != PERF_RECORD_SAMPLE || !post->is_bound ||
        !perf_parse_moment(parser, record, &moment))
        return;
    bool by_right = has_priority(post, &moment);
    moment.deadline_ns = moment.time_ns + (by_right ? REAL_TIME_PROMPT_NS : PROMPT_NS);
    /* A system call may go on to write to the stack, so it is spared the check where it can be. */
    moment.needs_witness =
        !by_right || (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    struct captor *captor = queue_captor(parser->queue);
    uint64_t before = now_ns();
    captor_take(captor, &moment);
    uint64_t cost_ns = now_ns() - before;
    captor->cost_ns += MIN(cost_ns, LONGEST_CAPTURE_NS);
}

static void *stand_by(void *context)
{
    struct post *post = context;
    const struct perf_capture *capture = post->capture;
    const struct ring *ring = &capture->rings->rings[post->index];
    prctl(PR_SET_NAME, "sonde-capture");
    TEMP_FAILURE_RETRY(sem_wait(&post->placed));
    punctual_ask();

    struct pollfd fds[] = {{capture->rings->owners[post->index], POLLIN, 0},
                           {capture->stop_fd, POLLIN, 0}};
    for (uint64_t seen = 0, woken_at = 0; !fds[1].revents;) {
        poll(fds, COUNT_OF(fds), -1);
        post->wants_reader = false;
        uint64_t tail = ring_preview(ring, &seen, take, post);
        if (post->wants_reader || seen - MAX(tail, woken_at) >= capture->rings->watermark) {
            woken_at = seen;
            eventfd_write(capture->wake_fd, 1);
        }
    }
    return NULL;
}

static bool bind_to(const struct post *post, unsigned cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return pthread_setaffinity_np(post->thread, sizeof(only), &only) == 0;
}

struct perf_capture *perf_capture_start(const struct perf_rings *rings,
                                        const struct perf_parser *parser, int wake_fd)
{
    struct perf_capture *capture =
        xcalloc(1, sizeof(*capture) + rings->count * sizeof(struct post));
    *capture = (struct perf_capture){rings, parser, wake_fd, eventfd(0, EFD_CLOEXEC), 0};
    for (; capture->count < rings->count; capture->count++) {
        struct post *post = &capture->posts[capture->count];
        *post =
            (struct post){.capture = capture, .index = capture->count, .real_time_ns = UINT64_MAX};
        sem_init(&post->placed, 0, 0);
        if (capture->stop_fd < 0 || pthread_create(&post->thread, NULL, stand_by, post) != 0) {
            perf_capture_stop(capture);
            return NULL;
        }
        post->is_bound = bind_to(post, rings->rings[post->index].cpu);
        if (post->is_bound && punctual_insist(post->thread))
            post->real_time_ns = now_ns();
        sem_post(&post->placed);
    }
    return capture;
}

void perf_capture_stop(struct perf_capture *capture)
{
    if (!capture)
        return;
    eventfd_write(capture->stop_fd, 1);
    for (size_t i = 0; i < capture->count; i++) {
        /* A real-time program may never leave it a turn on its own CPU. */
        bind_to(&capture->posts[i], (unsigned)sched_getcpu());
        pthread_join(capture->posts[i].thread, NULL);
    }
    close_fd(&capture->stop_fd);
    free(capture);
}
