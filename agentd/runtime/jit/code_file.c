#include "agentd/runtime/jit/code_file.h"

#include "common/clock.h"

#include <zlib.h>

#define MOST_RESTARTS 64

uint32_t code_name_hash(const void *name, size_t length)
{
    return (uint32_t)crc32_z(0, name, strnlen(name, MIN(length, SYMBOL_TEXT_LIMIT))) ?: 1;
}

void code_file_replace(struct code_file *file, int fd)
{
    close_fd(&file->fd);
    code_list_deinit(&file->list);
    *file = (struct code_file){
        .format = file->format, .fd = fd, .polled_ns = file->polled_ns, .restarts = file->restarts};
}

static void restart(struct code_file *file)
{
    if (++file->restarts > MOST_RESTARTS)
        close_fd(&file->fd);
    code_file_replace(file, take_fd(&file->fd));
}

/* When the file was last written: not before `*from_ns`, and not after the result. */
static uint64_t last_write(const struct stat *status, uint64_t *from_ns)
{
    struct timespec tick;
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    uint64_t before = now_ns();
    uint64_t age_ns = clock_ns(CLOCK_REALTIME) - timespec_ns(status->st_mtim);
    uint64_t after = now_ns();
    /* Some file systems keep whole seconds, and some have another machine's clock. */
    if (!status->st_mtim.tv_nsec || (int64_t)age_ns < 0)
        return after;
    *from_ns = MAX(*from_ns, before - MIN(before, age_ns));
    /* A file's time comes from the last tick but one, at worst. */
    return MIN(after - MIN(after, age_ns) + 2 * timespec_ns(tick), after);
}

void code_file_poll(struct code_file *file, uint64_t began_ns, size_t budget)
{
    uint64_t last_ns = file->polled_ns;
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        status.st_size = 0;
    uint64_t size = (uint64_t)status.st_size;
    if (file->fd >= 0 && file->restarts <= MOST_RESTARTS && size < file->position)
        restart(file);
    if (size > LARGEST_CODE_FILE) {
        code_list_deinit(&file->list);
        file->too_large = true;
        file->position = size = 0;
    }
    if (size > file->position) {
        file->earliest_ns = file->polled_ns;
        file->latest_ns = MAX(last_write(&status, &last_ns), file->polled_ns + 1);
    }
    size_t spent = 0, count = file->list.pieces.count;
    for (uint64_t moved = 1; moved && file->position < size && spent < budget;) {
        uint8_t bytes[CODE_FILE_CHUNK];
        ssize_t got = pread(file->fd, bytes, MIN(sizeof(bytes), size - file->position),
                            (off_t)file->position);
        moved = got > 0 ? file->format->parse(file, cursor_over(bytes, (size_t)got), size) : 0;
        file->position += moved;
        spent += sizeof(bytes);
    }
    file->behind = spent >= budget && file->position < size;
    if (file->behind)
        return;
    file->polled_ns = began_ns;
    /* The file's own time tells when its last piece came. */
    if (file->position == size && file->list.pieces.count > count) {
        struct piece *last = &file->list.pieces.items[file->list.pieces.count - 1];
        if (last->earliest_ns != last->latest_ns)
            last->earliest_ns = MIN(last_ns, last->latest_ns - 1);
    }
}

bool code_file_name(struct code_file *file, const struct piece *piece, char *name)
{
    if (file->format->name(file, piece, name) &&
        code_name_hash(name, strlen(name)) == piece->name_hash)
        return true;
    restart(file);
    return false;
}
