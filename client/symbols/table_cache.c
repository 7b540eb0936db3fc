#include "client/symbols/table_cache.h"

#include "client/store/cache.h"
#include "client/store/cache_limit.h"
#include "common/io.h"

#include <fcntl.h>
#include <glib.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* Raise it with any change to what a table holds for a given binary. */
#define TABLE_FORMAT 5
#define RECORD_MAGIC 0x6c626174U
#define ARRAY_COUNT 5

/* The arrays follow it. */
struct record {
    uint32_t magic, number;
    uint32_t counts[ARRAY_COUNT];
    uint32_t checksum; /* of the fields above and the arrays */
};

static const size_t item_sizes[ARRAY_COUNT] = {sizeof(struct span), sizeof(struct span),
                                               sizeof(struct call), sizeof(struct row), 1};

static uint64_t record_size(const struct record *record)
{
    uint64_t size = sizeof(*record);
    for (size_t i = 0; i < ARRAY_COUNT; i++)
        size += record->counts[i] * item_sizes[i];
    return size;
}

/* Lays out the record as it is in the file. */
static void gather(struct record *record, const struct table *table,
                   struct iovec parts[ARRAY_COUNT + 1])
{
    void *arrays[ARRAY_COUNT] = {table->code.items, table->units.items, table->calls.items,
                                 table->rows.items, table->strings.items};
    parts[0] = (struct iovec){record, sizeof(*record)};
    for (size_t i = 0; i < ARRAY_COUNT; i++)
        parts[i + 1] = (struct iovec){arrays[i], record->counts[i] * item_sizes[i]};
}

static uint32_t checksum_of(const struct iovec parts[ARRAY_COUNT + 1])
{
    uint32_t crc = libdeflate_crc32(0, parts[0].iov_base, offsetof(struct record, checksum));
    for (size_t i = 1; i <= ARRAY_COUNT; i++) {
        if (parts[i].iov_len)
            crc = libdeflate_crc32(crc, parts[i].iov_base, parts[i].iov_len);
    }
    return crc;
}

/* False unless a whole record is there. */
static bool read_record(int fd, uint64_t at, uint64_t file_size, struct record *record)
{
    return read_all_at(fd, record, sizeof(*record), at) && record->magic == RECORD_MAGIC &&
           at + record_size(record) <= file_size;
}

static bool open_and_scan(struct table_cache *cache, const char *path)
{
    struct stat status;
    cache->fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    bool sound = cache->fd >= 0 && fstat(cache->fd, &status) == 0 && S_ISREG(status.st_mode);
    struct record record;
    for (uint64_t at = 0; sound && at < (uint64_t)status.st_size; at += record_size(&record)) {
        sound = read_record(cache->fd, at, (uint64_t)status.st_size, &record);
        if (!sound)
            break;
        map_put(&cache->places, record.number)->number = at;
    }
    if (!sound)
        table_cache_deinit(cache);
    return sound;
}

void table_cache_init(struct table_cache *cache, const struct digest *sources, size_t count)
{
    *cache = (struct table_cache){.fd = -1};
    g_autofree char *directory = cache_directory("symbols");
    if (!directory)
        return;
    struct digest key = digest_of_bytes(sources, count * sizeof(*sources));
    g_autofree char *path = g_strdup_printf("%s/%s-" SONDE_VERSION "-%d", directory,
                                            digest_hex(&key).text, TABLE_FORMAT);
    if (!open_and_scan(cache, path) && unlink(path) == 0)
        open_and_scan(cache, path);
}

void table_cache_deinit(struct table_cache *cache)
{
    close_fd(&cache->fd);
    map_deinit(&cache->places);
}

bool table_cache_wants(const struct table_cache *cache, uint32_t number)
{
    return cache->fd >= 0 && !map_find(&cache->places, number);
}

#define ALLOCATE(vec, wanted)                                                                      \
    ((vec)->count = (vec)->capacity = (wanted),                                                    \
     (vec)->items = xrealloc(NULL, (vec)->count, sizeof(*(vec)->items)))

bool table_cache_load(const struct table_cache *cache, uint32_t number, struct table *table)
{
    const struct map_slot *place = map_find(&cache->places, number);
    struct stat status;
    struct record record;
    if (!place || fstat(cache->fd, &status) < 0 ||
        !read_record(cache->fd, place->number, (uint64_t)status.st_size, &record))
        return false;
    ALLOCATE(&table->code, record.counts[0]);
    ALLOCATE(&table->units, record.counts[1]);
    ALLOCATE(&table->calls, record.counts[2]);
    ALLOCATE(&table->rows, record.counts[3]);
    ALLOCATE(&table->strings, record.counts[4]);
    struct iovec parts[ARRAY_COUNT + 1];
    gather(&record, table, parts);
    ssize_t size = (ssize_t)record_size(&record);
    if (preadv(cache->fd, parts, ARRAY_COUNT + 1, (off_t)place->number) == size &&
        record.number == number && record.checksum == checksum_of(parts))
        return true;
    table_deinit(table);
    return false;
}

void table_cache_store(struct table_cache *cache, uint32_t number, const struct table *table)
{
    if (cache->fd < 0)
        return;
    struct record record = {
        .magic = RECORD_MAGIC,
        .number = number,
        .counts = {(uint32_t)table->code.count, (uint32_t)table->units.count,
                   (uint32_t)table->calls.count, (uint32_t)table->rows.count,
                   (uint32_t)table->strings.count},
    };
    struct iovec parts[ARRAY_COUNT + 1];
    gather(&record, table, parts);
    record.checksum = checksum_of(parts);
    ssize_t size = (ssize_t)record_size(&record);
    cache_note_growth((uint64_t)size);
    if (writev(cache->fd, parts, ARRAY_COUNT + 1) == size)
        map_put(&cache->places, number)->number = (uint64_t)(lseek(cache->fd, 0, SEEK_CUR) - size);
    else
        table_cache_deinit(cache);
}
