#include "agentd/session/keepsake.h"

#include "common/channels.h"
#include "common/io.h"

#include <fcntl.h>
#include <stdio.h>

/* Two files take turns, so from one to two times this is kept. */
#define FILE_BYTES (512 * KIB)
#define NEWER "output"
#define OLDER "output.1"
#define STATUS "status"
#define PIECE (64 * KIB)
/* A pipe holds at most this many; any more come from a writer that was left behind. */
#define LAST_PIECES 16

struct keepsake {
    int directory, pipe, file;
    size_t size;
};

static int create(const struct keepsake *keepsake, const char *name)
{
    return openat(keepsake->directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

/* The command is never held up: on a full disk its output is dropped. */
static bool take_output(struct keepsake *keepsake)
{
    char bytes[PIECE];
    ssize_t got = read(keepsake->pipe, bytes, sizeof(bytes));
    if (got <= 0)
        return false;
    if (keepsake->size >= FILE_BYTES) {
        renameat(keepsake->directory, NEWER, keepsake->directory, OLDER);
        close_fd(&keepsake->file);
        keepsake->file = create(keepsake, NEWER);
        keepsake->size = 0;
    }
    keepsake->size += write_all(keepsake->file, bytes, (size_t)got) ? (size_t)got : 0;
    return true;
}

static void on_output(int fd, short what, void *context)
{
    take_output(context);
}

struct error *keepsake_create(struct event_base *base, int spool_directory, struct keepsake **out)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno("cannot create a pipe");
    dup3(ends[1], SHARED_STDIO_FD + STDOUT_FILENO, O_CLOEXEC);
    dup3(ends[1], SHARED_STDIO_FD + STDERR_FILENO, O_CLOEXEC);
    close(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    struct keepsake *keepsake = *out = NEW(struct keepsake);
    *keepsake = (struct keepsake){.directory = spool_directory, .pipe = ends[0]};
    keepsake->file = create(keepsake, NEWER);
    event_add(event_new(base, ends[0], EV_READ | EV_PERSIST, on_output, keepsake), NULL);
    return NULL;
}

void keepsake_finish(struct keepsake *keepsake, uint32_t status)
{
    for (int i = 0; i < LAST_PIECES && take_output(keepsake); i++)
        continue;
    AUTO_CLOSE int fd = create(keepsake, STATUS);
    (void)!write(fd, &(uint8_t){(uint8_t)status}, 1);
}

void keepsake_send(int spool_directory, struct evbuffer *link)
{
    /* The status first: once it is there, so is all the output. */
    AUTO_CLOSE int ended = open_regular(spool_directory, STATUS);
    uint8_t status;
    bool exited = read_all_at(ended, &status, 1, 0);
    AUTO_CLOSE int older = open_regular(spool_directory, OLDER);
    AUTO_CLOSE int newer = open_regular(spool_directory, NEWER);
    size_t most = FILE_BYTES + PIECE;
    AUTO_FREE uint8_t *bytes = xrealloc(NULL, 2, most);
    ssize_t first = read(older, bytes, most);
    first = MAX(first, 0);
    ssize_t second = read(newer, bytes + first, most);
    size_t size = (size_t)(first + MAX(second, 0));
    if (size)
        wire_put(link, MESSAGE(OUTPUT, .output = {size, bytes}));
    Pb__Exit exit = PB__EXIT__INIT;
    exit.status = exited ? status : 0;
    if (exited)
        wire_put(link, MESSAGE(EXIT, .exit = &exit));
}
