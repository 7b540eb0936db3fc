/*
 * server SECONDS: an epoll server and its clients, flat out for that long. Requests cost three
 * times as much in parse() as in reply(). Nothing handles a signal, so no call may fail with EINTR:
 * it prints how many did. Ignored SIGCHLDs arrive throughout.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define CLIENTS 2

static atomic_long interrupted, served;
static volatile unsigned long sink;

static long checked(long result)
{
    if (result < 0 && errno != EINTR && errno != EAGAIN) {
        perror("server");
        exit(1);
    }
    interrupted += result < 0 && errno == EINTR;
    return result;
}

static inline __attribute__((always_inline)) void churn(unsigned long rounds)
{
    unsigned long seed = sink;
    for (unsigned long i = 0; i < rounds; i++)
        seed = (seed ^ (seed >> 7)) * 6364136223846793005UL + 1;
    sink = seed;
}

__attribute__((noipa)) void parse(void)
{
    churn(240000);
}

__attribute__((noipa)) void reply(void)
{
    churn(80000);
}

static void *serve(void *poller)
{
    for (struct epoll_event event;;) {
        char byte;
        if (checked(epoll_wait((int)(long)poller, &event, 1, -1)) < 1 ||
            checked(read(event.data.fd, &byte, 1)) < 1)
            continue;
        parse();
        reply();
        served += checked(write(event.data.fd, &byte, 1)) == 1;
    }
    return NULL;
}

/* A socket with a time-out and sigtimedwait are the other calls that a stop breaks off. */
static void *ask(void *socket)
{
    int fd = (int)(long)socket;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60}, sizeof(struct timeval));
    sigset_t none;
    sigemptyset(&none);
    for (char byte = 0;;) {
        checked(write(fd, &byte, 1));
        while (checked(read(fd, &byte, 1)) < 1)
            continue;
        checked(sigtimedwait(&none, NULL, &(struct timespec){0, 20000}));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long poller = epoll_create1(0);
    pthread_t thread, server;
    pthread_create(&server, NULL, serve, (void *)poller);
    for (int i = 0; i < CLIENTS; i++) {
        int ends[2];
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        epoll_ctl((int)poller, EPOLL_CTL_ADD, ends[0],
                  &(struct epoll_event){EPOLLIN, {.fd = ends[0]}});
        pthread_create(&thread, NULL, ask, (void *)(long)ends[1]);
    }
    for (int left = (int)(atof(argv[1]) * 1000); left > 0; left--) {
        pthread_kill(server, SIGCHLD);
        usleep(1000);
    }
    printf("%ld interrupted, %s served\n", interrupted, served > 100 ? "many" : "few");
    return 0;
}
