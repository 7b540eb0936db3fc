#include "client/store/failures.h"

#include <glib.h>

#define MOST_FAILURES 4096

struct error *failures_write(struct result *result, const struct host_failure *failures,
                             size_t count)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        g_autofree char *reason = g_strdelimit(g_strdup(failures[i].reason), "\n", ' ');
        g_string_append_printf(text, "%s\t%s\n", failures[i].host, reason);
    }
    return result_write_member(result, FAILURES_MEMBER, text->str, text->len);
}

static const char *text_between(struct tables *tables, const char *begin, const char *end)
{
    return tables_string(tables, (ProtobufCBinaryData){(size_t)(end - begin), (uint8_t *)begin});
}

void failures_read(struct tables *tables, const struct result *result)
{
    AUTO_CLOSE int fd = result_open_member(result, FAILURES_MEMBER);
    g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
    const char *line = file ? g_mapped_file_get_contents(file) : NULL;
    __auto_type failures = &tables->profile->failures;
    for (size_t left = line ? g_mapped_file_get_length(file) : 0;
         left && failures->count < MOST_FAILURES;) {
        const char *end = memchr(line, '\n', left);
        const char *tab = end ? memchr(line, '\t', (size_t)(end - line)) : NULL;
        if (!tab)
            return;
        VEC_PUSH(failures, {text_between(tables, line, tab), text_between(tables, tab + 1, end)});
        left -= (size_t)(end + 1 - line);
        line = end + 1;
    }
}
