/*
 * privileged HELPER COUNT: that many times, computes a little and then execs the helper, a setuid
 * copy of this program. Its many arguments make the exec slow. Prints how many did not get root.
 */
#include "../collect/busy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARGUMENTS 10000

int main(int argc, char **argv)
{
    if (argc != 3)
        return geteuid() != 0 || argc != ARGUMENTS || strcmp(getenv("KEPT") ?: "", "yes") != 0;
    static char *arguments[ARGUMENTS + 1];
    for (int i = 0; i < ARGUMENTS; i++)
        arguments[i] = argv[1];
    setenv("KEPT", "yes", 1);
    int failures = 0;
    for (int left = atoi(argv[2]); left > 0; left--) {
        if (fork() == 0) {
            busy(0.006);
            execv(argv[1], arguments);
            return 1;
        }
        int status;
        wait(&status);
        failures += status != 0;
    }
    printf("%d failed\n", failures);
    return 0;
}
