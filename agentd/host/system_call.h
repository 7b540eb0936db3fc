/* What a blocked thread has asked of the kernel, and what it is waiting on. */
#pragma once

#include "common/base.h"

#define CALL_ARGUMENTS 6
#define CALL_NAME_SIZE 32
#define OBJECT_SIZE 256

struct system_call {
    int32_t number; /* negative if the thread is not in one */
    bool compat;    /* a 32-bit process's, which has other numbers */
    uint64_t arguments[CALL_ARGUMENTS];
};

/* The thread that must act for a wait to end, by its id in the process's own PID namespace. */
struct awaited {
    uint32_t id; /* 0 unless the wait is for one of glibc's mutexes, or may be a join */
    bool joins, timed;
};

struct wait_object {
    char text[OBJECT_SIZE]; /* a path, "pipe:[INODE]", a child or a thread; "" if there is none */
    uint64_t futex;         /* or the address of a futex */
    uint32_t holder;        /* the thread that holds it, if it is a mutex that says so */
    struct awaited awaited;
    /* For a socket, what sockets_describe() needs to do better than "socket:[INODE]". */
    uint64_t socket;
    char protocol[16];
};

/* As "read", or "syscall_451" if this build has no name for it. */
void system_call_name(const struct system_call *call, char name[CALL_NAME_SIZE]);
/* The thread should still be in the call: its descriptors and memory are read as they are now. */
void system_call_object(const struct system_call *call, uint32_t pid, uint32_t tid,
                        struct wait_object *object);

/*
 * Another process's memory, up to the first page that cannot be read; with none, errno says why. It
 * does not wake the process.
 */
size_t memory_peek(uint32_t tid, uint64_t address, void *bytes, size_t size);
