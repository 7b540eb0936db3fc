#include "client/cli/command.h"

#include "client/cli/values.h"

#include <string.h>

option_list command_options(const struct command *command)
{
    option_list all = {0};
    for (size_t i = 0; i < COUNT_OF(command->options); i++) {
        for (const GOptionEntry *entry = command->options[i]; entry && entry->long_name; entry++)
            VEC_PUSH(&all, entry);
    }
    return all;
}

void command_print_help(const struct command *command, FILE *out)
{
    fprintf(out, "Usage: sonde %s %s\n\n%c%s.\n", command->name, command->usage,
            g_ascii_toupper(command->summary[0]), command->summary + 1);
    if (command->details)
        fprintf(out, "\n%s", command->details);
    fputs("\nOptions:\n", out);
    option_list options = command_options(command);
    VEC_FOREACH(each, &options) {
        const GOptionEntry *entry = *each;
        char letter[] = {'-', entry->short_name, ',', 0};
        g_autofree char *name = g_strjoin(" ", entry->long_name, entry->arg_description, NULL);
        if (!(entry->flags & G_OPTION_FLAG_HIDDEN))
            fprintf(out, "  %3s --%-21s %s\n", entry->short_name ? letter : "", name,
                    entry->description);
    }
    VEC_DEINIT(&options);
    fprintf(out, "  -h, --%-21s show this help\n\nExamples:\n", "help");
    g_auto(GStrv) lines = g_strsplit(command->examples, "\n", 0);
    for (char **line = lines; *line && **line; line++)
        fprintf(out, "  %s\n", *line);
}

const GOptionEntry *option_in(const option_list *options, const char *word)
{
    VEC_FOREACH(each, options) {
        const GOptionEntry *entry = *each;
        if (word[0] == '-' && word[1] &&
            (word[1] == '-' ? g_str_equal(word + 2, entry->long_name)
                            : word[1] == entry->short_name))
            return entry;
    }
    return NULL;
}

/* The words up to `--` as GLib wants them: behind a program name, and with -F99 as -F 99. */
static char **option_words(const option_list *options, char **words)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, "sonde");
    bool is_value = false;
    for (; *words && !g_str_equal(*words, "--"); words++) {
        const char *word = *words;
        const GOptionEntry *entry = is_value ? NULL : option_in(options, word);
        is_value = entry && entry->arg != G_OPTION_ARG_NONE;
        if (is_value && word[1] != '-' && word[2]) {
            g_strv_builder_add(builder, (char[]){'-', word[1], 0});
            word += 2;
            is_value = false;
        }
        g_strv_builder_add(builder, word);
    }
    return g_strv_builder_end(builder);
}

static struct error *option_error(const option_list *options, const GError *problem)
{
    struct error *error =
        error_new("%c%s", g_ascii_tolower(problem->message[0]), problem->message + 1);
    const char *typed = strstr(problem->message, "--");
    if (problem->code != G_OPTION_ERROR_UNKNOWN_OPTION || !typed)
        return error;
    g_autofree char *name = g_strndup(typed + 2, strcspn(typed + 2, "="));
    VEC_FOREACH(entry, options) {
        if (resembles(name, (*entry)->long_name))
            return error_advise(error, "the nearest is --%s", (*entry)->long_name);
    }
    return error;
}

/* Leaves the program's name and the operands in `*rest`. */
static struct error *parse_options(const struct command *command, char **words, char ***rest,
                                   gboolean *help)
{
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    const GOptionEntry help_option[] = {OPTION_FLAG("help", 'h', help, ""), G_OPTION_ENTRY_NULL};
    g_option_context_set_help_enabled(context, false);
    g_option_context_add_main_entries(context, help_option, NULL);
    for (size_t i = 0; i < COUNT_OF(command->options) && command->options[i]; i++)
        g_option_context_add_main_entries(context, command->options[i], NULL);

    option_list options = command_options(command);
    *rest = option_words(&options, words);
    g_autoptr(GError) problem = NULL;
    struct error *error = g_option_context_parse_strv(context, rest, &problem)
                              ? NULL
                              : option_error(&options, problem);
    VEC_DEINIT(&options);
    return error;
}

static struct error *check_operands(const struct command *command, char **operands)
{
    unsigned count = g_strv_length(operands);
    if (count < command->min_operands)
        return error_new("an argument is missing: sonde %s %s", command->name, command->usage);
    if (count > command->max_operands)
        return error_new("unexpected argument '%s'%s", operands[command->max_operands],
                         command->launches ? "; a command to run goes after --" : "");
    return NULL;
}

struct error *command_run(const struct command *command, char **words,
                          struct invocation *invocation)
{
    char **tail = words;
    while (*tail && !g_str_equal(*tail, "--"))
        tail++;
    if (*tail && command->launches) {
        invocation->launch = tail + 1;
        invocation->failure = STATUS_LAUNCHER_ERROR;
    }

    g_auto(GStrv) rest = NULL;
    gboolean help = false;
    TRY(error_advise(parse_options(command, words, &rest, &help), "see 'sonde %s --help'",
                     command->name));
    if (help) {
        command_print_help(command, stdout);
        return NULL;
    }

    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)rest + 1);
    if (*tail && !command->launches)
        g_strv_builder_addv(builder, (const char **)tail + 1);
    g_auto(GStrv) operands = g_strv_builder_end(builder);
    TRY(error_advise(check_operands(command, operands), "see 'sonde %s --help'", command->name));
    invocation->operands = operands;
    struct error *error = command->run(invocation);
    invocation->operands = NULL;
    return error;
}
