/*
 * The format of perf's jitdump-specification.txt: a header, then records that each start with a
 * type, a size and a time. A piece's lines come in a record before the one that loads it.
 */
#include "agentd/runtime/jit/code_file.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"

#include <ctype.h>

#define MAGIC 0x4a695444
#define HEADER_SIZE 40
#define FLAG_PROCESSOR_CLOCK 1
#define PREFIX_SIZE 16
#define LOAD_SIZE 56 /* up to the name */
/* No more than this of any record has to be seen to list it. */
#define NEEDED_SIZE (LOAD_SIZE + SYMBOL_TEXT_LIMIT)
#define LARGEST_CODE (256 * KIB)
#define LARGEST_LINES (2 * MIB)
#define MOST_ROWS 16384
#define MOST_FILES 64

enum record_kind {
    CODE_LOAD,
    CODE_MOVE,
    CODE_LINES,
};

static struct piece piece_at(const struct code_file *file, uint64_t start, uint64_t size,
                             uint64_t time_ns)
{
    /* A time far from those of the polls is by another clock than the samples'. */
    bool timed = !file->untimed && time_ns && time_ns <= file->latest_ns + NS_PER_S;
    return (struct piece){.start = start,
                          .earliest_ns = timed ? time_ns : file->earliest_ns,
                          .latest_ns = timed ? time_ns : file->latest_ns,
                          .size = size > LARGEST_PIECE ? 0 : (uint32_t)size};
}

static void add_piece(struct code_file *file, struct piece piece)
{
    const struct piece *old = code_list_find(&file->list, piece.start, UINT64_MAX, true);
    file->misled |= old && piece.name_hash && old->name_hash != piece.name_hash &&
                    old->seen_ns > piece.latest_ns;
    code_list_add(&file->list, piece);
}

static void take_load(struct code_file *file, struct cursor body, uint64_t time_ns, uint32_t at)
{
    cursor_take(&body, 16); /* the process, the thread, and the address again */
    uint64_t start = cursor_u64(&body), size = cursor_u64(&body);
    cursor_u64(&body);
    struct piece piece = piece_at(file, start, size, time_ns);
    piece.record = at;
    piece.lines = file->lines_address == start ? file->lines : 0;
    file->lines = 0;
    if (body.failed || !cursor_left(&body) || !*body.at)
        return;
    piece.name_hash = code_name_hash(body.at, cursor_left(&body));
    add_piece(file, piece);
}

static void take_move(struct code_file *file, struct cursor body, uint64_t time_ns)
{
    cursor_take(&body, 16);
    uint64_t from = cursor_u64(&body), to = cursor_u64(&body);
    const struct piece *old = code_list_find(&file->list, from, UINT64_MAX, true);
    if (body.failed || !old || old->start != from)
        return;
    struct piece vacated = piece_at(file, from, old->size, time_ns), moved = *old;
    moved.start = to;
    moved.earliest_ns = vacated.earliest_ns;
    moved.latest_ns = vacated.latest_ns;
    add_piece(file, vacated);
    add_piece(file, moved);
}

static uint64_t take_header(struct code_file *file, struct cursor bytes, uint64_t size_of_file)
{
    uint32_t magic = cursor_u32(&bytes);
    cursor_u32(&bytes);
    uint32_t size = cursor_u32(&bytes);
    cursor_take(&bytes, 20);
    file->untimed = cursor_u64(&bytes) & FLAG_PROCESSOR_CLOCK;
    return !bytes.failed && magic == MAGIC && size >= HEADER_SIZE && size <= size_of_file ? size
                                                                                          : 0;
}

static uint64_t parse(struct code_file *file, struct cursor bytes, uint64_t size_of_file)
{
    if (!file->position)
        return take_header(file, bytes, size_of_file);
    uint64_t at = file->position;
    while (cursor_left(&bytes) >= PREFIX_SIZE) {
        struct cursor body = bytes;
        uint32_t kind = cursor_u32(&body), size = cursor_u32(&body);
        uint64_t time_ns = cursor_u64(&body);
        if (size < PREFIX_SIZE || size > size_of_file - at ||
            cursor_left(&bytes) < MIN(size, NEEDED_SIZE))
            break;
        body.end = bytes.at + MIN(size, NEEDED_SIZE);
        if (kind == CODE_LOAD) {
            take_load(file, body, time_ns, (uint32_t)at);
        } else if (kind == CODE_MOVE) {
            take_move(file, body, time_ns);
        } else if (kind == CODE_LINES) {
            file->lines_address = cursor_u64(&body);
            file->lines = (uint32_t)at;
        }
        cursor_take(&bytes, size);
        at += size;
    }
    return at - file->position;
}

static bool name_of(const struct code_file *file, const struct piece *piece, char *name)
{
    uint32_t prefix[2];
    if (!read_all_at(file->fd, prefix, sizeof(prefix), piece->record) || prefix[1] <= LOAD_SIZE)
        return false;
    size_t length = MIN(prefix[1] - LOAD_SIZE, SYMBOL_TEXT_LIMIT);
    name[length] = '\0';
    return read_all_at(file->fd, name, length, (uint64_t)piece->record + LOAD_SIZE);
}

const struct code_format jitdump_format = {parse, name_of};

bool jitdump_read_code(const struct code_file *file, const struct piece *piece, uint32_t offset,
                       void *bytes, size_t size)
{
    /* The code follows the name. Records may be padded, so it need not end with its record. */
    uint8_t head[4 * KIB];
    ssize_t got = pread(file->fd, head, sizeof(head), piece->record);
    struct cursor record = cursor_over(head, got > 0 ? (size_t)got : 0);
    cursor_u32(&record);
    uint64_t record_size = cursor_u32(&record);
    cursor_take(&record, LOAD_SIZE - 8);
    cursor_string(&record);
    uint64_t start = (uint64_t)(record.at - head);
    return !record.failed && start + piece->size <= record_size &&
           read_all_at(file->fd, bytes, size, piece->record + start + offset);
}

/* Its index, or MOST_FILES if there are too many. Some versions of V8 write rubbish for a path. */
static uint32_t file_index(Pb__Code *code, const char *path)
{
    size_t length = strnlen(path, SYMBOL_TEXT_LIMIT);
    for (size_t i = 0; i < length; i++) {
        if (iscntrl((unsigned char)path[i]))
            return MOST_FILES;
    }
    uint32_t at = 0;
    while (at < code->n_files &&
           (code->files[at].len != length || memcmp(code->files[at].data, path, length) != 0))
        at++;
    if (at == code->n_files && at < MOST_FILES)
        code->files[code->n_files++] = bytes_of(xstrndup(path, length));
    return at;
}

static void add_rows(Pb__Code *code, struct cursor body, uint32_t bias)
{
    uint64_t start = cursor_u64(&body) + bias, given = cursor_u64(&body);
    size_t count = MIN(MIN(given, cursor_left(&body) / PREFIX_SIZE), MOST_ROWS);
    code->files = xcalloc(MOST_FILES, sizeof(*code->files));
    code->row_offset = xcalloc(count, sizeof(uint32_t));
    code->row_line = xcalloc(count, sizeof(uint32_t));
    code->row_file = xcalloc(count, sizeof(uint32_t));
    uint32_t index = MOST_FILES;
    for (size_t rows = 0; count--;) {
        uint64_t offset = cursor_u64(&body) - start;
        uint32_t line = cursor_u32(&body);
        cursor_u32(&body);
        const char *path = cursor_string(&body);
        if (body.failed)
            return;
        if (strcmp(path, "\xff") != 0) /* which stands for the last one again */
            index = file_index(code, path);
        if (offset >= code->instructions.len || (rows && offset < code->row_offset[rows - 1]))
            continue;
        code->row_offset[rows] = (uint32_t)offset;
        code->row_line[rows] = line;
        code->row_file[rows] = index;
        code->n_row_offset = code->n_row_line = code->n_row_file = ++rows;
    }
}

static void read_lines(const struct code_file *file, const struct piece *piece, uint32_t bias,
                       Pb__Code *code)
{
    uint32_t prefix[2];
    if (!piece->lines || !read_all_at(file->fd, prefix, sizeof(prefix), piece->lines) ||
        prefix[1] < PREFIX_SIZE)
        return;
    size_t size = MIN(prefix[1], LARGEST_LINES) - PREFIX_SIZE;
    AUTO_FREE uint8_t *body = xcalloc(size, 1);
    if (read_all_at(file->fd, body, size, (uint64_t)piece->lines + PREFIX_SIZE))
        add_rows(code, cursor_over(body, size), bias);
}

Pb__Code *jitdump_describe(const struct code_file *file, const struct piece *piece, uint32_t bias)
{
    if (piece->size > LARGEST_CODE)
        return NULL;
    AUTO_FREE uint8_t *instructions = xcalloc(piece->size, 1);
    if (!jitdump_read_code(file, piece, 0, instructions, piece->size))
        return NULL;
    Pb__Code *code = NEW(Pb__Code);
    pb__code__init(code);
    code->instructions = (ProtobufCBinaryData){piece->size, TAKE(instructions)};
    read_lines(file, piece, bias, code);
    return code;
}
