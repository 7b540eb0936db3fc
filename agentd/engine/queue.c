#include "agentd/engine/queue.h"

#include "common/clock.h"

#include <pthread.h>
#include <sys/eventfd.h>

/* Two buffers change places, so that in the usual case only their first pages are ever touched. */
#define SAMPLE_ROOM (3 * MIB)
#define DEFINITION_ROOM (SAMPLE_ROOM + MIB)
#define CAPACITY (DEFINITION_ROOM + sizeof(struct record))
#define WAKE_AT (384 * KIB)
#define PROMPT_NS (20 * NS_PER_MS)

struct queue {
    pthread_mutex_t lock;
    uint8_t *filling, *spare;
    size_t used;
    struct record shed; /* a loss that has yet to be added, if it has a time */
    bool urgent, woken, prompt;
    int wake_fd;
    record_fn *observer;
    void *context;
    struct stack_tops tops;
    struct captor captor;
};

struct error *queue_create(struct queue **queue)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return error_errno("cannot create an eventfd");
    *queue = NEW(struct queue);
    **queue = (struct queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .filling = xrealloc(NULL, 1, CAPACITY),
                             .spare = xrealloc(NULL, 1, CAPACITY),
                             .wake_fd = wake_fd};
    return NULL;
}

void queue_destroy(struct queue *queue)
{
    if (!queue)
        return;
    close(queue->wake_fd);
    free(queue->filling);
    free(queue->spare);
    free(queue);
}

void queue_observe(struct queue *queue, record_fn *observer, void *context)
{
    queue->observer = observer;
    queue->context = context;
}

void queue_open(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
}

void queue_close(struct queue *queue)
{
    const struct record *oldest = (const struct record *)queue->filling;
    queue->urgent |= queue->prompt && queue->used && oldest->time_ns + PROMPT_NS < now_ns();
    bool wake = !queue->woken && (queue->urgent || queue->used >= WAKE_AT);
    queue->woken |= wake;
    pthread_mutex_unlock(&queue->lock);
    if (wake)
        eventfd_write(queue->wake_fd, 1);
}

static struct record *append(struct queue *queue, const struct record *record, size_t size)
{
    struct record *copy = (struct record *)(queue->filling + queue->used);
    *copy = *record;
    copy->size = (uint32_t)size;
    queue->used += size;
    return copy;
}

static void shed(struct queue *queue, const struct record *record)
{
    struct record *loss = &queue->shed;
    if (!loss->time_ns)
        *loss = (struct record){
            .type = RECORD_LOSS,
            .loss = {.cause = PB__LOSS_CAUSE__LOSS_CAUSE_QUEUE, .since_ns = record->time_ns}};
    loss->time_ns = record->time_ns;
    loss->loss.definitions |= record->type != RECORD_SAMPLE;
    loss->loss.samples +=
        record->type == RECORD_LOSS ? record->loss.samples : record->type == RECORD_SAMPLE;
}

struct record *queue_add(struct queue *queue, const struct record *record, size_t tail_size)
{
    if (queue->observer)
        queue->observer(queue->context, record);
    if (record->type == RECORD_SWITCH)
        return NULL;
    size_t size = sizeof(*record) + roundup(tail_size, sizeof(uint64_t));
    if (queue->used + size > (record->type == RECORD_SAMPLE ? SAMPLE_ROOM : DEFINITION_ROOM)) {
        shed(queue, record);
        return NULL;
    }
    /* A newly mapped file must be opened before it can be deleted, and an exit may end the run. */
    queue->urgent |=
        record->type == RECORD_MAP || (record->type == RECORD_EXIT && record->pid == record->tid);
    return append(queue, record, size);
}

void queue_hurry(struct queue *queue)
{
    queue->urgent = true;
}

void queue_set_prompt(struct queue *queue, bool prompt)
{
    queue_open(queue);
    queue->prompt = prompt;
    queue_close(queue);
}

bool queue_is_crowded(const struct queue *queue)
{
    return queue->used > SAMPLE_ROOM / 3;
}

struct stack_tops *queue_stack_tops(struct queue *queue)
{
    return &queue->tops;
}

struct captor *queue_captor(struct queue *queue)
{
    return &queue->captor;
}

int queue_fd(const struct queue *queue)
{
    return queue->wake_fd;
}

void queue_consume(struct queue *queue, record_fn *each, void *context)
{
    eventfd_t ignored;
    eventfd_read(queue->wake_fd, &ignored);

    pthread_mutex_lock(&queue->lock);
    if (queue->shed.time_ns)
        append(queue, &queue->shed, sizeof(queue->shed));
    uint8_t *records = queue->filling;
    size_t size = queue->used;
    queue->filling = queue->spare;
    queue->spare = records;
    queue->used = queue->shed.time_ns = 0;
    queue->urgent = queue->woken = false;
    pthread_mutex_unlock(&queue->lock);

    for (size_t at = 0; at < size;) {
        const struct record *record = (const struct record *)(records + at);
        each(context, record);
        at += record->size;
    }
}
