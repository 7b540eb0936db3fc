/*
 * For each line "LIBRARY SECONDS" of its input: loads the library in place of the last one, runs
 * it, and prints its address. A library of "-" is the one already loaded.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
    char path[4096];
    double seconds;
    void *library = NULL;
    while (scanf("%4095s %lf", path, &seconds) == 2) {
        if (strcmp(path, "-") != 0) {
            if (library)
                dlclose(library);
            library = dlopen(path, RTLD_NOW);
        }
        int (*run)(double) = library ? (int (*)(double))dlsym(library, "run") : NULL;
        if (!run || run(seconds) != 0)
            return 1;
        printf("%p\n", (void *)run);
        fflush(stdout);
    }
    return 0;
}
