#include "agentd/spool/reader.h"

#include "common/io.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>

#define PREFIX_SIZE 8

/* NULL at the piece's end, which a damaged or unfinished entry is too. */
static const Pb__Entry *read_entry(struct spool_reader *reader, int fd, uint64_t *offset)
{
    uint32_t length;
    if (!read_all_at(fd, &length, sizeof(length), *offset) || le32toh(length) > MESSAGE_LIMIT)
        return NULL;
    size_t size = PREFIX_SIZE + le32toh(length);
    VEC_RESERVE(&reader->bytes, size);
    struct cursor bytes = cursor_over(reader->bytes.items, size);
    const Pb__Entry *entry;
    if (!read_all_at(fd, reader->bytes.items, size, *offset) ||
        journal_next(&bytes, &reader->decoder, &entry) != JOURNAL_ENTRY)
        return NULL;
    *offset += size;
    return entry;
}

static int is_piece(const struct dirent *entry)
{
    return entry->d_name[0] >= '0' && entry->d_name[0] <= '9';
}

static void add_piece(struct spool_reader *reader, int fd)
{
    uint64_t offset = 0;
    const Pb__Entry *entry = fd < 0 ? NULL : read_entry(reader, fd, &offset);
    if (!entry || entry->kind_case != PB__ENTRY__KIND_HEADER) {
        close_fd(&fd);
        return;
    }
    VEC_PUSH(&reader->pieces, fd);
    if (!reader->header)
        reader->header = message_copy(&entry->header->base);
}

void spool_reader_open(struct spool_reader *reader, int directory, uint64_t from)
{
    *reader = (struct spool_reader){.from = from == SPOOL_LAST_PIECE ? 0 : from};
    AUTO_CLOSE int streams = openat(directory, "streams", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dirent **entries = NULL;
    int count = scandirat(streams, ".", &entries, is_piece, versionsort);
    /* Newest first, so that what the writer drops meanwhile leaves no hole. */
    bool enough = false;
    for (int i = count - 1; i >= 0; i--) {
        if (!enough)
            add_piece(reader, open_regular(streams, entries[i]->d_name));
        enough |= reader->header && strtoull(entries[i]->d_name, NULL, 10) <= from;
        free(entries[i]);
    }
    free(entries);
    reader->piece = reader->pieces.count;
}

void spool_reader_deinit(struct spool_reader *reader)
{
    VEC_FOREACH(fd, &reader->pieces)
        close_fd(fd);
    VEC_DEINIT(&reader->pieces);
    VEC_DEINIT(&reader->bytes);
    decoder_deinit(&reader->decoder);
    pb__header__free_unpacked(reader->header, NULL);
    pb__footer__free_unpacked(reader->footer, NULL);
    *reader = (struct spool_reader){0};
}

Pb__Batch *spool_reader_next(struct spool_reader *reader)
{
    while (reader->piece) {
        int *fd = &reader->pieces.items[reader->piece - 1];
        const Pb__Entry *entry = read_entry(reader, *fd, &reader->offset);
        if (!entry) {
            close_fd(fd);
            reader->piece--;
            reader->offset = 0;
        } else if (entry->kind_case == PB__ENTRY__KIND_FOOTER && !reader->footer) {
            reader->footer = message_copy(&entry->footer->base);
        } else if (entry->kind_case == PB__ENTRY__KIND_BATCH &&
                   entry->batch->sequence >= reader->from) {
            return entry->batch;
        }
    }
    return NULL;
}

bool batch_follows(Pb__Batch *batch, uint64_t *expected)
{
    if (batch->sequence < *expected || (batch->sequence > *expected && !batch->opens_segment))
        return false;
    batch->after_gap = batch->sequence > *expected;
    *expected = batch->sequence + 1;
    return true;
}
