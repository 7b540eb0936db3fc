#include "agentd/daemon/config.h"

#include "agentd/session/previous.h"
#include "common/io.h"
#include "common/message.h"
#include "common/nearest.h"
#include "common/quantity.h"
#include "common/wire.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#define LARGEST_FILE MIB
#define MOST_RECORDINGS 64
#define DEFAULT_WINDOW "10m"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum key {
    ALL,
    NAME,
    CGROUP,
    KEEP_LAST,
    FREQUENCY,
    MAX_SIZE,
    TRIGGER,
    NO_WAITS,
    KEY_COUNT
};

/* As the options of `sonde record`. */
static const char *const keys[KEY_COUNT] = {"all",       "name",     "cgroup",  "keep-last",
                                            "frequency", "max-size", "trigger", "no-waits"};

struct parser {
    start_list *starts;
    unsigned line;
    /* The rest is about the last section. */
    unsigned heading_line, key_lines[KEY_COUNT];
    struct keeping_words keeping;
    VEC(char *) triggers;
};

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* "Keep Last" and "keep_last" become "keep-last". */
static char *fold_key(char *key)
{
    for (char *at = key; *at; at++)
        *at = (char)(*at == ' ' || *at == '_' ? '-' : tolower((unsigned char)*at));
    return key;
}

/* "10 M" becomes "10m". */
static char *fold_amount(char *amount)
{
    for (char *at = amount; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    char *gap = amount + strcspn(amount, " \t"), *unit = gap + strspn(gap, " \t");
    if (isalpha((unsigned char)*unit))
        memmove(gap, unit, strlen(unit) + 1);
    return amount;
}

/* To lower case, but for a task's name. */
static char *fold_trigger(char *trigger)
{
    bool named = strncasecmp(trigger, "task", strlen("task")) == 0;
    unsigned colons = 0;
    for (char *at = trigger; *at && !(named && colons == 2); at++) {
        colons += *at == ':';
        *at = (char)tolower((unsigned char)*at);
    }
    return trigger;
}

/* A comment starts a line or follows a blank, outside quotes. */
static void cut_comment(char *line)
{
    char quote = 0;
    for (char *at = line; *at; at++) {
        if (!quote && (*at == '#' || *at == ';') &&
            (at == line || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
        if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\'') && strchr(at + 1, *at))
            quote = *at;
    }
}

static struct error *unquote(char **value)
{
    char *text = *value, *last = text + strlen(text) - 1;
    if (strstr(text, "“") || strstr(text, "‘"))
        return error_new("the value has curly quotes; use straight ones, or none");
    if (*text != '"' && *text != '\'')
        return NULL;
    if (last == text || *last != *text)
        return error_new("the quote is not closed at the end of the value; close or remove it");
    *last = '\0';
    *value = text + 1;
    return NULL;
}

static struct error *parse_switch(const char *key, const char *value, protobuf_c_boolean *on)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *on = i % 2 == 1;
        if (strcasecmp(value, words[i]) == 0)
            return NULL;
    }
    return error_new("%s: '%.80s' is neither yes nor no", key, value);
}

static struct error *find_key(const char *typed, enum key *key)
{
    struct nearest nearest = {.typed = typed};
    for (*key = 0; *key < KEY_COUNT; ++*key) {
        if (strcmp(typed, keys[*key]) == 0)
            return NULL;
        nearest_offer(&nearest, keys[*key]);
    }
    struct error *error = error_new("'%.80s' is not a setting", typed);
    return *nearest.name ? error_advise(error, "the nearest is %s", nearest.name)
                         : error_advise(error, "use all, name, cgroup, keep-last, frequency, "
                                               "max-size, trigger or no-waits");
}

static struct error *apply(struct parser *parser, enum key key, char *value)
{
    Pb__Start *start = &parser->starts->items[parser->starts->count - 1];
    if (key == ALL || key == NO_WAITS)
        TRY(parse_switch(keys[key], value, key == ALL ? &start->system : &start->no_waits));
    if (key == NAME && strchr(value, '/'))
        return error_new("name: '%.80s' is a path; give only its last part", value);
    if (key == NAME || key == CGROUP)
        *(key == NAME ? &start->name : &start->cgroup) = bytes_of(value);
    if (key == KEEP_LAST || key == MAX_SIZE)
        *(key == MAX_SIZE ? &parser->keeping.max_size : &parser->keeping.keep_last) =
            fold_amount(value);
    if (key == FREQUENCY) {
        char *unit = strstr(fold_amount(value), "hz");
        if (unit && !unit[2])
            *unit = '\0';
        TRY(parse_count(keys[key], value, HIGHEST_FREQUENCY, &start->frequency));
    }
    if (key == TRIGGER) {
        parser->triggers.items[parser->triggers.count - 1] = fold_trigger(value);
        VEC_PUSH(&parser->triggers, NULL);
    }
    if (start->system + !!start->name.len + !!start->cgroup.len > 1)
        return error_new("[%s] already has something to record; give each of all, name and cgroup "
                         "a [SECTION] of its own",
                         start->session);
    /* After each setting, so that an error has that setting's line. */
    parser->keeping.triggers = parser->triggers.items;
    return parse_keeping(&parser->keeping, start);
}

static struct error *parse_setting(struct parser *parser, char *line)
{
    char *value = line;
    char *typed = strsep(&value, "=:");
    enum key key;
    if (!value)
        return error_new("'%.80s' is neither [SECTION] nor KEY = VALUE; start a comment with #",
                         line);
    TRY(find_key(fold_key(trim(typed)), &key));
    if (!parser->starts->count)
        return error_new("%s is in no section; put a line such as [web] above it", keys[key]);
    if (parser->key_lines[key] && key != TRIGGER)
        return error_new("%s is already set on line %u; remove one", keys[key],
                         parser->key_lines[key]);
    parser->key_lines[key] = parser->line;
    value = trim(value);
    TRY(unquote(&value));
    return *value ? apply(parser, key, value)
                  : error_new("%s has no value; give one, or remove the line", keys[key]);
}

static struct error *end_section(struct parser *parser)
{
    const Pb__Start *start =
        parser->heading_line ? &parser->starts->items[parser->starts->count - 1] : NULL;
    if (!start || start->system || start->name.len || start->cgroup.len)
        return NULL;
    parser->line = parser->heading_line;
    return error_new(
        "[%s] has nothing to record; add `all = yes`, `name = PROGRAM` or `cgroup = PATH`",
        start->session);
}

static struct error *parse_heading(struct parser *parser, char *line)
{
    TRY(end_section(parser));
    char *last = line + strlen(line) - 1;
    if (*last != ']')
        return error_new("the line starts with [ and does not end with ]; write it as [web]");
    *last = '\0';
    Pb__Start start = PB__START__INIT;
    start.session = trim(line + 1);
    TRY(wire_check_session_name(start.session));
    if (strlen(start.session) > PREVIOUS_NAME_LIMIT || strstr(start.session, PREVIOUS_SUFFIX))
        return error_new("a name has at most %d characters, and no " PREVIOUS_SUFFIX
                         "; choose another",
                         PREVIOUS_NAME_LIMIT);
    VEC_FOREACH(other, parser->starts) {
        if (strcmp(other->session, start.session) == 0)
            return error_new("there is already a [%s]; rename one", start.session);
    }
    if (parser->starts->count == MOST_RECORDINGS)
        return error_new("there are too many recordings; the limit is %d", MOST_RECORDINGS);
    VEC_PUSH(parser->starts, start);
    parser->heading_line = parser->line;
    memset(parser->key_lines, 0, sizeof(parser->key_lines));
    parser->keeping = (struct keeping_words){.keep_last = DEFAULT_WINDOW};
    parser->triggers.count = 0;
    VEC_PUSH(&parser->triggers, NULL);
    return NULL;
}

static struct error *parse_lines(struct parser *parser, char *text)
{
    while (*text) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        parser->line++;
        cut_comment(line);
        line = trim(line);
        if (*line)
            TRY(*line == '[' ? parse_heading(parser, line) : parse_setting(parser, line));
    }
    return end_section(parser);
}

static void blank_out(char *text, const char *unwanted)
{
    while ((text = strstr(text, unwanted)))
        memset(text, ' ', strlen(unwanted));
}

static struct error *load(const char *path, char **text)
{
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_advise(error_errno("cannot read %s", path), "name a file with --config");
    size_t size = (size_t)status.st_size;
    if (size > LARGEST_FILE)
        return error_new("%s is too large; the limit is 1 MiB", path);
    *text = xcalloc(size + 1, 1);
    if (!read_all_at(fd, *text, size, 0))
        return error_errno("cannot read %s", path);
    if (strlen(*text) != size)
        return error_new("%s is UTF-16, or not text; save it as UTF-8", path);
    blank_out(*text, BYTE_ORDER_MARK);
    blank_out(*text, NO_BREAK_SPACE);
    return NULL;
}

struct error *config_read(const char *path, start_list *starts)
{
    static char *text; /* the recordings point into it */
    TRY(load(path, &text));
    struct parser parser = {.starts = starts};
    struct error *error = parse_lines(&parser, text);
    VEC_DEINIT(&parser.triggers);
    TRY(error_wrap(error, "%s:%u", path, parser.line));
    return starts->count ? NULL
                         : error_new("%s names no recording; add a line [system], and under it "
                                     "`all = yes`",
                                     path);
}
