#include "client/cli/completion.h"

/* Prints the single words of a list such as "text (default), csv or json", if `text` has one. */
static bool print_choices(const char *text)
{
    g_autoptr(GRegex) asides = g_regex_new(" \\([^)]*\\)", 0, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(asides, text, -1, 0, "", 0, NULL);
    g_autoptr(GRegex) list = g_regex_new(
        "(?:^|: )([a-z][-a-z]*(?:(?:[,;]\\s| or )(?!or )[-a-z]+(?=[,;:.]| or |$))+)", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(list, plain, 0, &match))
        return false;
    g_autofree char *found = g_match_info_fetch(match, 1);
    g_auto(GStrv) choices = g_regex_split_simple("[,;]\\s| or ", found, 0, 0);
    for (char **choice = choices; *choice; choice++)
        puts(*choice);
    return true;
}

static void print_values(const struct command *command, const GOptionEntry *entry)
{
    static const char *const kinds[][2] = {
        {"FILE", ":files"},      {"RESULT", ":files"}, {"KEY", ":files"},
        {"DIR", ":directories"}, {"USER", ":users"},   {"PREFIX", ":commands"},
    };
    if (print_choices(entry->description))
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (g_str_equal(entry->arg_description, kinds[i][0]))
            puts(kinds[i][1]);
    }
    /* A long list is in the details, under a heading such as "Views: ". */
    g_autofree char *heading =
        g_strdup_printf("%c%ss: ", g_ascii_toupper(*entry->long_name), entry->long_name + 1);
    const char *list = strstr(command->details ?: "", heading);
    if (list)
        print_choices(list);
}

static void print_commands(const struct command *const *commands, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf("%s\t%s\n", commands[i]->name, commands[i]->summary);
}

/* By the operand's word in the usage. The last of them stands for any more. */
static void print_operand(const struct command *const *commands, size_t count,
                          const struct command *command, unsigned index)
{
    g_auto(GStrv) usage = g_strsplit(command->usage, " ", 0);
    if (index >= command->max_operands)
        return;
    unsigned at = 0;
    while (at < index && usage[at + 1] && !g_str_has_suffix(usage[at], "..."))
        at++;
    if (strchr(usage[at], '|'))
        puts(g_strdelimit(usage[at], "|", '\n'));
    else if (strstr(usage[at], "TARGET"))
        puts(":hosts");
    else if (strstr(usage[at], "COMMAND"))
        print_commands(commands, count);
    else if (!strstr(usage[at], "FUNCTION"))
        puts(":files");
}

static void print_options(const option_list *options)
{
    VEC_FOREACH(entry, options) {
        if (!((*entry)->flags & G_OPTION_FLAG_HIDDEN))
            printf("--%s\t%s\n", (*entry)->long_name, (*entry)->description);
    }
    puts("--help\tshow the help");
}

/* The option whose value is the next word, or NULL. */
static const GOptionEntry *awaiting_value(const option_list *options, const char *word)
{
    const GOptionEntry *entry = option_in(options, word);
    return entry && entry->arg != G_OPTION_ARG_NONE && (word[1] == '-' || !word[2]) ? entry : NULL;
}

static void complete_arguments(const struct command *const *commands, size_t count,
                               const struct command *command, char **words)
{
    option_list options = command_options(command);
    const GOptionEntry *awaiting = NULL;
    unsigned operands = 0;
    for (; words[1] && !g_str_equal(*words, "--"); words++) {
        operands += !awaiting && **words != '-';
        awaiting = awaiting ? NULL : awaiting_value(&options, *words);
    }
    g_autofree char *name = g_strndup(*words, strcspn(*words, "="));
    if (!awaiting && !g_str_equal(name, *words))
        awaiting = awaiting_value(&options, name);
    if (words[1])
        puts(command->launches && !words[2] ? ":commands" : ":files");
    else if (awaiting)
        print_values(command, awaiting);
    else if (**words == '-')
        print_options(&options);
    else
        print_operand(commands, count, command, operands);
    VEC_DEINIT(&options);
}

void completion_print(const struct command *const *commands, size_t count, char **words)
{
    if (words[0] && words[1]) {
        for (size_t i = 0; i < count; i++) {
            if (g_str_equal(words[0], commands[i]->name))
                complete_arguments(commands, count, commands[i], words + 1);
        }
    } else if (words[0] && *words[0] == '-') {
        puts("--help\tshow the help\n--version\tshow the version");
    } else {
        print_commands(commands, count);
    }
}
