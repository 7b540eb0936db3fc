#include "client/cli/tagger.h"

#include "common/io.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define LONGEST_LINE (64 * KIB)

struct tagger {
    int sources, ending;
    _Atomic unsigned open_count;
    GThread *thread;
};

struct source {
    int fd, destination;
    const char *tag;
    GString *pending;
};

/* False at its end, or if its lines have nowhere to go. */
static bool pass_on(struct source *source)
{
    char block[16 * KIB];
    ssize_t got = TEMP_FAILURE_RETRY(read(source->fd, block, sizeof(block)));
    GString *pending = g_string_append_len(source->pending, block, MAX(got, 0));
    bool has_line = memchr(block, '\n', (size_t)MAX(got, 0));
    if (pending->len && (got <= 0 || (!has_line && pending->len > LONGEST_LINE)))
        g_string_append_c(pending, '\n');
    g_autoptr(GString) lines = g_string_new(NULL);
    size_t done = 0;
    for (const char *end; (end = memchr(pending->str + done, '\n', pending->len - done));) {
        g_string_append(g_string_append(lines, source->tag), ": ");
        g_string_append_len(lines, pending->str + done, end + 1 - (pending->str + done));
        done = (size_t)(end + 1 - pending->str);
    }
    g_string_erase(pending, 0, (gssize)done);
    return write_waiting(source->destination, lines->str, lines->len) && got > 0;
}

static void *run(void *context)
{
    struct tagger *tagger = context;
    for (bool ending = false; !ending || tagger->open_count;) {
        struct epoll_event event;
        if (epoll_wait(tagger->sources, &event, 1, -1) < 1)
            continue;
        struct source *source = event.data.ptr;
        ending |= !source;
        if (!source || pass_on(source))
            continue;
        epoll_ctl(tagger->sources, EPOLL_CTL_DEL, source->fd, NULL);
        close(source->fd);
        g_string_free(source->pending, true);
        free(source);
        tagger->open_count--;
    }
    return NULL;
}

struct error *tagger_create(struct tagger **tagger)
{
    AUTO_CLOSE int sources = epoll_create1(EPOLL_CLOEXEC), ending = eventfd(0, EFD_CLOEXEC);
    struct epoll_event once = {.events = EPOLLIN | EPOLLONESHOT};
    if (epoll_ctl(sources, EPOLL_CTL_ADD, ending, &once) < 0)
        return error_errno("cannot watch the commands' output");
    *tagger = NEW(struct tagger);
    (*tagger)->sources = take_fd(&sources);
    (*tagger)->ending = take_fd(&ending);
    (*tagger)->thread = g_thread_new("tagger", run, *tagger);
    return NULL;
}

int tagger_open(struct tagger *tagger, const char *tag, int destination)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    struct source *source = NEW(struct source);
    *source = (struct source){ends[0], destination, tag, g_string_new(NULL)};
    tagger->open_count++;
    epoll_ctl(tagger->sources, EPOLL_CTL_ADD, ends[0],
              &(struct epoll_event){.events = EPOLLIN, .data.ptr = source});
    return ends[1];
}

void tagger_destroy(struct tagger *tagger)
{
    if (!tagger)
        return;
    eventfd_write(tagger->ending, 1);
    g_thread_join(tagger->thread);
    close(tagger->sources);
    close(tagger->ending);
    free(tagger);
}
