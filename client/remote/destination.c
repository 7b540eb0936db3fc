#include "client/remote/destination.h"

#include <glib.h>

#define URI_SCHEME "ssh://"

/* `DOMAIN\user` and `user@domain` are how directory services name accounts. */
static const char pattern[] = "^(?:(?<user>\\w(?:[\\w.+@-]|\\\\\\w)*)@)?"
                              "(?|(?<host>\\w[\\w.+-]*)(?::(?<port>\\d{1,5}))?"
                              "|\\[(?<host>[\\w:][\\w.:%-]*)\\](?::(?<port>\\d{1,5}))?"
                              "|(?<host>[[:xdigit:]]*:[[:xdigit:]]*:[\\w.:%]*))\\z";

static char *part(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);
    return text && *text ? TAKE(text) : NULL;
}

static char *without_scheme(const char *text)
{
    if (!g_str_has_prefix(text, URI_SCHEME))
        return g_strdup(text);
    text += strlen(URI_SCHEME);
    return g_uri_unescape_segment(text, text + strlen(text) - g_str_has_suffix(text, "/"), NULL);
}

struct error *destination_parse(const char *text, struct destination *destination)
{
    g_autofree char *plain = without_scheme(text);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!plain || !g_str_is_ascii(plain) || !g_regex_match(regex, plain, 0, &match))
        return error_new("that is not a host's name; a target is [user@]host[:port], ssh://... or "
                         "an alias from the SSH configuration");
    *destination =
        (struct destination){part(match, "user"), part(match, "host"), part(match, "port")};
    if (destination->port &&
        !g_ascii_string_to_unsigned(destination->port, 10, 1, 65535, NULL, NULL))
        return error_new("there is no port %s; give one from 1 to 65535", destination->port);
    return NULL;
}

void destination_deinit(struct destination *destination)
{
    g_free(destination->user);
    g_free(destination->host);
    g_free(destination->port);
}
