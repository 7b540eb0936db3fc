#include "agentd/session/terminal.h"

#include "common/base.h"

#include <err.h>
#include <errno.h>
#include <pty.h>
#include <sys/wait.h>

int terminal_main(char **command)
{
    int master, slave;
    if (openpty(&master, &slave, NULL, NULL, NULL) < 0)
        err(EXIT_FAILURE, "cannot open a terminal");
    pid_t child = fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start a process");
    if (child == 0) {
        setsid();
        ioctl(slave, TIOCSCTTY, 0);
        close(master);
        close(slave);
        execvp(command[0], command);
        err(EXIT_FAILURE, "cannot run %s", command[0]);
    }
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
