/* A line for each piece: "START SIZE NAME", with the numbers in hexadecimal. */
#include "agentd/runtime/jit/code_file.h"

#include <ctype.h>

static void skip_blanks(struct cursor *line)
{
    while (cursor_left(line) && isblank(*line->at))
        line->at++;
}

/* It must be followed by a blank. */
static uint64_t take_number(struct cursor *line)
{
    uint64_t value = 0;
    skip_blanks(line);
    if (cursor_left(line) > 2 && line->at[0] == '0' && tolower(line->at[1]) == 'x')
        line->at += 2;
    for (; cursor_left(line) && isxdigit(*line->at) && !(value >> 60); line->at++)
        value = value << 4 | (uint64_t)((*line->at & 0xf) + (*line->at > '9' ? 9 : 0));
    line->failed |= !isblank(cursor_u8(line));
    return value;
}

static void add_line(struct code_file *file, struct cursor line, const uint8_t *first)
{
    uint64_t start = take_number(&line), size = take_number(&line);
    skip_blanks(&line);
    if (cursor_left(&line) && line.end[-1] == '\r')
        line.end--;
    if (line.failed || !cursor_left(&line) || !*line.at || size > LARGEST_PIECE)
        return;
    code_list_add(&file->list,
                  (struct piece){.start = start,
                                 .earliest_ns = file->earliest_ns,
                                 .latest_ns = file->latest_ns,
                                 .size = (uint32_t)size,
                                 .name_hash = code_name_hash(line.at, cursor_left(&line)),
                                 .record = (uint32_t)(file->position + (size_t)(line.at - first))});
}

static uint64_t parse(struct code_file *file, struct cursor bytes, uint64_t size_of_file)
{
    const uint8_t *first = bytes.at, *end;
    while ((end = memchr(bytes.at, '\n', cursor_left(&bytes)))) {
        if (!file->skipping)
            add_line(file, (struct cursor){.at = bytes.at, .end = end}, first);
        file->skipping = false;
        bytes.at = end + 1;
    }
    /* Of a line that is longer than a chunk, the start is enough. */
    if (cursor_left(&bytes) == CODE_FILE_CHUNK) {
        if (!file->skipping)
            add_line(file, bytes, first);
        file->skipping = true;
        return CODE_FILE_CHUNK;
    }
    return (uint64_t)(bytes.at - first);
}

static bool name_of(const struct code_file *file, const struct piece *piece, char *name)
{
    ssize_t got = pread(file->fd, name, SYMBOL_TEXT_LIMIT, piece->record);
    if (got <= 0)
        return false;
    name[got] = '\0';
    char *end = strchr(name, '\n');
    if (end)
        end[end > name && end[-1] == '\r' ? -1 : 0] = '\0';
    return true;
}

const struct code_format perf_map_format = {parse, name_of};
