#include "common/journal.h"

#include "common/io.h"

#include <endian.h>
#include <zlib.h>

static uint32_t checksum(const uint8_t *bytes, size_t size)
{
    return (uint32_t)crc32_z(0, bytes, size);
}

size_t journal_size(const Pb__Entry *entry)
{
    return 2 * sizeof(uint32_t) + pb__entry__get_packed_size(entry);
}

struct error *journal_append(int fd, const Pb__Entry *entry)
{
    uint32_t prefix[2];
    size_t size = pb__entry__get_packed_size(entry);
    AUTO_FREE uint8_t *record = xrealloc(NULL, 1, sizeof(prefix) + size);
    pb__entry__pack(entry, record + sizeof(prefix));
    prefix[0] = htole32((uint32_t)size);
    prefix[1] = htole32(checksum(record + sizeof(prefix), size));
    memcpy(record, prefix, sizeof(prefix));
    return write_all(fd, record, sizeof(prefix) + size) ? NULL
                                                        : error_errno("cannot store samples");
}

enum journal_status journal_next(struct cursor *journal, struct decoder *decoder,
                                 const Pb__Entry **entry)
{
    if (!cursor_left(journal))
        return JOURNAL_END;
    uint32_t size = le32toh(cursor_u32(journal));
    uint32_t sum = le32toh(cursor_u32(journal));
    if (size > MESSAGE_LIMIT)
        return JOURNAL_DAMAGED;
    const uint8_t *bytes = cursor_take(journal, size);
    if (journal->failed)
        return JOURNAL_CUT;
    if (!size || checksum(bytes, size) != sum)
        return JOURNAL_DAMAGED;
    *entry = decoder_unpack(decoder, &pb__entry__descriptor, bytes, size);
    return *entry ? JOURNAL_ENTRY : JOURNAL_DAMAGED;
}
