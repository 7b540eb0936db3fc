/*
 * faults PAGES [wait]: touch_many() faults in 3 * PAGES pages and touch_few() PAGES, in turns, and
 * then ask_parent() makes 100 calls to getppid. With `wait`, it prints "ready" and reads a line
 * first.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TURNS 10
#ifndef FRAME
#define FRAME 1 /* the bytes of main()'s locals */
#endif

#define TOUCHER(name)                                                                              \
    __attribute__((noipa)) static void name(size_t pages)                                          \
    {                                                                                              \
        size_t page = (size_t)getpagesize(), size = pages * page;                                  \
        char *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);           \
        madvise(memory, size, MADV_NOHUGEPAGE);                                                    \
        for (size_t at = 0; at < size; at += page)                                                 \
            ((volatile char *)memory)[at] = 1;                                                     \
        munmap(memory, size);                                                                      \
        __asm__ volatile(""); /* no tail call */                                                   \
    }

TOUCHER(touch_many)
TOUCHER(touch_few)

__attribute__((noipa)) static void ask_parent(void)
{
    for (int i = 0; i < 100; i++) {
        getppid();
        usleep(200);
    }
}

int main(int argc, char **argv)
{
    volatile char locals[FRAME];
    for (size_t i = 0; i < FRAME; i++)
        locals[i] = 0;
    size_t pages = (size_t)atol(argv[1]);
    if (argc > 2) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    for (int i = 0; i < TURNS; i++) {
        touch_many(3 * pages / TURNS);
        touch_few(pages / TURNS);
    }
    ask_parent();
    return locals[0];
}
