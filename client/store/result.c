/* The result's directory and the safe way into it. archive.c has the files that it archives. */
#include "client/store/result.h"

#include "client/store/draft.h"
#include "client/store/pack.h"
#include "client/store/temporary.h"
#include "common/io.h"
#include "common/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define MEMBER_LIMIT ((off_t)64 << 30)

int result_open_directory(const struct result *result, const char *path, bool create)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", 0);
    int directory = fcntl(result->directory, F_DUPFD_CLOEXEC, 0);
    for (char **part = parts; *part && directory >= 0; part++) {
        AUTO_CLOSE int parent = directory;
        if (create && mkdirat(parent, *part, 0700) < 0 && errno != EEXIST)
            return -1;
        directory = openat(parent, *part, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return directory;
}

/* A file that is nearly all holes costs nothing to send and hours to read. */
static bool has_honest_size(const struct stat *status)
{
    return status->st_size <= MEMBER_LIMIT && (status->st_size <= (off_t)(256 * MIB) ||
                                               status->st_blocks * 512 > status->st_size / 64);
}

int result_open_member(const struct result *result, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path), *name = g_path_get_basename(path);
    AUTO_CLOSE int directory = result_open_directory(result, parent, false);
    struct stat named, opened;
    if (directory < 0 || fstatat(directory, name, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    errno = S_ISREG(named.st_mode) ? EFBIG : S_ISLNK(named.st_mode) ? ELOOP : EINVAL;
    if (!S_ISREG(named.st_mode) || !has_honest_size(&named))
        return -1;
    AUTO_CLOSE int fd = open_regular(directory, name);
    if (fd < 0 || fstat(fd, &opened) < 0)
        return -1;
    errno = ESTALE;
    return opened.st_ino == named.st_ino && opened.st_dev == named.st_dev ? take_fd(&fd) : -1;
}

struct error *result_write_member(struct result *result, const char *name, const void *bytes,
                                  size_t size)
{
    AUTO(draft_deinit) struct draft draft;
    if (draft_create(&draft, result->directory) && write_all(draft.fd, bytes, size) &&
        draft_publish(&draft, result->directory, name))
        return NULL;
    return error_errno("cannot write %s/%s", result->path, name);
}

static struct error *open_directory(const char *path, struct result *result)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return error_errno("cannot open the result %s", path);
    *result = (struct result){.path = xstrdup(path), .directory = directory};
    return NULL;
}

struct error *result_create(const char *path, struct result *result)
{
    *result = (struct result){0};
    char numbered[32];
    const char *chosen = path ? path : numbered;
    for (unsigned number = 0;; number++) {
        g_snprintf(numbered, sizeof(numbered), "r%03u.sonde", number);
        if (mkdir(chosen, 0700) == 0)
            break;
        if (errno != EEXIST)
            return error_advise(error_errno("cannot create the result %s", chosen),
                                "choose another place with -o");
        if (path)
            return error_new("%s already exists, and is never overwritten; remove it or choose "
                             "another name with -o",
                             path);
    }
    static const char format[] = RESULT_FORMAT_PREFIX G_STRINGIFY(RESULT_FORMAT_VERSION) "\n";
    struct error *error = open_directory(chosen, result);
    if (!error)
        error = result_write_member(result, "format", format, sizeof(format) - 1);
    if (error) {
        rmdir(chosen);
        result_deinit(result);
    }
    return error_advise(error, "choose another place with -o");
}

static struct error *check_format(const struct result *result)
{
    AUTO_CLOSE int fd = result_open_member(result, "format");
    if (fd < 0 && errno == EACCES)
        return error_advise(error_errno("cannot read %s/format", result->path),
                            "ask its owner for access");
    char text[64] = "";
    guint64 version;
    if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0 ||
        !g_str_has_prefix(text, RESULT_FORMAT_PREFIX) ||
        !g_ascii_string_to_unsigned(g_strchomp(text) + strlen(RESULT_FORMAT_PREFIX), 10, 1,
                                    G_MAXUINT, &version, NULL))
        return error_new("%s is not a result: its 'format' file is missing or damaged; name a "
                         "directory that 'sonde record' made",
                         result->path);
    if (version > RESULT_FORMAT_VERSION)
        return error_new("%s has format version %u, and this Sonde reads up to version %d; use a "
                         "newer Sonde",
                         result->path, (unsigned)version, RESULT_FORMAT_VERSION);
    return NULL;
}

static struct error *open_pack(const char *path, int fd, struct result *result)
{
    *result = (struct result){xstrdup(path), -1, NEW(struct temporary)};
    TRY(temporary_create(result->unpacked));
    result->directory = fcntl(result->unpacked->result.directory, F_DUPFD_CLOEXEC, 0);
    return error_wrap(pack_unpack(fd, &result->unpacked->result), "cannot open the pack %s", path);
}

struct error *result_open(const char *path, struct result *result)
{
    *result = (struct result){0};
    AUTO_CLOSE int pack = open_regular(AT_FDCWD, path);
    struct error *error = pack >= 0         ? open_pack(path, pack, result)
                          : errno == EACCES ? error_errno("cannot open the result %s", path)
                                            : open_directory(path, result);
    if (error && pack < 0)
        return error_advise(error, error->code == EACCES
                                       ? "ask its owner for access"
                                       : "name a directory that 'sonde record' made, or a pack");
    error = error ?: check_format(result);
    if (error)
        result_deinit(result);
    return error;
}

void result_deinit(struct result *result)
{
    if (result->path)
        close_fd(&result->directory);
    free(TAKE(result->path));
    if (result->unpacked)
        temporary_deinit(result->unpacked);
    free(TAKE(result->unpacked));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

void result_discard(struct result *result)
{
    if (result->path)
        nftw(result->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    result_deinit(result);
}

void result_remove_empty(const struct result *result)
{
    if (faccessat(result->directory, "streams", F_OK, 0) == 0)
        return;
    unlinkat(result->directory, "format", 0);
    rmdir(result->path);
}

void result_remove_stream(struct result *result, uint32_t stream)
{
    AUTO_FREE char *name = xasprintf("streams/%u", stream);
    unlinkat(result->directory, name, 0);
}

struct error *result_add_stream(struct result *result, uint32_t stream, int *fd)
{
    AUTO_FREE char *name = xasprintf("%u", stream);
    AUTO_CLOSE int streams = result_open_directory(result, "streams", true);
    *fd = streams < 0
              ? -1
              : openat(streams, name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*fd >= 0)
        flock(*fd, LOCK_EX | LOCK_NB); /* against a fetch into the same result */
    return *fd < 0 ? error_errno("cannot create %s/streams/%s", result->path, name) : NULL;
}
