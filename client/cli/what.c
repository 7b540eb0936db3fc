#include "client/cli/what.h"

#include "client/cli/values.h"
#include "common/message.h"

static struct {
    char **pids, **environment;
    char *directory;
} given;

const GOptionEntry what_options[] = {
    OPTION_LIST("pid", 'p', &given.pids, "PID[,PID]", "attach to these processes"),
    OPTION_VALUE("cwd", 0, &given.directory, "DIR", "run the command in this directory"),
    OPTION_LIST("env", 0, &given.environment, "NAME=VALUE", "add this to its environment"),
    G_OPTION_ENTRY_NULL,
};

/* Blanks and newlines separate too, so that -p "$(pgrep NAME)" works. */
static struct error *read_pids(struct what *what, Pb__Start *start)
{
    for (char **list = given.pids; *list; list++) {
        g_auto(GStrv) words = g_strsplit_set(*list, ", \t\r\n", -1);
        for (char **word = words; *word; word++) {
            uint64_t pid;
            if (!**word)
                continue;
            TRY(parse_number("-p", *word, 1, INT32_MAX, &pid));
            VEC_PUSH(&what->pids, (uint32_t)pid);
        }
    }
    if (!what->pids.count)
        return error_new("-p was given no PID; look it up on the target with `pgrep -a NAME`");
    if (given.directory || given.environment)
        return error_new("--cwd and --env are for a launched command; leave them out with -p");
    start->n_pids = what->pids.count;
    start->pids = what->pids.items;
    return NULL;
}

static struct error *read_command(struct what *what, char **command, Pb__Start *start)
{
    if (!*command)
        return error_new("nothing follows `--`; put the command to run there");
    for (; *command; command++)
        VEC_PUSH(&what->arguments, bytes_of(*command));
    for (char **setting = given.environment; setting && *setting; setting++) {
        if (**setting == '=' || !strchr(*setting, '='))
            return error_new("--env takes NAME=VALUE, not '%s'", *setting);
        VEC_PUSH(&what->environment, bytes_of(*setting));
    }
    Pb__Launch *launch = start->launch = &what->launch;
    pb__launch__init(launch);
    launch->n_arguments = what->arguments.count;
    launch->arguments = what->arguments.items;
    launch->n_environment = what->environment.count;
    launch->environment = what->environment.items;
    launch->directory = bytes_of(given.directory ? given.directory : "");
    return NULL;
}

struct error *what_read(struct what *what, char **command, Pb__Start *start)
{
    if (command && given.pids)
        return error_new("both -p and a command were given; choose one");
    if (!command && !given.pids)
        return error_new("nothing to profile; add -p PID, or -- COMMAND");
    return command ? read_command(what, command, start) : read_pids(what, start);
}

void what_deinit(struct what *what)
{
    VEC_DEINIT(&what->pids);
    VEC_DEINIT(&what->arguments);
    VEC_DEINIT(&what->environment);
}
