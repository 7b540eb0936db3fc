#include "agentd/session/rendezvous.h"

#include "agentd/spool/reader.h"
#include "agentd/spool/spool.h"
#include "common/wire.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define PREFIX "session-"
#define SPOOL_PREFIX "spool-"
#define BACKLOG 64
#define LOCK_TRIES 200
#define LOCK_RETRY_US 5000

/* An address holds 108 bytes, and the directory's own path may be longer. */
static struct sockaddr_un address_of(int directory, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" PREFIX "%s",
                   directory, name);
    return address;
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static uid_t user_of(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer.uid;
}

int rendezvous_connect(int directory, const char *name)
{
    struct sockaddr_un address = address_of(directory, name);
    struct stat status;
    int fd = open_socket();
    int code = connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0   ? errno
               : fstat(directory, &status) < 0 || user_of(fd) != status.st_uid ? EPERM
                                                                               : 0;
    if (code)
        close_fd(&fd);
    errno = code;
    return fd;
}

void rendezvous_leave(int directory, const char *name)
{
    unlink(address_of(directory, name).sun_path);
}

/*
 * A socket refuses connections when its session has died, but also just before it listens, so both
 * happen under this lock. A holder that has been stopped is waited for only so long.
 */
static int lock(int directory)
{
    int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++)
        usleep(LOCK_RETRY_US);
    return fd;
}

static bool is_alive(int directory, const char *name)
{
    AUTO_CLOSE int fd = rendezvous_connect(directory, name);
    bool alive = fd >= 0 || errno == EAGAIN;
    if (!alive && errno == ECONNREFUSED)
        rendezvous_leave(directory, name);
    return alive;
}

/* For a session that has died. A spool with nothing in it is removed. */
static bool keeps_spool(int directory, const char *name)
{
    AUTO_CLOSE int spool = rendezvous_open_spool(directory, name);
    if (spool < 0)
        return false;
    AUTO(spool_reader_deinit) struct spool_reader reader;
    spool_reader_open(&reader, spool, SPOOL_LAST_PIECE);
    if (!reader.header)
        rendezvous_remove_spool(directory, name);
    return reader.header;
}

struct error *rendezvous_listen(int directory, const char *name, int *listener)
{
    TRY(wire_check_session_name(name));
    AUTO_CLOSE int locked = lock(directory);
    if (is_alive(directory, name))
        return error_new("a session called %s is already running on the target; choose another "
                         "name, or end it with `sonde session stop --session %s`",
                         name, name);
    if (keeps_spool(directory, name))
        return error_new("an earlier session called %s is still on the target; choose another "
                         "name, or use `sonde session fetch` or `remove` with --session %s",
                         name, name);
    struct sockaddr_un address = address_of(directory, name);
    AUTO_CLOSE int fd = open_socket();
    fchmod(fd, 0600);
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0)
        return error_advise(error_errno("cannot create the session's socket"),
                            "set TMPDIR on the target to a directory on a local disk");
    *listener = take_fd(&fd);
    return NULL;
}

int rendezvous_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (user_of(fd) != geteuid() && user_of(fd) != 0)
        close_fd(&fd);
    return fd;
}

bool rendezvous_is_alive(int directory, const char *name)
{
    AUTO_CLOSE int locked = lock(directory);
    return is_alive(directory, name);
}

bool rendezvous_has_remains(int directory, const char *name)
{
    AUTO_CLOSE int locked = lock(directory);
    return !is_alive(directory, name) && keeps_spool(directory, name);
}

char *rendezvous_spool_name(const char *name)
{
    return xasprintf(SPOOL_PREFIX "%s", name);
}

int rendezvous_open_spool(int directory, const char *name)
{
    AUTO_FREE char *spool = rendezvous_spool_name(name);
    return openat(directory, spool, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void rendezvous_remove_spool(int directory, const char *name)
{
    AUTO_FREE char *spool = rendezvous_spool_name(name);
    spool_remove(directory, spool);
}

static const char *after_prefix(const char *file, const char *prefix)
{
    return strncmp(file, prefix, strlen(prefix)) == 0 ? file + strlen(prefix) : NULL;
}

void rendezvous_list(int directory, sighting_list *sightings)
{
    AUTO_CLOSE int locked = lock(directory);
    struct dirent **entries = NULL;
    int count = scandirat(directory, ".", &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        const char *socket = after_prefix(entries[i]->d_name, PREFIX);
        const char *name = socket ?: after_prefix(entries[i]->d_name, SPOOL_PREFIX);
        bool alive = name && is_alive(directory, name);
        if (socket ? alive : name && !alive && keeps_spool(directory, name)) {
            AUTO_CLOSE int spool = rendezvous_open_spool(directory, name);
            VEC_PUSH(sightings, {directory, xstrdup(name), alive, spool >= 0});
        }
        free(entries[i]);
    }
    free(entries);
}
