#include "client/view/text.h"

#include <string.h>
#include <sys/ioctl.h>

#define ELLIPSIS "..."
#define MIN_WIDTH 40

static bool is_visible(gunichar character)
{
    if (!g_unichar_validate(character))
        return false;
    GUnicodeType type = g_unichar_type(character);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_safe(const char *text)
{
    GString *safe = g_string_sized_new(strlen(text));
    while (*text) {
        const char *start = text;
        while (g_ascii_isprint(*text))
            text++;
        if (text == start && is_visible(g_utf8_get_char_validated(text, -1)))
            text = g_utf8_next_char(text);
        if (text == start)
            g_string_append_printf(safe, "\\x%02x", (unsigned char)*text++);
        else
            g_string_append_len(safe, start, text - start);
    }
    return g_string_free(safe, false);
}

static size_t character_width(const char *at)
{
    if (g_ascii_isprint(*at))
        return 1;
    gunichar character = g_utf8_get_char(at);
    return g_unichar_iszerowidth(character) ? 0 : 1 + (size_t)g_unichar_iswide(character);
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += character_width(text);
    return width;
}

char *text_cut(const char *text, size_t width)
{
    if (text_width(text) <= width)
        return g_strdup(text);
    size_t room = width - MIN(width, strlen(ELLIPSIS)), used = 0;
    const char *head = text, *tail = text + strlen(text);
    for (; used + character_width(head) <= room / 2; head = g_utf8_next_char(head))
        used += character_width(head);
    for (; used + character_width(g_utf8_prev_char(tail)) <= room; used += character_width(tail))
        tail = g_utf8_prev_char(tail);
    return g_strdup_printf("%.*s%.*s%s", (int)(head - text), text, (int)(width - room), ELLIPSIS,
                           tail);
}

/* The length of what starts at `at` and holds brackets that enclose nothing of interest. */
static size_t literal_length(const char *at)
{
    static const char *const literals[] = {
        "(anonymous namespace)",
        "operator<=>",
        "operator<<",
        "operator>>",
        "operator->",
        "operator<",
        "operator>",
        "->",
        "(*",
    };
    for (size_t i = 0; i < COUNT_OF(literals); i++) {
        if (*at == *literals[i] && g_str_has_prefix(at, literals[i]))
            return *at == '(' && at[1] == '*' ? MIN(strcspn(at, ")") + 1, strlen(at))
                                              : strlen(literals[i]);
    }
    return 0;
}

/* Empties the brackets that are nested `level` deep, counting from 0. */
static char *without_nested(const char *name, const char brackets[2], size_t level)
{
    GString *kept = g_string_new(NULL);
    size_t depth = 0;
    for (const char *at = name; *at;) {
        size_t literal = literal_length(at), length = MAX(literal, 1);
        if (!literal && *at == brackets[1] && depth)
            depth--;
        if (depth <= level)
            g_string_append_len(kept, at, (gssize)length);
        if (!literal && *at == brackets[0] && depth++ == level && at[1] != brackets[1])
            g_string_append(kept, ELLIPSIS);
        at += length;
    }
    if (depth)
        g_string_assign(kept, name);
    return g_string_free(kept, false);
}

/* A Rust method's type says more than its trait, and has to outlast the template arguments. */
static char *without_trait(const char *name)
{
    const char *type_end = NULL;
    size_t depth = 0;
    for (const char *at = name; *name == '<' && *at; at += MAX(literal_length(at), 1)) {
        depth += (size_t)((*at == '<') - (*at == '>'));
        if (!type_end && (!depth || (depth == 1 && g_str_has_prefix(at, " as "))))
            type_end = at;
        if (!depth && at[1] == ':')
            return g_strdup_printf("%.*s%s", (int)(type_end - name - 1), name + 1, at + 1);
        if (!depth)
            break;
    }
    return g_strdup(name);
}

/* What follows the outermost C++ or Rust scope, or a Java class's package; or NULL. */
static const char *inner_scope(const char *name)
{
    for (const char *at = name; *at; at++) {
        if (at[0] == ':' && at[1] == ':' && at[2])
            return at + 2;
        if (at > name && g_ascii_isalnum(at[-1]) && *at == '.' && g_ascii_isupper(at[1]))
            return at + 1;
    }
    return NULL;
}

/* Leaves the class for as long as there is room for it, and the function's own name to the last. */
static char *without_scopes(char *name, size_t width)
{
    char *parameters = g_strrstr(name, "(" ELLIPSIS ")");
    if (parameters && parameters > name && !strchr(parameters, ':'))
        *parameters = 0;
    const char *kept = name, *inner = text_width(name) > width ? inner_scope(name) : NULL;
    for (; inner; inner = inner_scope(kept)) {
        kept = inner;
        if (strlen(ELLIPSIS) + text_width(kept) <= width)
            return g_strconcat(ELLIPSIS, kept, NULL);
    }
    return text_cut(kept, width);
}

char *text_cut_function(const char *name, size_t width)
{
    static const struct {
        const char *brackets;
        size_t level;
    } steps[] = {{"<>", 2}, {"()", 0}, {"<>", 1}, {"<>", 0}};
    if (text_width(name) <= width)
        return g_strdup(name);
    g_autofree char *shorter = without_trait(name);
    for (size_t i = 0; i < COUNT_OF(steps) && text_width(shorter) > width; i++) {
        g_autofree char *longer = shorter;
        shorter = without_nested(longer, steps[i].brackets, steps[i].level);
    }
    return text_width(shorter) > width ? without_scopes(shorter, width) : g_steal_pointer(&shorter);
}

void text_wrap(FILE *out, const char *text, size_t indent, size_t width)
{
    g_auto(GStrv) words = g_strsplit(text, " ", 0);
    size_t column = indent;
    for (char **word = words; *word; word++) {
        size_t needed = text_width(*word);
        if (column > indent && column + 1 + needed > width) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        fprintf(out, "%s%s", column > indent ? " " : "", *word);
        column += needed + (column > indent);
    }
    fputc('\n', out);
}

static _Thread_local FILE *imitated;

void terminal_imitate(FILE *model)
{
    imitated = model;
}

struct terminal terminal_of(FILE *out)
{
    if (imitated && fileno(out) < 0)
        out = imitated;
    struct winsize size = {0};
    bool is_terminal = ioctl(fileno(out), TIOCGWINSZ, &size) == 0;
    const char *columns = getenv("COLUMNS"), *no_colour = getenv("NO_COLOR");
    guint64 width = size.ws_col;
    if (!width && !(columns && g_ascii_string_to_unsigned(columns, 10, 1, 9999, &width, NULL)))
        width = is_terminal ? 80 : WIDTH_UNLIMITED;
    bool interactive = is_terminal && g_strcmp0(getenv("TERM"), "dumb") != 0;
    return (struct terminal){.width = MAX(width, MIN_WIDTH),
                             .height = size.ws_row,
                             .interactive = interactive,
                             .colour = interactive && !(no_colour && *no_colour)};
}

char *text_duration(double seconds)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds > 0 && seconds < 0.9995 && unit + 1 < COUNT_OF(units); unit++)
        seconds *= 1000;
    int places = seconds >= 99.95 || seconds == 0 ? 0 : seconds >= 9.995 ? 1 : 2;
    return g_strdup_printf("%.*f %s", places, seconds, units[unit]);
}
