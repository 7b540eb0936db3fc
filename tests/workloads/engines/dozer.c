/*
 * dozer SECONDS: goes in and out of epoll_wait and sigtimedwait as fast as it can, so that a stop
 * often finds it on its way in. Prints how many calls gave anything but their time-out.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>

int main(int argc, char **argv)
{
    int poller = epoll_create1(0), wrong = 0;
    struct epoll_event event;
    const struct timespec moment = {0, 30000};
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_TIMERSLACK, 1);
    for (time_t end = time(NULL) + atoi(argv[1]); time(NULL) < end;) {
        wrong += epoll_pwait2(poller, &event, 1, &moment, NULL) != 0;
        wrong += sigtimedwait(&none, NULL, &moment) != -1 || errno != EAGAIN;
    }
    printf("%d wrong\n", wrong);
    return 0;
}
