#include "client/cli/what.h"

#include "client/cli/values.h"
#include "common/clock.h"
#include "common/message.h"

static struct {
    char **pids, **environment;
    char *name, *cgroup, *directory, *duration;
    gboolean system, no_children, kill;
} given;

const GOptionEntry what_options[] = {
    OPTION_LIST("pid", 'p', &given.pids, "PID[,PID]", "attach to these processes"),
    OPTION_VALUE("name", 0, &given.name, "PROGRAM", "attach to every process of that exact name"),
    OPTION_VALUE("cgroup", 0, &given.cgroup, "PATH", "all that runs in that cgroup or below it"),
    OPTION_FLAG("all", 'a', &given.system, "the whole system"),
    OPTION_FLAG("no-children", 0, &given.no_children, "leave out child processes"),
    OPTION_VALUE("cwd", 0, &given.directory, "DIR", "run the command in this directory"),
    OPTION_LIST("env", 0, &given.environment, "NAME=VALUE", "add this to its environment"),
    OPTION_VALUE("duration", 'd', &given.duration, "DURATION",
                 "stop after this long: 30, 500ms, 2m, 1h"),
    OPTION_FLAG("kill", 0, &given.kill, "end the command then"),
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
            TRY(error_advise(parse_number("-p", *word, 1, INT32_MAX, &pid),
                             "for a name, use --name"));
            VEC_PUSH(&what->pids, (uint32_t)pid);
        }
    }
    if (!what->pids.count)
        return error_new("-p was given no PID; look it up on the target with `pgrep -a NAME`");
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

static struct error *read_ending(bool launches, Pb__Start *start)
{
    uint64_t duration_ns = 0;
    if (given.duration)
        TRY(parse_duration("-d", given.duration, &duration_ns));
    start->duration_us = duration_ns / NS_PER_US;
    if (given.duration && !start->duration_us)
        return error_new("-d must be more than 0; leave it out to record until Ctrl-C");
    if (given.kill && !launches)
        return error_new("--kill is for a launched command; an attached process always runs on");
    start->kill = given.kill;
    return NULL;
}

struct error *what_read(struct what *what, char **command, Pb__Start *start)
{
    int choices = !!command + !!given.pids + !!given.name + !!given.cgroup + given.system;
    if (choices != 1)
        return error_new(
            "%s; choose one of -p PID, --name PROGRAM, --cgroup PATH, -a and -- COMMAND",
            choices ? "too much to profile" : "nothing to profile");
    if (!command && (given.directory || given.environment))
        return error_new("--cwd and --env are for a launched command; leave them out");
    if (given.no_children && (given.cgroup || given.system))
        return error_new("--no-children is for particular processes; leave it out");
    if ((given.name && !*given.name) || (given.cgroup && !*given.cgroup))
        return error_new("--%s is empty; give it a value", given.name ? "name" : "cgroup");
    start->name = bytes_of(given.name ? given.name : "");
    start->cgroup = bytes_of(given.cgroup ? given.cgroup : "");
    start->system = given.system;
    start->no_children = given.no_children;
    TRY(read_ending(command, start));
    if (command)
        return read_command(what, command, start);
    return given.pids ? read_pids(what, start) : NULL;
}

void what_deinit(struct what *what)
{
    VEC_DEINIT(&what->pids);
    VEC_DEINIT(&what->arguments);
    VEC_DEINIT(&what->environment);
}
