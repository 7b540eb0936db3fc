#include "agentd/daemon/daemon.h"
#include "agentd/session/alone.h"
#include "agentd/session/relay.h"
#include "agentd/session/terminal.h"
#include "agentd/session/verify.h"
#include "common/base.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

static const char usage[] =
    "Sonde's agent. The client, `sonde`, puts it on a target and runs it.\n"
    "\n"
    "Usage: sonde-agentd record -o RESULT [OPTIONS] WHAT  record here, with no client\n"
    "       sonde-agentd stand DIRECTORY --session NAME --keep-last DURATION [OPTIONS] WHAT\n"
    "                                                     keep a flight recording there\n"
    "       sonde-agentd --daemon [--config FILE] [--check]\n"
    "                                                     keep those that " DAEMON_CONFIG " names\n"
    "       sonde-agentd --version\n"
    "\n"
    "WHAT is -p PID[,PID], --name PROGRAM, --cgroup PATH, -a or -- COMMAND...\n"
    "OPTIONS are those of `sonde record`: -d, -F, --engine, --no-waits, --native, --no-children,\n"
    "--kill, --max-size, and for `stand`, --trigger.\n"
    "\n"
    "For the client: serve DIRECTORY [--login-pid PID], verify SHA256 DIRECTORY, terminal "
    "COMMAND\n";

int main(int argc, char **argv)
{
    /* Its file is named for its hash, which would tell nobody what is using their machine. */
    prctl(PR_SET_NAME, "sonde-agentd");
    const char *command = argc > 1 ? argv[1] : "";
    pid_t login = argc == 5 && strcmp(argv[3], "--login-pid") == 0 ? atoi(argv[4]) : 0;
    if ((argc == 3 || login > 0) && strcmp(command, "serve") == 0)
        return relay_main(argv[2], login);
    if (strcmp(command, "record") == 0)
        return alone_main(NULL, argc - 1, argv + 1);
    if (argc > 2 && strcmp(command, "stand") == 0)
        return alone_main(argv[2], argc - 2, argv + 2);
    if (strcmp(command, "--daemon") == 0)
        return daemon_main(argv + 2);
    if (argc == 4 && strcmp(command, "verify") == 0)
        return verify_main(argv[2], argv[3]);
    if (argc > 2 && strcmp(command, "terminal") == 0)
        return terminal_main(argv + 2);
    if (strcmp(command, "--version") == 0)
        return puts("sonde-agentd " SONDE_VERSION) < 0;
    bool asked = strcmp(command, "--help") == 0;
    (void)fputs(usage, asked ? stdout : stderr);
    return asked ? 0 : 2;
}
