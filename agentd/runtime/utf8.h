/* Runtimes keep their names as arrays of characters, and results keep them as UTF-8. */
#pragma once

#include <stdint.h>

/* Writes at most four bytes, and returns their end. */
static inline char *utf8_put(char *text, uint32_t character)
{
    unsigned more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *text++ = (char)((more ? 0xff80U >> more : 0) | (character & 0x1fffff) >> 6 * more);
    while (more--)
        *text++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return text;
}
