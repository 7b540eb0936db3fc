/*
 * Usage: toy map|dump|none SCENE [late] [memfd]
 * A JIT for x86-64 that emits a few fixed functions, and lists them in /tmp. With `late` it leaves
 * the list in a buffer until it exits.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define CODE(bytes) bytes, sizeof(bytes) - 1
#define COUNT_DOWN "\x48\xff\xcf\x75\xfb" /* dec %rdi; jnz back */
#define FRAMED(body) "\x55\x48\x89\xe5" body "\x5d\xc3"
#define CALL_NEXT "\xff\xd6" /* call *%rsi */
/* It keeps no frame pointer, and leaves its caller's as it is. */
#define FRAMELESS(body) "\x48\x83\xec\x18" body "\x48\x83\xc4\x18\xc3"

typedef void function(uint64_t count, void *next);

static FILE *map, *dump;
static int late;
static uint8_t *arena;

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void put(const void *bytes, size_t size)
{
    fwrite(bytes, 1, size, dump);
}

#define PUT(type, ...) put((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

static void begin_record(uint32_t kind, size_t size)
{
    PUT(uint32_t, kind, 16 + size);
    PUT(uint64_t, now(CLOCK_MONOTONIC));
}

/* The first four bytes are line 10, and the rest line 11. */
static void dump_load(uint64_t at, const char *name, const char *code, size_t size)
{
    begin_record(2, 16 + 16 + sizeof("/src/toy.lang") + 16 + 2);
    PUT(uint64_t, at, 2, at);
    PUT(uint32_t, 10, 0);
    put("/src/toy.lang", sizeof("/src/toy.lang"));
    PUT(uint64_t, at + 4);
    PUT(uint32_t, 11, 0);
    put("\xff", 2);
    begin_record(0, 40 + strlen(name) + 1 + size);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, at, at, size, 0);
    put(name, strlen(name) + 1);
    put(code, size);
}

static void *emit(size_t place, const char *name, const char *code, size_t size)
{
    void *at = memcpy(arena + place, code, size);
    if (map)
        fprintf(map, "%lx %zx %s\n", (uintptr_t)at, size, name);
    if (dump)
        dump_load((uintptr_t)at, name, code, size);
    if (!late)
        fflush(NULL);
    return at;
}

static void *move(void *from, size_t place, size_t size)
{
    void *to = memcpy(arena + place, from, size);
    begin_record(1, 48);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, (uintptr_t)to, (uintptr_t)from, (uintptr_t)to, size, 0);
    fflush(NULL);
    return to;
}

static inline __attribute__((always_inline)) void run(function *code, void *next, uint64_t ms)
{
    uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;
    while (now(CLOCK_THREAD_CPUTIME_ID) < end)
        code(500000, next);
}

KEEP void first(function *code, void *next, uint64_t ms)
{
    run(code, next, ms);
}

KEEP void second(function *code, void *next, uint64_t ms)
{
    run(code, next, ms + 0 * getpid());
}

static void open_list(const char *format)
{
    char path[64];
    sprintf(path, *format == 'm' ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());
    if (*format == 'm')
        map = fopen(path, "a");
    if (*format != 'd')
        return;
    dump = fopen(path, "w+");
    PUT(uint32_t, 0x4a695444, 1, 40, 62, 0, getpid());
    PUT(uint64_t, now(CLOCK_MONOTONIC), 0);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
}

static void open_arena(int shared)
{
    int fd = shared ? memfd_create("toy", 0) : -1;
    if (shared && ftruncate(fd, 65536) < 0)
        exit(1);
    arena = mmap(NULL, 65536, PROT_READ | PROT_WRITE | PROT_EXEC,
                 shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
}

int main(int count, char **arguments)
{
    const char *scene = arguments[2];
    late = count > 3 && !strcmp(arguments[3], "late");
    open_list(arguments[1]);
    open_arena(!strcmp(arguments[count - 1], "memfd"));
    if (!strcmp(scene, "split")) {
        void *framed = emit(0, "toy framed", CODE(FRAMED(CALL_NEXT)));
        void *frameless = emit(64, "toy frameless", CODE(FRAMELESS(CALL_NEXT)));
        void *leaf = emit(128, "toy leaf", CODE(COUNT_DOWN "\xc3"));
        void *hot = emit(192, "toy hot", CODE(FRAMED(COUNT_DOWN)));
        for (int round = 0; round < 4; round++) {
            first(framed, leaf, 90);
            second(frameless, hot, 30);
        }
    }
    for (int round = 0; !strcmp(scene, "reuse") && round < 3; round++) {
        first(emit(0, "toy one", CODE(FRAMED(COUNT_DOWN))), NULL, 100);
        second(emit(0, "toy two", CODE(FRAMED(COUNT_DOWN))), NULL, 100);
    }
    if (!strcmp(scene, "move")) {
        void *one = move(emit(0, "toy one", CODE(FRAMED(COUNT_DOWN))), 4096, 11);
        first(one, NULL, 200);
        second((function *)arena, NULL, 200); /* what was left behind has no name */
    }
    if (!strcmp(scene, "serve")) {
        void *hot = emit(0, "toy hot", CODE(FRAMED(COUNT_DOWN)));
        printf("%lx\n", (uintptr_t)hot);
        fflush(stdout);
        first(hot, NULL, 60000);
    }
    if (!strcmp(scene, "sleep")) {
        function *caller = emit(0, "toy sleeper", CODE(FRAMED(CALL_NEXT)));
        puts("ready");
        fflush(stdout);
        caller(60, sleep);
    }
    return 0;
}
