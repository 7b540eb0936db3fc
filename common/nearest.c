#include "common/nearest.h"

#include <ctype.h>
#include <string.h>

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* In insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *from, const char *to, size_t to_length)
{
    size_t rows[3][NEAREST_SIZE], at = 0;
    for (size_t i = 0; i <= to_length; i++)
        rows[0][i] = i;
    for (; from[at]; at++) {
        const size_t *last = rows[at % 3], *before = rows[(at + 2) % 3];
        size_t *row = rows[(at + 1) % 3];
        row[0] = at + 1;
        for (size_t i = 0; i < to_length; i++) {
            size_t best =
                MIN(last[i] + (fold(from[at]) != fold(to[i])), MIN(last[i + 1], row[i]) + 1);
            bool swapped =
                at && i && fold(from[at]) == fold(to[i - 1]) && fold(from[at - 1]) == fold(to[i]);
            row[i + 1] = swapped ? MIN(best, before[i - 1] + 1) : best;
        }
    }
    return rows[at % 3][to_length];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    size_t length = strlen(name), typed_length = strlen(nearest->typed);
    if (!length || length >= NEAREST_SIZE)
        return;
    size_t distance = edit_distance(nearest->typed, name, length);
    bool is_start = typed_length >= 4 && distance + typed_length == length &&
                    strncasecmp(name, nearest->typed, typed_length) == 0;
    if ((distance > (typed_length + 3) / 4 && !is_start) ||
        (*nearest->name && distance >= nearest->distance))
        return;
    memcpy(nearest->name, name, length + 1);
    nearest->distance = distance;
}
