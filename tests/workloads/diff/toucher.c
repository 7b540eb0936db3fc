/* toucher PAGES: takes the page faults of that much memory, all at one instruction. */
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE 4096

__attribute__((noinline)) void touch(volatile char *memory, long pages)
{
    for (long i = 0; i < pages; i++)
        memory[i * PAGE] = 1; /* the store */
}

int main(int argc, char **argv)
{
    long pages = atol(argv[1]);
    size_t size = (size_t)pages * PAGE;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    touch(memory, pages);
    return 0;
}
