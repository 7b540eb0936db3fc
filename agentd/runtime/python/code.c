#include "agentd/runtime/python/code.h"

#include "agentd/runtime/utf8.h"
#include "common/clock.h"

#define LONGEST_TEXT 400 /* in characters; the rest is cut */
#define TEXT_ROOM (LONGEST_TEXT * 4 + 1)
#define LONGEST_TABLE (PEEK_ROOM / 2)
#define TABLE_CHECKED 64
#define BUDGET (4 * MIB)
#define TRUSTED_ONE_IN 128
#define LONGEST_TRUST_NS (100 * NS_PER_MS)

enum {
    HEADER,
    NAME,
    FILE_NAME,
    TABLE
};

struct reading {
    uint32_t first_line;
    uint64_t length, table_size;
    char name[TEXT_ROOM], file[TEXT_ROOM];
    struct extent sources[4];
};

static bool read_text(const struct python_layout *layout, struct peeker *peeker,
                      struct extent *source, char *text)
{
    const uint8_t *header = peek(peeker, source->start, STRING_STATE + sizeof(uint64_t));
    if (!header)
        return false;
    uint64_t length = word_at(header, OBJECT_LENGTH);
    unsigned width = header[STRING_STATE] >> 2 & 7;
    bool compact = header[STRING_STATE] & 0x20, ascii = header[STRING_STATE] & 0x40;
    if (length > INT32_MAX || (width != 1 && width != 2 && width != 4))
        return false;
    /* Only an instance of a subclass keeps its characters elsewhere. */
    size_t data = ascii ? layout->ascii_data : layout->wide_data;
    size_t size = compact ? MIN(length, LONGEST_TEXT) * width : 0;
    source->size = data + size;
    const uint8_t *bytes = peek(peeker, source->start + data, size);
    for (size_t at = 0; bytes && at < size; at += width) {
        uint32_t character = bytes[at];
        if (width > 1)
            memcpy(&character, bytes + at, width);
        /* Python keeps the bytes of a path that is not UTF-8 as lone surrogates. */
        if (character - 0xdc80 < 0x80)
            *text++ = (char)character;
        else
            text = utf8_put(text, character);
    }
    *text = '\0';
    return bytes;
}

static bool is_code_type(struct python_codes *codes, struct peeker *peeker, uint64_t type)
{
    if (type && type == codes->type)
        return true;
    const uint8_t *name = peek(peeker, peek_word(peeker, type + TYPE_NAME), sizeof("code"));
    if (!name || memcmp(name, "code", sizeof("code")) != 0)
        return false;
    codes->type = type;
    return true;
}

static bool read_header(struct python_codes *codes, const struct python_layout *layout,
                        struct peeker *peeker, uint64_t address, struct reading *reading)
{
    __auto_type at = &layout->code;
    size_t size = MAX(MAX(at->file, at->name), MAX(at->lines, at->first_line)) + sizeof(uint64_t);
    const uint8_t *header = peek(peeker, address, MAX(size, BYTES_DATA));
    if (!header)
        return false;
    reading->sources[HEADER] = (struct extent){address, size};
    reading->sources[NAME].start = word_at(header, at->name);
    reading->sources[FILE_NAME].start = word_at(header, at->file);
    reading->sources[TABLE].start = word_at(header, at->lines);
    reading->first_line = (uint32_t)word_at(header, at->first_line);
    reading->length = word_at(header, OBJECT_LENGTH);
    return is_code_type(codes, peeker, word_at(header, OBJECT_TYPE));
}

static bool read_the_rest(const struct python_layout *layout, struct peeker *peeker,
                          struct reading *reading)
{
    struct extent *sources = reading->sources;
    if (!read_text(layout, peeker, &sources[NAME], reading->name) ||
        !read_text(layout, peeker, &sources[FILE_NAME], reading->file))
        return false;
    uint64_t table_size = peek_word(peeker, sources[TABLE].start + OBJECT_LENGTH);
    reading->table_size = MIN(table_size, LONGEST_TABLE);
    sources[TABLE].size = BYTES_DATA + MIN(table_size, TABLE_CHECKED);
    return table_size <= INT32_MAX;
}

static bool has_same_header(const struct python_code *code, const struct reading *reading)
{
    for (size_t i = 0; i < COUNT_OF(code->sources); i++) {
        if (code->sources[i].start != reading->sources[i].start)
            return false;
    }
    return code->first_line == reading->first_line && code->length == reading->length;
}

static bool has_same_text(const struct python_code *code, struct peeker *peeker,
                          const struct reading *reading)
{
    size_t checked = reading->sources[TABLE].size - BYTES_DATA;
    const uint8_t *table = peek(peeker, reading->sources[TABLE].start + BYTES_DATA, checked);
    return table && cursor_left(&code->lines) == reading->table_size &&
           memcmp(code->lines.at, table, checked) == 0 && strcmp(code->name, reading->name) == 0 &&
           strcmp(code->file, reading->file) == 0;
}

static struct python_code *copy(struct python_codes *codes, struct peeker *peeker,
                                const struct reading *reading, uint64_t now)
{
    static uint32_t serials;
    const uint8_t *table =
        peek(peeker, reading->sources[TABLE].start + BYTES_DATA, reading->table_size);
    if (!table)
        return NULL;
    size_t size = sizeof(struct python_code) + reading->table_size + strlen(reading->name) +
                  strlen(reading->file) + 2;
    struct python_code *code = xcalloc(1, size);
    char *name = mempcpy(code + 1, table, reading->table_size);
    char *file = stpcpy(name, reading->name) + 1;
    stpcpy(file, reading->file);
    *code = (struct python_code){.serial = __atomic_add_fetch(&serials, 1, __ATOMIC_RELAXED),
                                 .first_line = reading->first_line,
                                 .length = reading->length,
                                 .name = name,
                                 .file = file,
                                 .lines = cursor_over(code + 1, reading->table_size),
                                 .is_shim = !strcmp(name, "__init__") && !strcmp(file, name),
                                 .references = 1,
                                 .copied_ns = now};
    if (codes->bytes > BUDGET)
        codes_deinit(codes);
    codes->bytes += size;
    struct map_slot *slot = map_put(&codes->by_address, reading->sources[HEADER].start);
    code_release(slot->pointer);
    return slot->pointer = code;
}

static struct python_code *hold(struct python_code *code)
{
    __atomic_add_fetch(&code->references, 1, __ATOMIC_RELAXED);
    return code;
}

void code_release(struct python_code *code)
{
    if (code && !__atomic_sub_fetch(&code->references, 1, __ATOMIC_ACQ_REL))
        free(code);
}

static bool is_trusted(const struct python_code *code, uint64_t now)
{
    return now - code->checked_ns <=
           MIN((now - code->copied_ns) / TRUSTED_ONE_IN, LONGEST_TRUST_NS);
}

struct python_code *codes_recall(struct python_codes *codes, struct peeker *peeker,
                                 uint64_t address, bool unchanged, uint64_t now)
{
    struct python_code *code = map_pointer(&codes->by_address, address);
    if (!code || code->hinted_ns == now)
        return NULL;
    bool trusted = is_trusted(code, now);
    if (trusted && unchanged)
        return hold(code);
    for (size_t i = 0; i < (trusted ? 1 : COUNT_OF(code->sources)); i++)
        peek_want(peeker, code->sources[i]);
    code->hinted_ns = now;
    return NULL;
}

struct python_code *codes_read(struct python_codes *codes, const struct python_layout *layout,
                               struct peeker *peeker, uint64_t address, uint64_t now)
{
    struct python_code *code = map_pointer(&codes->by_address, address);
    struct reading reading;
    if (!read_header(codes, layout, peeker, address, &reading))
        return NULL;
    if (code && is_trusted(code, now) && has_same_header(code, &reading))
        return hold(code);
    if (!read_the_rest(layout, peeker, &reading))
        return NULL;
    if (!code || !has_same_header(code, &reading) || !has_same_text(code, peeker, &reading))
        code = copy(codes, peeker, &reading, now);
    if (!code)
        return NULL;
    memcpy(code->sources, reading.sources, sizeof(code->sources));
    code->checked_ns = now;
    return hold(code);
}

void codes_deinit(struct python_codes *codes)
{
    MAP_FOREACH(slot, &codes->by_address)
        code_release(slot->pointer);
    map_deinit(&codes->by_address);
    codes->bytes = 0;
}

/* Pairs of steps, in bytes and in lines. Up to 3.9 the line changes after the bytes. */
static uint32_t line_from_pairs(struct cursor table, uint32_t line, int64_t offset, bool before)
{
    while (cursor_left(&table) >= 2) {
        offset -= cursor_u8(&table);
        int8_t step = (int8_t)cursor_u8(&table);
        if (offset < 0 && !before)
            return line;
        if (!before || step != INT8_MIN)
            line = (uint32_t)(line + (int64_t)step);
        if (offset < 0)
            return line;
    }
    return line;
}

static uint32_t read_line_step(struct cursor table)
{
    uint32_t value = 0, byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
        byte = cursor_u8(&table);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* An entry's first byte, and no other, has its top bit set. It holds a form and a length. */
static uint32_t line_from_locations(struct cursor table, uint32_t line, int64_t offset)
{
    enum {
        ONE_LINE = 10,
        NO_COLUMNS = 13,
        NO_LOCATION = 15
    };
    while (offset >= 0 && cursor_left(&table)) {
        unsigned byte = cursor_u8(&table), form = byte >> 3 & 0xf;
        if (!(byte & 0x80))
            continue;
        if (form >= ONE_LINE && form != NO_LOCATION)
            line += form < NO_COLUMNS ? form - ONE_LINE : read_line_step(table);
        offset -= ((byte & 7) + 1) * INT64_C(2);
    }
    return offset < 0 ? line : 0;
}

uint32_t code_line(const struct python_code *code, unsigned minor, int64_t offset)
{
    if (offset < 0)
        return code->first_line;
    if (minor >= 11)
        return line_from_locations(code->lines, code->first_line, offset);
    /* Such a table has no entry for its last line, so one that was cut cannot be told from it. */
    return cursor_left(&code->lines) < LONGEST_TABLE
               ? line_from_pairs(code->lines, code->first_line, offset, minor == 10)
               : 0;
}
