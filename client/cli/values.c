#include "client/cli/values.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

struct error *parse_number(const char *option, const char *text, uint64_t min, uint64_t max,
                           uint64_t *number)
{
    if (g_ascii_string_to_unsigned(text, 10, min, max, number, NULL))
        return NULL;
    return error_new("%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64, option, text,
                     min, max);
}

struct error *parse_choice(const char *option, const char *text, const char *const *choices,
                           size_t *index)
{
    for (*index = 0; choices[*index]; ++*index) {
        if (!text || g_str_equal(text, choices[*index]))
            return NULL;
    }
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    return error_new("%s: '%s' is unknown; choose from %s", option, text, list);
}

bool resembles(const char *typed, const char *known)
{
    size_t same = 0;
    while (typed[same] && typed[same] == known[same])
        same++;
    typed += same;
    known += same;
    if (!*typed || !*known)
        return same >= 2;
    bool swapped = typed[0] == known[1] && typed[1] == known[0];
    return g_str_equal(typed + 1, known) || g_str_equal(typed, known + 1) ||
           g_str_equal(typed + 1, known + 1) || (swapped && g_str_equal(typed + 2, known + 2));
}
