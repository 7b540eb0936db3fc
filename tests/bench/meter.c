/*
 * Usage: meter DIRECTORY COMMAND...
 *
 * Runs the command and waits for it and all that it starts, daemons included. DIRECTORY/PID is
 * empty meanwhile, and then holds the wall time and the CPU time of them all, in seconds.
 */
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(125, "usage: meter DIRECTORY COMMAND...");
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%d", argv[1], getpid());
    FILE *reading = fopen(path, "we");
    if (!reading || prctl(PR_SET_CHILD_SUBREAPER, 1))
        err(125, "%s", path);

    double start = now();
    pid_t command = fork();
    if (command < 0)
        err(125, "fork");
    if (command == 0) {
        execvp(argv[2], argv + 2);
        err(127, "%s", argv[2]);
    }
    /* The command's peers must see the end of its streams when it closes them. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);

    int status, exit_status = 0;
    for (pid_t ended; (ended = wait(&status)) > 0;)
        if (ended == command)
            exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);

    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    fprintf(reading, "%f %f\n", now() - start, seconds(usage.ru_utime) + seconds(usage.ru_stime));
    return fclose(reading) ? 125 : exit_status;
}
