#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

bool write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (wrote < 0)
            return false;
        done += (size_t)wrote;
    }
    return true;
}

bool write_waiting(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        ssize_t wrote = write(fd, (const char *)bytes + done, size - done);
        if (wrote < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        done += (size_t)MAX(wrote, 0);
    }
    return true;
}

bool read_all_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
        if (got == 0)
            errno = EIO;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

int open_regular(int directory, const char *path)
{
    struct stat status;
    if (fstatat(directory, path, &status, 0) < 0)
        return -1;
    if (S_ISREG(status.st_mode)) {
        /* The path may have changed hands since the first look. */
        AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd < 0)
            return -1;
        if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
            return take_fd(&fd);
    }
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return -1;
}

uint32_t shell_status(int raw)
{
    return (uint32_t)(WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw));
}
