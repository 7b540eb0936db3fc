#include "agentd/space/address_space.h"

#include "agentd/space/binaries.h"

#include <string.h>

void address_space_map(struct address_space *space, struct binaries *binaries, struct mapping new)
{
    size_t first = address_space_search(space, new.start), last = first;
    while (last < space->mappings.count && space->mappings.items[last].start < new.end)
        last++;

    /* What sticks out on either side of the new mapping stays. */
    struct mapping pieces[3], *old = space->mappings.items;
    size_t count = 0;
    if (first < last && old[first].start < new.start)
        pieces[count++] = (struct mapping){old[first].start, new.start, old[first].offset,
                                           binary_hold(old[first].binary)};
    pieces[count++] = new;
    if (first < last && old[last - 1].end > new.end) {
        const struct mapping *cut = &old[last - 1];
        pieces[count++] = (struct mapping){new.end, cut->end, cut->offset + (new.end - cut->start),
                                           binary_hold(cut->binary)};
    }
    for (size_t i = first; i < last; i++)
        binary_release(binaries, old[i].binary);

    size_t after = space->mappings.count - last;
    VEC_RESERVE(&space->mappings, first + count + after);
    struct mapping *items = space->mappings.items;
    memmove(items + first + count, items + last, after * sizeof(*items));
    memcpy(items + first, pieces, count * sizeof(*items));
    space->mappings.count = first + count + after;
}

void address_space_copy(struct address_space *empty, const struct address_space *from)
{
    VEC_FOREACH(mapping, &from->mappings) {
        binary_hold(mapping->binary);
        VEC_PUSH(&empty->mappings, *mapping);
    }
}

void address_space_clear(struct address_space *space, struct binaries *binaries)
{
    VEC_FOREACH(mapping, &space->mappings)
        binary_release(binaries, mapping->binary);
    VEC_DEINIT(&space->mappings);
}
