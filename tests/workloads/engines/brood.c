/*
 * brood COUNT: runs that many children of 20 ms, one after another; every other one calls exec.
 * Then a grandchild, whose parent leaves at once, uses 0.2 s.
 */
#include "../collect/busy.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

BUSY_FUNCTION(in_child)
BUSY_FUNCTION(in_orphan)

int main(int argc, char **argv)
{
    for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left--) {
        if (fork() == 0) {
            if (left % 2)
                execl(argv[0], argv[0], NULL);
            argc = 1;
            break;
        }
        wait(NULL);
    }
    if (argc == 1) {
        in_child(0.02);
        return 0;
    }
    int done[2];
    if (pipe(done) < 0)
        return 1;
    if (fork() == 0) {
        if (fork() == 0)
            in_orphan(0.2);
        return 0;
    }
    close(done[1]);
    return (int)read(done[0], done, 1);
}
