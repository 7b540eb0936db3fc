#include "client/store/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/wait.h>

static _Noreturn void sweep(char *directory, int lifeline)
{
    setsid();
    /* Another sweeper's lifeline, held here, would keep that one waiting. */
    dup2(lifeline, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    char byte;
    (void)!TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1));
    result_discard(&(struct result){.path = directory, .directory = -1});
    _exit(0);
}

struct error *temporary_create(struct temporary *temporary)
{
    return error_advise(temporary_create_in(temporary, g_get_tmp_dir()),
                        "set TMPDIR to another place");
}

struct error *temporary_create_in(struct temporary *temporary, const char *parent)
{
    *temporary = (struct temporary){0};
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return error_errno("cannot create a pipe");
    AUTO_CLOSE int theirs = lifeline[0], ours = lifeline[1];
    AUTO_FREE char *directory = xasprintf("%s/sonde-XXXXXX", parent);
    if (!mkdtemp(directory))
        return error_errno("cannot create a directory in %s", parent);
    pid_t sweeper = fork();
    if (sweeper == 0)
        sweep(directory, theirs);
    if (sweeper < 0) {
        struct error *error = error_errno("cannot start a process");
        rmdir(directory);
        return error;
    }
    temporary->sweeper = sweeper;
    temporary->lifeline = take_fd(&ours);
    AUTO_FREE char *path = xasprintf("%s/result", directory);
    return result_create(path, &temporary->result);
}

void temporary_deinit(struct temporary *temporary)
{
    result_deinit(&temporary->result);
    if (!temporary->sweeper)
        return;
    close_fd(&temporary->lifeline);
    TEMP_FAILURE_RETRY(waitpid(temporary->sweeper, NULL, 0));
}
