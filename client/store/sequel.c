#include "client/store/sequel.h"

#include "common/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>

struct extent {
    uint64_t start_unix_ns, batches;
    off_t size; /* up to the end of the last batch */
    bool damaged;
    struct sequel sequel;
};

static struct extent measure(int journal, sequel_file_fn *see_file, void *context)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(journal, false, NULL);
    struct extent extent = {.damaged = !file};
    if (!file)
        return extent;
    size_t length = g_mapped_file_get_length(file);
    struct cursor bytes = cursor_over(g_mapped_file_get_contents(file), length);
    AUTO(decoder_deinit) struct decoder decoder = {0};
    const Pb__Entry *entry;
    enum journal_status status;
    while ((status = journal_next(&bytes, &decoder, &entry)) == JOURNAL_ENTRY) {
        if (entry->kind_case == PB__ENTRY__KIND_FOOTER) {
            extent.sequel.complete = !entry->footer->ongoing;
            continue;
        }
        extent.size = (off_t)(length - cursor_left(&bytes));
        if (entry->kind_case == PB__ENTRY__KIND_HEADER) {
            extent.start_unix_ns = entry->header->start_unix_ns;
            g_strlcpy(extent.sequel.session, entry->header->session, sizeof(extent.sequel.session));
        } else if (entry->kind_case == PB__ENTRY__KIND_BATCH) {
            extent.batches = entry->batch->sequence + 1;
            for (size_t i = 0; see_file && i < entry->batch->n_files; i++)
                see_file(context, entry->batch->files[i]);
        }
    }
    extent.damaged = status == JOURNAL_DAMAGED || (length && !extent.start_unix_ns);
    return extent;
}

struct error *sequel_open(struct result *result, Pb__Retrieve *request, int *journal)
{
    AUTO_CLOSE int existing = result_open_member(result, "streams/0");
    if (existing < 0 && errno == ENOENT)
        return result_add_stream(result, 0, journal);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", existing);
    AUTO_CLOSE int fd = existing < 0 ? -1 : open(path, O_RDWR | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return error_advise(error_errno("cannot add to %s", result->path), "give -o a new name");
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_new("another Sonde is writing to %s; wait for it, or give -o a new name",
                         result->path);
    struct extent extent = measure(fd, NULL, NULL);
    if (extent.damaged)
        return error_new("%s is damaged, so nothing can be added to it; give -o a new name",
                         result->path);
    request->start_unix_ns = extent.start_unix_ns;
    request->stored = extent.batches;
    *journal = take_fd(&fd);
    return NULL;
}

struct error *sequel_begin(int journal, sequel_file_fn *see_file, void *context)
{
    struct extent extent = measure(journal, see_file, context);
    return !extent.damaged && ftruncate(journal, extent.size) == 0
               ? NULL
               : error_errno("cannot add to the result");
}

struct sequel sequel_describe(const struct result *result)
{
    AUTO_CLOSE int journal = result_open_member(result, "streams/0");
    return journal < 0 ? (struct sequel){0} : measure(journal, NULL, NULL).sequel;
}
