/*
 * Prints "ready", waits for a line, and then uses 0.2 s in each of: a thread that was already
 * there, a new thread, a child that was already there, a new child, and a child that execs.
 */
#define _GNU_SOURCE
#include "busy.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

BUSY_FUNCTION(in_old_thread)
BUSY_FUNCTION(in_new_thread)
BUSY_FUNCTION(in_old_child)
BUSY_FUNCTION(in_new_child)
BUSY_FUNCTION(after_exec)

static int go[2];

static void await_go(void)
{
    char byte;
    if (read(go[0], &byte, 1) != 1)
        _exit(1);
}

static void *old_thread(void *unused)
{
    await_go();
    in_old_thread(0.2);
    return NULL;
}

static void *new_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "newcomer");
    in_new_thread(0.2);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        after_exec(0.2);
        return 0;
    }
    if (pipe(go) < 0)
        return 1;
    if (fork() == 0) {
        await_go();
        in_old_child(0.2);
        _exit(0);
    }
    pthread_t old, new;
    pthread_create(&old, NULL, old_thread, NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    if (write(go[1], "go", 2) != 2)
        return 1;
    pthread_create(&new, NULL, new_thread, NULL);
    if (fork() == 0) {
        in_new_child(0.2);
        _exit(0);
    }
    if (fork() == 0)
        execl(argv[0], argv[0], "exec", NULL);
    pthread_join(old, NULL);
    pthread_join(new, NULL);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
