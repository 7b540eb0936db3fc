#include "client/store/cache.h"

#include "client/store/cache_limit.h"
#include "client/store/draft.h"
#include "common/io.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define YEAR_2000 946684800

char *cache_directory(const char *part)
{
    g_autofree char *path = g_build_filename(g_get_user_cache_dir(), "sonde", part, NULL);
    struct stat status;
    /* Under sudo the path may lead into a cache that someone else can write. */
    bool usable = g_path_is_absolute(path) && g_mkdir_with_parents(path, 0700) == 0 &&
                  stat(path, &status) == 0 && status.st_uid == geteuid() &&
                  !(status.st_mode & (S_IWGRP | S_IWOTH));
    return usable ? TAKE(path) : NULL;
}

static int open_files(void)
{
    g_autofree char *path = cache_directory("files");
    return path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

/* The size is part of it because a power cut can keep a file's times and lose its data. */
static time_t seal_for(const struct stat *status)
{
    return YEAR_2000 + status->st_size % 999983;
}

static bool is_sealed(const struct stat *status)
{
    return status->st_mtim.tv_sec == seal_for(status) && !status->st_mtim.tv_nsec &&
           status->st_uid == geteuid() && !(status->st_mode & 0222);
}

void cache_seal(int fd)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && fchmod(fd, 0400) == 0)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = seal_for(&status)}});
}

bool cache_verify(int fd, const struct digest *digest)
{
    AUTO_CLOSE int files = open_files();
    struct digest_hex name = digest_hex(digest);
    struct stat status, entry;
    bool cached = fstat(fd, &status) == 0 &&
                  fstatat(files, name.text, &entry, AT_SYMLINK_NOFOLLOW) == 0 &&
                  entry.st_dev == status.st_dev && entry.st_ino == status.st_ino;
    if (cached && is_sealed(&status))
        return true;

    struct digest actual;
    struct error *error = digest_of_file(fd, &actual);
    bool sound = !error && digest_equal(&actual, digest);
    error_destroy(error);
    if (cached && sound)
        cache_seal(fd);
    else if (cached)
        unlinkat(files, name.text, 0);
    return sound;
}

int cache_open_file(const struct digest *digest)
{
    AUTO_CLOSE int files = open_files();
    AUTO_CLOSE int fd = open_regular(files, digest_hex(digest).text);
    return fd >= 0 && cache_verify(fd, digest) ? take_fd(&fd) : -1;
}

/* Puts the file that is open at `fd`, and is `name` in `from`, into `to`: as a link or a copy. */
static bool share(int fd, int from, const char *name, int to)
{
    AUTO(draft_deinit) struct draft draft;
    if (!draft_link(&draft, to, from, name)) {
        if (!draft_create(&draft, to))
            return false;
        off_t at = 0;
        ssize_t sent;
        while ((sent = TEMP_FAILURE_RETRY(sendfile(draft.fd, fd, &at, 1024 * MIB))) > 0)
            continue;
        if (sent < 0)
            return false;
        cache_seal(draft.fd);
    }
    return draft_publish(&draft, to, name);
}

bool cache_give(int fd, const struct digest *digest, int directory)
{
    AUTO_CLOSE int files = open_files();
    return share(fd, files, digest_hex(digest).text, directory);
}

void cache_keep(int directory, const struct digest *digest)
{
    struct digest_hex name = digest_hex(digest);
    AUTO_CLOSE int files = open_files();
    AUTO_CLOSE int present = cache_open_file(digest);
    AUTO_CLOSE int fd = open_regular(directory, name.text);
    if (files >= 0 && fd >= 0 && present < 0 && share(fd, directory, name.text, files))
        cache_note_growth((uint64_t)MAX(lseek(fd, 0, SEEK_END), 0));
}
