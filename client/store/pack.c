#include "client/store/pack.h"

#include "client/store/libarchive.h"
#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>

#define BLOCK_SIZE (128 * KIB)
#define MAX_MEMBERS 100000
#define FREE_EXPANSION (256 * MIB)
#define EXPANSION_RATIO 100
#define MAX_EXPANSION ((uint64_t)32 << 30)
#define COMPRESSION "zstd:compression-level=9"
#define DAMAGED "name a pack that 'sonde pack' made, or copy it again"

/* The part in the group is where it goes. Any folder before that is the result's own name. */
#define MEMBER_PATTERN                                                                             \
    "^(?:\\./)?(?:[^/]+/)?(format|index|failures|streams/[0-9]{1,4}|(?:files|debug/[0-9a-f]{64})/" \
    "[0-9a-f]{64})\\z"

static struct error *check_limits(uint64_t members, uint64_t expanded, uint64_t packed)
{
    uint64_t most =
        MIN(FREE_EXPANSION + EXPANSION_RATIO * MIN(packed, MAX_EXPANSION), MAX_EXPANSION);
    if (members > MAX_MEMBERS)
        return error_new("it has more than %d members, which is the limit", MAX_MEMBERS);
    return expanded > most ? error_new("it expands to more than %" PRIu64 " MiB, which is the "
                                       "limit for a pack of its size",
                                       most / MIB)
                           : NULL;
}

static struct error *archive_problem(struct archive *archive)
{
    return error_new("%s", libarchive.error_string(archive) ?: "it is damaged");
}

struct pack_writer {
    struct archive *archive;
    char *folder;
    uint64_t members;
};

struct error *pack_writer_create(int fd, const char *folder, struct pack_writer **writer)
{
    *writer = NULL;
    TRY(libarchive_load());
    struct archive *archive = libarchive.write_new();
    *writer = NEW(struct pack_writer);
    **writer = (struct pack_writer){archive, xstrdup(folder), 0};
    bool failed = libarchive.write_set_format_pax_restricted(archive) ||
                  libarchive.write_add_filter_zstd(archive) ||
                  libarchive.write_set_options(archive, COMPRESSION) ||
                  libarchive.write_set_bytes_in_last_block(archive, 1) ||
                  libarchive.write_open_fd(archive, fd);
    return failed ? archive_problem(archive) : NULL;
}

struct error *pack_writer_add(struct pack_writer *writer, const char *name, int fd, uint64_t *size)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno("cannot read %s", name);
    *size = (uint64_t)status.st_size;
    AUTO_FREE char *path = xasprintf("%s/%s", writer->folder, name);
    struct archive_entry *entry = libarchive.entry_new();
    libarchive.entry_set_pathname(entry, path);
    libarchive.entry_set_mode(entry, S_IFREG | 0600);
    libarchive.entry_set_mtime(entry, time(NULL), 0);
    libarchive.entry_set_size(entry, status.st_size);
    bool written = libarchive.write_header(writer->archive, entry) == ARCHIVE_OK;
    libarchive.entry_free(entry);
    writer->members++;

    AUTO_FREE uint8_t *block = xrealloc(NULL, 1, BLOCK_SIZE);
    for (uint64_t at = 0; written && at < *size; at += BLOCK_SIZE) {
        size_t length = MIN(*size - at, BLOCK_SIZE);
        if (!read_all_at(fd, block, length, at))
            return error_errno("cannot read %s", name);
        written = libarchive.write_data(writer->archive, block, length) == (la_ssize_t)length;
    }
    return written ? NULL : archive_problem(writer->archive);
}

struct error *pack_writer_finish(struct pack_writer *writer, uint64_t *size)
{
    if (libarchive.write_close(writer->archive) != ARCHIVE_OK)
        return archive_problem(writer->archive);
    *size = (uint64_t)libarchive.filter_bytes(writer->archive, -1);
    uint64_t expanded = (uint64_t)libarchive.filter_bytes(writer->archive, 0);
    return error_advise(check_limits(writer->members, expanded, *size),
                        "add --no-binaries or --time");
}

void pack_writer_destroy(struct pack_writer **writer)
{
    if (!*writer)
        return;
    libarchive.free((*writer)->archive);
    free((*writer)->folder);
    free(*writer);
}

static const char *fault_of(struct archive_entry *entry, const char *path)
{
    unsigned type = libarchive.entry_filetype(entry);
    if (libarchive.entry_hardlink(entry) || type == AE_IFLNK)
        return "is a link";
    if (type != AE_IFREG && type != AE_IFDIR)
        return "is not an ordinary file";
    g_autofree char *enclosed = g_strconcat("/", path, "/", NULL);
    return *path == '/' || strstr(enclosed, "/../") ? "leads outside the pack" : NULL;
}

static struct error *unpack_member(struct archive *archive, struct result *result, const char *name)
{
    g_autofree char *parent = g_path_get_dirname(name), *last = g_path_get_basename(name);
    AUTO_CLOSE int directory = result_open_directory(result, parent, true);
    AUTO_CLOSE int fd =
        directory < 0 ? -1 : openat(directory, last, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return error_new("it has %s twice; " DAMAGED, name);
    AUTO_FREE uint8_t *block = xrealloc(NULL, 1, BLOCK_SIZE);
    for (bool written = fd >= 0; written;) {
        la_ssize_t got = libarchive.read_data(archive, block, BLOCK_SIZE);
        if (got <= 0)
            return got ? error_advise(archive_problem(archive), DAMAGED) : NULL;
        written = write_all(fd, block, (size_t)got);
    }
    return error_advise(error_errno("cannot unpack it in %s", g_get_tmp_dir()),
                        "set TMPDIR to a place with more room");
}

static struct error *unpack_members(struct archive *archive, uint64_t packed, struct result *result)
{
    g_autoptr(GRegex) pattern = g_regex_new(MEMBER_PATTERN, G_REGEX_RAW, 0, NULL);
    /* Holes take no room in the tar, and headers take none on the disk. Both count. */
    uint64_t sizes = 0;
    for (uint64_t members = 1;; members++) {
        struct archive_entry *entry;
        int status = libarchive.read_next_header(archive, &entry);
        if (status == ARCHIVE_EOF)
            return NULL;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return error_advise(archive_problem(archive), DAMAGED);
        const char *path = libarchive.entry_pathname(entry) ?: "", *fault = fault_of(entry, path);
        if (fault)
            return error_new(
                "its member '%.100s' %s; ask its sender for one that 'sonde pack' made", path,
                fault);
        uint64_t size = MIN((uint64_t)libarchive.entry_size(entry), MAX_EXPANSION + 1);
        sizes += size;
        uint64_t expanded = MAX(sizes, (uint64_t)libarchive.filter_bytes(archive, 0) + size);
        TRY(error_advise(check_limits(members, expanded, packed),
                         "if you trust it, unpack it with tar and name the directory"));

        g_autoptr(GMatchInfo) match = NULL;
        if (libarchive.entry_filetype(entry) == AE_IFREG &&
            g_regex_match(pattern, path, 0, &match)) {
            g_autofree char *name = g_match_info_fetch(match, 1);
            TRY(unpack_member(archive, result, name));
        }
    }
}

struct error *pack_unpack(int fd, struct result *result)
{
    TRY(libarchive_load());
    struct stat status;
    if (fstat(fd, &status) < 0 || unlinkat(result->directory, "format", 0) < 0)
        return error_errno("cannot unpack it");
    AUTO(libarchive_release) struct archive *archive = libarchive.read_new();
    if (libarchive.read_support_format_tar(archive) ||
        libarchive.read_append_filter(archive, ARCHIVE_FILTER_ZSTD) ||
        libarchive.read_open_fd(archive, fd, BLOCK_SIZE))
        return error_advise(archive_problem(archive), DAMAGED);
    return unpack_members(archive, (uint64_t)status.st_size, result);
}
