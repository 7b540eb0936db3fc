#include "client/query/source_text.h"

#include "common/io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_SOURCE_SIZE (64 * MIB)
#define MAX_LINE_SIZE (4 * KIB)
#define MAX_PATH_PARTS 64
#define TAB_WIDTH 8

void source_text_deinit(struct source_text *text)
{
    g_clear_pointer(&text->path, g_free);
    g_clear_pointer(&text->content, g_bytes_unref);
    VEC_DEINIT(&text->starts);
}

/* Reads only as much as its size says: files in /proc have none, and may never end. */
static GBytes *read_file(const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path);
    if (fd < 0 || fstat(fd, status) < 0 || !status->st_size ||
        (size_t)status->st_size > MAX_SOURCE_SIZE)
        return NULL;
    size_t size = (size_t)status->st_size;
    g_autofree char *bytes = g_malloc(size);
    return read_all_at(fd, bytes, size, 0) ? g_bytes_new_take(g_steal_pointer(&bytes), size) : NULL;
}

static GBytes *without_mark(GBytes *file)
{
    size_t size;
    const char *bytes = g_bytes_get_data(file, &size);
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)) {
        size_t converted_size;
        char *converted =
            g_convert(bytes, (gssize)size, "UTF-8", "UTF-16", NULL, &converted_size, NULL);
        if (converted)
            return g_bytes_new_take(converted, converted_size);
    }
    size_t mark = size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return g_bytes_new_from_bytes(file, mark, size - mark);
}

/* As compilers count them: a line ends with LF, CRLF or CR. The last start is the file's end. */
static void find_lines(struct source_text *text)
{
    size_t size;
    const char *bytes = g_bytes_get_data(text->content, &size);
    VEC_PUSH(&text->starts, 0);
    for (size_t at = 1; at <= size; at++) {
        if (at == size || bytes[at - 1] == '\n' || (bytes[at - 1] == '\r' && bytes[at] != '\n'))
            VEC_PUSH(&text->starts, at);
    }
}

char *source_text_line(const struct source_text *text, uint32_t number)
{
    if (!number || number >= text->starts.count)
        return NULL;
    const size_t *start = &text->starts.items[number - 1];
    const char *at = (const char *)g_bytes_get_data(text->content, NULL) + start[0];
    const char *end = at + MIN(start[1] - start[0], MAX_LINE_SIZE);
    GString *line = g_string_new(NULL);
    for (size_t column = 0; at < end;) {
        gunichar character = g_utf8_get_char_validated(at, end - at);
        bool is_utf8 = g_unichar_validate(character);
        /* Any other byte is taken for Latin-1. */
        character = is_utf8 ? character : *at ? (guchar)*at : 0xfffd;
        at = is_utf8 ? g_utf8_next_char(at) : at + 1;
        do {
            g_string_append_unichar(line, character == '\t' || character == '\f' ? ' ' : character);
        } while (++column % TAB_WIDTH && character == '\t');
    }
    return g_strchomp(g_string_free(line, false));
}

static bool has_code_on(const struct source_text *text, const struct source_evidence *evidence)
{
    for (size_t i = 0; i < evidence->line_count; i++) {
        g_autofree char *line = source_text_line(text, evidence->lines[i]);
        if (!line || !*g_strchug(line) || g_str_has_prefix(line, "//"))
            return false;
    }
    return true;
}

static const char *find_doubt(const struct source_text *text, GBytes *file,
                              const struct stat *status, const struct source_evidence *evidence)
{
    if (*evidence->md5) {
        g_autofree char *md5 = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, file);
        return g_str_equal(md5, evidence->md5) ? NULL
                                               : "its checksum is not the one the compiler saw";
    }
    if (!has_code_on(text, evidence))
        return "it has nothing on some lines that had code";
    if (evidence->latest_unix_s && status->st_mtime > 0 &&
        (uint64_t)status->st_mtime > evidence->latest_unix_s)
        return "it is newer than the code that ran";
    return NULL;
}

static void try_file(struct source_text *best, const char *path,
                     const struct source_evidence *evidence)
{
    struct stat status;
    g_autoptr(GBytes) file = !best->path || best->doubt ? read_file(path, &status) : NULL;
    if (!file)
        return;
    struct source_text text = {.path = g_strdup(path), .content = without_mark(file)};
    find_lines(&text);
    text.doubt = find_doubt(&text, file, &status, evidence);
    bool is_better = !best->path || !text.doubt;
    source_text_deinit(is_better ? best : &text);
    if (is_better)
        *best = text;
}

/* What follows the directory in the path, or NULL if the path is not in it. */
static const char *path_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    while (length && directory[length - 1] == '/')
        length--;
    bool within = strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
    return within || !*directory ? path + length : NULL;
}

static void try_under(struct source_text *best, const char *directory, const char *rest,
                      bool confined, const struct source_evidence *evidence)
{
    g_autofree char *path = g_build_filename(directory, rest, NULL);
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *root = real ? realpath(directory, NULL) : NULL;
    if (root && (!confined || path_within(real, root)))
        try_file(best, real, evidence);
}

void source_text_init(struct source_text *text, const struct source_options *options,
                      const struct source_evidence *evidence)
{
    *text = (struct source_text){0};
    for (char **map = options->maps; map && *map; map++) {
        g_auto(GStrv) sides = g_strsplit(*map, "=", 2);
        const char *rest = path_within(evidence->path, sides[0]);
        if (rest)
            try_under(text, sides[1], rest, options->confined, evidence);
    }
    const char *tail = evidence->path;
    for (int parts = 0; tail && *tail && parts < MAX_PATH_PARTS; parts++) {
        for (char **directory = options->directories; directory && *directory; directory++)
            try_under(text, *directory, tail, options->confined, evidence);
        tail = strchr(tail + 1, '/');
    }
    if (!options->confined)
        try_file(text, evidence->path, evidence);
    if (!text->path)
        text->doubt = options->confined
                          ? "it is not under a --source-dir or a --source-map"
                          : "it was not found; say where it is with --source-dir or --source-map";
}
