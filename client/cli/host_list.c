#include "client/cli/host_list.h"

#include "client/remote/destination.h"

#include <fcntl.h>
#include <glib.h>

#define MOST_HOSTS 1000
#define LARGEST_FILE MIB

static struct error *read_bytes(const char *path, GString *bytes)
{
    AUTO_CLOSE int fd =
        g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    char block[16 * KIB];
    ssize_t got = -1;
    while (fd >= 0 && bytes->len <= LARGEST_FILE && (got = read(fd, block, sizeof(block))) > 0)
        g_string_append_len(bytes, block, got);
    if (got < 0)
        return error_advise(error_errno("cannot read %s", path), "check --hosts");
    return bytes->len > LARGEST_FILE
               ? error_new("%s is larger than 1 MiB, which is the limit; check --hosts", path)
               : NULL;
}

/* Targets are ASCII, so only a comment can depend on which 8-bit encoding it is. */
static char *decode(const GString *bytes)
{
    bool wide =
        g_str_has_prefix(bytes->str, "\xff\xfe") || g_str_has_prefix(bytes->str, "\xfe\xff");
    return wide ? g_convert(bytes->str, (gssize)bytes->len, "UTF-8", "UTF-16", NULL, NULL, NULL)
                : g_utf8_make_valid(bytes->str, (gssize)bytes->len);
}

/* Less its comment, and the blanks and invisible characters that editors and pasting leave. */
static char *target_in(const char *line)
{
    GString *target = g_string_new(NULL);
    for (; *line && *line != '#'; line = g_utf8_next_char(line)) {
        gunichar letter = g_utf8_get_char(line);
        bool blank = g_unichar_isspace(letter) || g_unichar_type(letter) == G_UNICODE_FORMAT;
        g_string_append_unichar(target, blank ? ' ' : letter);
    }
    return g_strchomp(g_strchug(g_string_free(target, false)));
}

static struct error *add_target(GPtrArray *targets, GHashTable *seen, const char *text)
{
    if (strpbrk(text, " ,;"))
        return error_new("'%.80s' is more than a target; put one on each line, and # before a "
                         "comment",
                         text);
    AUTO(destination_deinit) struct destination parts = {0};
    TRY(error_wrap(destination_parse(text, &parts), "'%.80s'", text));
    g_autofree char *host = g_ascii_strdown(parts.host, -1);
    if (g_hash_table_add(seen, g_strjoin(" ", parts.user ?: "", host, parts.port ?: "", NULL)))
        g_ptr_array_add(targets, g_strdup(text));
    return targets->len > MOST_HOSTS
               ? error_new("more than %d hosts, which is the limit; record them in parts, and "
                           "give `sonde report` all the results",
                           MOST_HOSTS)
               : NULL;
}

struct error *host_list_read(const char *path, char ***targets)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    TRY(read_bytes(path, bytes));
    g_autofree char *text = decode(bytes);
    if (!text)
        return error_new("%s is not valid UTF-16; save it as UTF-8", path);

    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) lines = g_strsplit(text, strchr(text, '\n') ? "\n" : "\r", 0);
    for (size_t i = 0; lines[i]; i++) {
        g_autofree char *target = target_in(lines[i]);
        if (*target)
            TRY(error_wrap(add_target(found, seen, target), "%s, line %zu", path, i + 1));
    }
    if (!found->len)
        return error_new("%s names no host; put one on each line", path);
    g_ptr_array_add(found, NULL);
    *targets = (char **)g_ptr_array_free(TAKE(found), false);
    return NULL;
}
