#include "client/store/salvage.h"

#include <endian.h>

/* Each costs a checksum of up to MESSAGE_LIMIT bytes, and chance alone makes none. */
#define MAX_FALSE_STARTS 64

/* An entry is one length-delimited field, so it gives its length twice. */
static bool looks_like_entry(struct cursor at)
{
    uint64_t size = le32toh(cursor_u32(&at));
    cursor_u32(&at);
    size_t left = cursor_left(&at);
    if (size > left || (cursor_u8(&at) & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return false;
    uint64_t inner = 0;
    uint8_t byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 35; shift += 7) {
        byte = cursor_u8(&at);
        inner |= (uint64_t)(byte & 0x7f) << shift;
    }
    return inner + (left - cursor_left(&at)) == size;
}

const Pb__Entry *salvage_next(struct salvage *salvage)
{
    const Pb__Entry *entry;
    struct cursor start = salvage->journal;
    enum journal_status status = journal_next(&salvage->journal, &salvage->decoder, &entry);
    if (status == JOURNAL_ENTRY || status == JOURNAL_END)
        return status == JOURNAL_ENTRY ? entry : NULL;

    /* A damaged length can look like a cut, so search after either. */
    salvage->damaged |= status == JOURNAL_DAMAGED;
    while (salvage->false_starts < MAX_FALSE_STARTS && cursor_take(&start, 1)) {
        if (!looks_like_entry(start))
            continue;
        salvage->journal = start;
        if (journal_next(&salvage->journal, &salvage->decoder, &entry) == JOURNAL_ENTRY) {
            salvage->damaged = true;
            return entry;
        }
        salvage->false_starts++;
    }
    salvage->journal = cursor_over(NULL, 0);
    return NULL;
}

void salvage_deinit(struct salvage *salvage)
{
    decoder_deinit(&salvage->decoder);
}
