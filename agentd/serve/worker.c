#include "agentd/serve/worker.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#define NICENESS 10

struct jobs {
    struct job *first, *last;
};

struct worker {
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    struct jobs waiting, done;
    int done_fd;
    struct event *done_event;
};

static void push(struct jobs *jobs, struct job *job)
{
    job->next = NULL;
    *(jobs->first ? &jobs->last->next : &jobs->first) = job;
    jobs->last = job;
}

static void *work(void *context)
{
    struct worker *worker = context;
    /* On Linux this is for the calling thread alone. The profiled program comes first. */
    setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
    for (;;) {
        pthread_mutex_lock(&worker->lock);
        while (!worker->waiting.first)
            pthread_cond_wait(&worker->submitted, &worker->lock);
        struct job *job = worker->waiting.first;
        worker->waiting.first = job->next;
        pthread_mutex_unlock(&worker->lock);

        job->run(job);

        pthread_mutex_lock(&worker->lock);
        push(&worker->done, job);
        pthread_mutex_unlock(&worker->lock);
        eventfd_write(worker->done_fd, 1);
    }
    return NULL;
}

static void on_done(int fd, short what, void *context)
{
    struct worker *worker = context;
    eventfd_t ignored;
    eventfd_read(fd, &ignored);
    pthread_mutex_lock(&worker->lock);
    struct job *job = TAKE(worker->done.first);
    pthread_mutex_unlock(&worker->lock);
    while (job) {
        struct job *next = job->next;
        job->finish(job);
        job = next;
    }
}

struct error *worker_start(struct event_base *base, struct worker **out)
{
    AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_errno("cannot create an eventfd");
    AUTO_FREE struct worker *worker = NEW(struct worker);
    *worker = (struct worker){
        .lock = PTHREAD_MUTEX_INITIALIZER, .submitted = PTHREAD_COND_INITIALIZER, .done_fd = fd};
    pthread_t thread;
    errno = pthread_create(&thread, NULL, work, worker);
    if (errno)
        return error_errno("cannot start a thread");
    worker->done_event = event_new(base, take_fd(&fd), EV_READ | EV_PERSIST, on_done, worker);
    event_add(worker->done_event, NULL);
    *out = TAKE(worker);
    return NULL;
}

void worker_submit(struct worker *worker, struct job *job)
{
    pthread_mutex_lock(&worker->lock);
    push(&worker->waiting, job);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->submitted);
}
