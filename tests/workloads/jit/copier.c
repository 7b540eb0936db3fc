/* copier ROUNDS: a JIT for aarch64, which copies two functions and lists them in a perf map. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void function(uint64_t count, void *next);

extern const char relay[], spin[], finish[];
__asm__(".text\n .globl relay, spin, finish\n"
        "relay: stp x29, x30, [sp, -16]!\n mov x29, sp\n blr x1\n ldp x29, x30, [sp], 16\n ret\n"
        "spin: subs x0, x0, 1\n b.ne spin\n ret\n"
        "finish:");

static function *emit(FILE *map, const char *name, const char *from, const char *to)
{
    size_t size = (size_t)(to - from);
    char *code =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, from, size);
    __builtin___clear_cache(code, code + size);
    fprintf(map, "%lx %zx %s\n", (unsigned long)code, size, name);
    fflush(map);
    return (function *)code;
}

int main(int count, char **words)
{
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    function *heavy = emit(map, "heavy", relay, spin), *light = emit(map, "light", relay, spin);
    function *leaf = emit(map, "spin", spin, finish);
    for (int rounds = count > 1 ? atoi(words[1]) : 0; rounds > 0; rounds--) {
        heavy(1110000, leaf);
        light(370000, leaf);
    }
    return 0;
}
