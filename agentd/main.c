#include "agentd/session/relay.h"
#include "agentd/session/terminal.h"
#include "agentd/session/verify.h"
#include "common/base.h"

#include <stdio.h>
#include <string.h>

static const char usage[] = "Sonde's agent. The client, `sonde`, puts it on a target and runs it.\n"
                            "\n"
                            "Usage: sonde-agentd serve DIRECTORY   record, on stdin and stdout\n"
                            "           [--login-pid PID]          launch as that process's user\n"
                            "       sonde-agentd verify SHA256 DIR check its own file\n"
                            "       sonde-agentd terminal COMMAND  run it with a terminal\n"
                            "       sonde-agentd --version\n";

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";
    pid_t login = argc == 5 && strcmp(argv[3], "--login-pid") == 0 ? atoi(argv[4]) : 0;
    if ((argc == 3 || login > 0) && strcmp(command, "serve") == 0)
        return relay_main(argv[2], login);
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
