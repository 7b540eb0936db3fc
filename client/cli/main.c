#include "client/cli/command.h"
#include "client/cli/completion.h"
#include "client/cli/console.h"
#include "client/cli/manual.h"
#include "client/cli/values.h"
#include "client/store/cache_limit.h"

#include <errno.h>
#include <fcntl.h>

static const struct command help_command;

static const struct command *const commands[] = {
    &check_command,   &record_command, &top_command,      &stacks_command, &stat_command,
    &session_command, &report_command, &annotate_command, &diff_command,   &view_command,
    &export_command,  &pack_command,   &finalize_command, &help_command,
};

static const char overview_examples[] = "  sonde check user@host\n"
                                        "  sonde record user@host -p 4711 -d 30\n"
                                        "  sonde record -- ./server --port 80\n"
                                        "  sonde report r000.sonde --view top-down\n"
                                        "  sonde help record\n";

static void print_overview(FILE *out)
{
    fputs("Sonde profiles a Linux machine from here, with nothing installed there.\n\n"
          "Usage: sonde COMMAND [ARGUMENTS]\n"
          "       sonde --version\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(out, "\nExamples:\n%s", overview_examples);
}

static struct error *find_command(const char *name, const struct command **command)
{
    const char *nearest = NULL;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        *command = commands[i];
        if (g_str_equal(name, commands[i]->name))
            return NULL;
        if (!nearest && resembles(name, commands[i]->name))
            nearest = commands[i]->name;
    }
    return nearest ? error_new("'%s' is not a command; did you mean '%s'?", name, nearest)
                   : error_new("'%s' is not a command; see 'sonde --help'", name);
}

static struct error *run_help(struct invocation *invocation)
{
    if (!invocation->operands[0]) {
        print_overview(stdout);
        return NULL;
    }
    const struct command *command;
    TRY(find_command(invocation->operands[0], &command));
    command_print_help(command, stdout);
    return NULL;
}

static const struct command help_command = {
    .name = "help",
    .usage = "[COMMAND]",
    .summary = "show a command's options and examples",
    .examples = "sonde help report\n",
    .max_operands = 1,
    .run = run_help,
};

static struct error *print_manual(const char *name)
{
    if (!name) {
        manual_print_overview(commands, COUNT_OF(commands), overview_examples);
        return NULL;
    }
    const struct command *command;
    TRY(find_command(name, &command));
    manual_print_command(command);
    return NULL;
}

static struct error *dispatch(char **words, struct invocation *invocation)
{
    if (!words[0]) {
        print_overview(stderr);
        invocation->status = STATUS_ERROR;
        return NULL;
    }
    if (g_str_equal(words[0], "--version") || g_str_equal(words[0], "-V")) {
        puts("sonde " SONDE_VERSION);
        return NULL;
    }
    if (g_str_equal(words[0], "--complete")) {
        completion_print(commands, COUNT_OF(commands), words + 1);
        return NULL;
    }
    if (g_str_equal(words[0], "--manual"))
        return print_manual(words[1]);
    const struct command *command = &help_command;
    if (!g_str_equal(words[0], "--help") && !g_str_equal(words[0], "-h"))
        TRY(find_command(words[0], &command));
    return command_run(command, words + 1, invocation);
}

static volatile sig_atomic_t pipe_closed;

static void on_failed_write(int number)
{
    pipe_closed |= number == SIGPIPE;
}

static void prepare_process(void)
{
    /* With a standard stream closed, a result's file could take its number and be printed into. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            _exit(STATUS_ERROR);
    }
    /* Failed writes are errors, not deaths. Children would inherit SIG_IGN, but not a handler. */
    struct sigaction action = {.sa_handler = on_failed_write, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
}

static struct error *flush_output(void)
{
    bool flushed = fflush(stdout) == 0;
    if ((flushed && !ferror(stdout)) || pipe_closed)
        return NULL;
    if (flushed) /* the cause of an earlier failure is gone */
        return error_new("cannot write all of the output; see if its disk is full");
    return error_advise(error_errno("cannot write the output"), "send it somewhere else");
}

int main(int argc, char **argv)
{
    prepare_process();
    struct invocation invocation = {.failure = STATUS_ERROR};
    struct error *error = dispatch(argv + MIN(argc, 1), &invocation);
    console_progress_clear();
    if (!error)
        error = flush_output();
    int status = error ? invocation.failure : invocation.status;
    console_error(error);
    console_error(cache_keep_limit());
    return status;
}
