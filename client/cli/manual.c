#include "client/cli/manual.h"

/* As lines of text, whatever it holds. Dashes and quotes stay ASCII, so they can be pasted. */
static void put_text(const char *text)
{
    bool starts_line = true;
    for (; *text; starts_line = *text++ == '\n') {
        if (starts_line && *text == '.')
            fputs("\\&", stdout);
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                             : *text == '^'  ? "\\(ha"
                             : *text == '~'  ? "\\(ti"
                                             : NULL;
        fputs(escape ?: (char[]){*text, 0}, stdout);
    }
    if (!starts_line)
        putchar('\n');
}

/* Help text is laid out for a terminal, and its indented lines and columns must stay as they are.
 */
static void put_details(const char *details)
{
    g_auto(GStrv) paragraphs = g_strsplit(details, "\n\n", 0);
    for (char **paragraph = paragraphs; *paragraph; paragraph++) {
        puts(strstr(*paragraph, "  ") ? ".PP\n.nf" : ".PP");
        put_text(*paragraph);
        puts(".fi");
    }
}

static void put_head(const char *page, const char *summary)
{
    g_autofree char *title = g_ascii_strup(page, -1),
                    *line = g_strdup_printf("%s - %s", page, summary);
    printf(".TH %s 1 \"\" \"Sonde " SONDE_VERSION "\"\n.nh\n.ad l\n.SH NAME\n", title);
    put_text(line);
}

static void put_examples(const char *examples)
{
    puts(".SH EXAMPLES\n.nf");
    put_text(examples);
    puts(".fi");
}

static void put_option(const GOptionEntry *entry)
{
    char letter[] = {'-', entry->short_name, ',', ' ', 0};
    g_autofree char *names =
        g_strconcat(entry->short_name ? letter : "", "--", entry->long_name, NULL);
    printf(".TP\n\\fB");
    g_autofree char *tag = g_strjoin(" ", names, entry->arg_description, NULL);
    put_text(tag);
    printf("\\fR");
    put_text(entry->description);
}

void manual_print_command(const struct command *command)
{
    g_autofree char *page = g_strconcat("sonde-", command->name, NULL);
    put_head(page, command->summary);
    printf(".SH SYNOPSIS\n.B sonde %s\n", command->name);
    put_text(command->usage);
    printf(".SH DESCRIPTION\n%c", g_ascii_toupper(command->summary[0]));
    g_autofree char *sentence = g_strconcat(command->summary + 1, ".", NULL);
    put_text(sentence);
    put_details(command->details ?: "");
    puts(".SH OPTIONS");
    option_list options = command_options(command);
    VEC_FOREACH(entry, &options) {
        if (!((*entry)->flags & G_OPTION_FLAG_HIDDEN))
            put_option(*entry);
    }
    VEC_DEINIT(&options);
    put_option(&(GOptionEntry)OPTION_FLAG("help", 'h', NULL, "show the help"));
    put_examples(command->examples);
    puts(".SH SEE ALSO\n.BR sonde (1)");
}

void manual_print_overview(const struct command *const *commands, size_t count,
                           const char *examples)
{
    put_head("sonde", "profile a Linux machine from here, with nothing installed there");
    puts(".SH SYNOPSIS\n.B sonde\nCOMMAND [ARGUMENTS]\n.SH DESCRIPTION");
    put_text("A TARGET is [user@]host[:port], ssh://..., or an alias from the SSH configuration. "
             "Left out, it is this machine. A RESULT is a directory that `sonde record` made, or a "
             "pack of one. Reports go to stdout, and progress and notices to stderr.");
    puts(".SH COMMANDS");
    for (size_t i = 0; i < count; i++) {
        printf(".TP\n.BR sonde\\-%s (1)\n", commands[i]->name);
        put_text(commands[i]->summary);
    }
    printf(".SH EXIT STATUS\n%d when done, %d for a negative verdict, and %d for an error. With a "
           "launched command it is that command's status, or %d if Sonde itself failed.\n",
           STATUS_DONE, STATUS_VERDICT, STATUS_ERROR, STATUS_LAUNCHER_ERROR);
    puts(".SH FILES\n.TP\n$XDG_CACHE_HOME/sonde\n"
         "Binaries and symbol indexes. Deleting it harms no result.");
    put_examples(examples);
    puts(".SH SEE ALSO\n.BR sonde\\-agentd (8),\nand the manual in share/doc/sonde.");
}
