#include "client/store/cache_limit.h"

#include "client/store/cache.h"
#include "common/clock.h"
#include "common/quantity.h"
#include "common/vec.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>

#define SIZE_VARIABLE "SONDE_CACHE_SIZE"
#define USUAL_SIZE "4G"
#define LEDGER_ENTRIES 512
/* A cache that stays full is then not listed again by every run. */
#define KEPT_PERCENT 80

struct entry {
    char *path;
    uint64_t size, used_ns;
};

typedef VEC(struct entry) entry_list;

static _Atomic uint64_t growth;

void cache_note_growth(uint64_t bytes)
{
    growth += bytes;
}

/* The kernel keeps both times: a read moves the one, and a link into a result the other. */
static void list_part(const char *part, entry_list *entries)
{
    g_autofree char *directory = cache_directory(part);
    g_autoptr(GDir) listing = directory ? g_dir_open(directory, 0, NULL) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
            VEC_PUSH(entries, {TAKE(path), (uint64_t)status.st_size,
                               MAX(timespec_ns(status.st_atim), timespec_ns(status.st_ctim))});
    }
}

static int latest_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

/* Returns the size of what is left. */
static uint64_t prune(uint64_t limit)
{
    entry_list entries = {0};
    VEC_RESERVE(&entries, 1);
    list_part("files", &entries);
    list_part("symbols", &entries);
    qsort(entries.items, entries.count, sizeof(struct entry), latest_first);
    uint64_t total = 0, kept = 0;
    VEC_FOREACH(entry, &entries)
        total += entry->size;
    uint64_t room = total > limit ? limit / 100 * KEPT_PERCENT : limit;
    VEC_FOREACH(entry, &entries) {
        if (kept + entry->size <= room)
            kept += entry->size;
        else
            unlink(entry->path);
        g_free(entry->path);
    }
    VEC_DEINIT(&entries);
    return kept;
}

/* A ledger with only this run's entry says nothing of what was there before. */
static bool shows_room(int ledger, uint64_t limit)
{
    uint64_t sizes[LEDGER_ENTRIES], total = 0;
    ssize_t got = pread(ledger, sizes, sizeof(sizes), 0);
    size_t count = (size_t)MAX(got, 0) / sizeof(*sizes);
    for (size_t i = 0; i < count; i++)
        total += MIN(sizes[i], limit + 1);
    return count > 1 && count < LEDGER_ENTRIES && total <= limit;
}

struct error *cache_keep_limit(void)
{
    uint64_t size = growth, limit = 0;
    g_autofree char *directory = size ? cache_directory("") : NULL;
    if (!directory)
        return NULL;
    const char *given = getenv(SIZE_VARIABLE);
    g_autofree char *path = g_build_filename(directory, "ledger", NULL);
    AUTO_CLOSE int ledger =
        open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    bool noted = write(ledger, &size, sizeof(size)) == sizeof(size);
    TRY(parse_size(SIZE_VARIABLE, given && *given ? given : USUAL_SIZE, &limit));
    if (noted && (shows_room(ledger, limit) || flock(ledger, LOCK_EX | LOCK_NB) < 0))
        return NULL;
    /* What other runs note from here on stays, so the sum can only be too high. */
    (void)!ftruncate(ledger, 0);
    size = prune(limit);
    (void)!write(ledger, &size, sizeof(size));
    return NULL;
}
