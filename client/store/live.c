#include "client/store/live.h"

#include "client/store/cache.h"
#include "common/io.h"
#include "common/journal.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Far more than any machine samples in the longest window. */
#define MOST_KEPT (256 * MIB)

struct kept_segment {
    GByteArray *entries;
    uint64_t end_us;
};

static void kept_segment_destroy(void *pointer)
{
    struct kept_segment *segment = pointer;
    g_byte_array_unref(segment->entries);
    free(segment);
}

static void keep_entry(struct live_journal *live, const Pb__Entry *entry, const void *bytes,
                       size_t size)
{
    if (!live->header) {
        live->header = g_bytes_new(bytes, size);
        return;
    }
    bool is_batch = entry->kind_case == PB__ENTRY__KIND_BATCH;
    struct kept_segment *segment = g_queue_peek_tail(&live->segments);
    if (!segment || (is_batch && entry->batch->opens_segment)) {
        g_queue_push_tail(&live->segments, segment = NEW(struct kept_segment));
        segment->entries = g_byte_array_new();
    }
    g_byte_array_append(segment->entries, bytes, (guint)size);
    if (is_batch)
        live->end_us = MAX(live->end_us, MIN(entry->batch->end_us, MAX_TIME_US));
    segment->end_us = live->end_us;
}

static struct error *drop_old(struct live_journal *live, uint64_t keep_us)
{
    for (struct kept_segment *oldest;
         (oldest = g_queue_peek_head(&live->segments)) && oldest->end_us + keep_us < live->end_us;)
        kept_segment_destroy(g_queue_pop_head(&live->segments));
    size_t kept = 0;
    for (const GList *link = live->segments.head; link; link = link->next)
        kept += sizeof(struct kept_segment) + ((struct kept_segment *)link->data)->entries->len;
    return kept > MOST_KEPT ? error_new("the window holds more than %zu MiB of samples, which is "
                                        "the limit; shorten it, or lower the rate",
                                        MOST_KEPT / MIB)
                            : NULL;
}

struct error *live_journal_take(struct live_journal *live, const struct result *result,
                                uint64_t keep_us)
{
    AUTO_CLOSE int fd = openat(result->directory, "streams/0", O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct stat status = {0};
    bool opened = fd >= 0 && fstat(fd, &status) == 0;
    size_t size = (size_t)status.st_size;
    AUTO_FREE uint8_t *bytes = xcalloc(size, 1);
    if (!opened || !read_all_at(fd, bytes, size, 0) || ftruncate(fd, 0) < 0)
        return error_errno("cannot read the samples in %s", result->path);
    AUTO(decoder_deinit) struct decoder decoder = {0};
    struct cursor journal = cursor_over(bytes, size);
    const Pb__Entry *entry;
    for (size_t at = 0; journal_next(&journal, &decoder, &entry) == JOURNAL_ENTRY;
         at = size - cursor_left(&journal))
        keep_entry(live, entry, bytes + at, size - cursor_left(&journal) - at);
    return drop_old(live, keep_us);
}

GByteArray *live_journal_copy(const struct live_journal *live)
{
    GByteArray *copy =
        live->header ? g_bytes_unref_to_array(g_bytes_ref(live->header)) : g_byte_array_new();
    for (const GList *link = live->segments.head; link; link = link->next) {
        const struct kept_segment *segment = link->data;
        g_byte_array_append(copy, segment->entries->data, segment->entries->len);
    }
    return copy;
}

void live_journal_deinit(struct live_journal *live)
{
    g_clear_pointer(&live->header, g_bytes_unref);
    g_queue_clear_full(&live->segments, kept_segment_destroy);
}

struct live_file {
    struct digest digest;
    bool used;
    struct digest *debug_files; /* NULL unless it has been put away */
    size_t debug_count;
};

static void remove_archived(const struct result *result, const char *shelf,
                            const struct digest *digest)
{
    AUTO_FREE char *path = xasprintf("%s/%s", shelf, digest_hex(digest).text);
    unlinkat(result->directory, path, 0);
}

static void put_away(struct live_file *file, const struct result *result)
{
    AUTO_CLOSE int cached = cache_open_file(&file->digest);
    if (cached < 0)
        return;
    file->debug_files = result_debug_files(result, &file->digest, &file->debug_count);
    AUTO_FREE char *shelf = xasprintf("debug/%s", digest_hex(&file->digest).text);
    for (size_t i = 0; i < file->debug_count; i++)
        remove_archived(result, shelf, &file->debug_files[i]);
    unlinkat(result->directory, shelf, AT_REMOVEDIR);
    remove_archived(result, "files", &file->digest);
}

static struct error *get_back(struct live_file *file, struct result *result)
{
    AUTO_FREE struct digest *debug_files = TAKE(file->debug_files);
    bool found;
    for (size_t i = 0; i < file->debug_count; i++)
        TRY(result_link_cached(result, &debug_files[i], &file->digest, &found));
    return result_link_cached(result, &file->digest, NULL, &found);
}

struct error *live_files_follow(struct live_files *files, struct result *result,
                                const struct profile *profile)
{
    VEC_FOREACH(module, &profile->modules) {
        if (!module->identified)
            continue;
        struct map_slot *slot =
            map_put(&files->by_digest, map_hash_words(module->digest.bytes, DIGEST_SIZE));
        struct live_file *file = slot->pointer = slot->pointer ?: NEW(struct live_file);
        file->digest = module->digest;
        file->used = true;
        if (file->debug_files)
            TRY(get_back(file, result));
    }
    MAP_FOREACH(slot, &files->by_digest) {
        struct live_file *file = slot->pointer;
        if (!file->used && !file->debug_files)
            put_away(file, result);
        file->used = false;
    }
    return NULL;
}

void live_files_deinit(struct live_files *files)
{
    MAP_FOREACH(slot, &files->by_digest) {
        free(((struct live_file *)slot->pointer)->debug_files);
        free(slot->pointer);
    }
    map_deinit(&files->by_digest);
}
