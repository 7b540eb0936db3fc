#include "tests/fuzz/fuzz.h"

#include "common/base.h"
#include "common/io.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>

#define LONGEST_CHANGE 32

void fuzz_fail(const char *file, int line, const char *what)
{
    (void)fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

void fuzz_require_ok(const char *file, int line, struct error *error)
{
    if (error)
        fuzz_fail(file, line, error->message);
}

bool fuzz_passed(struct error *error)
{
    bool passed = !error;
    error_destroy(error);
    return passed;
}

void fuzz_touch(const char *text)
{
    volatile size_t length = strlen(text);
    (void)length;
}

int fuzz_file(const void *bytes, size_t size)
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    REQUIRE(write_all(fd, bytes, size) && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

void fuzz_remove(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static char *directory;

static void remove_directory(void)
{
    fuzz_remove(directory);
}

char *fuzz_path(const char *name)
{
    if (!directory) {
        directory = xasprintf("%s/sonde-fuzz-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
        REQUIRE(mkdtemp(directory) && atexit(remove_directory) == 0);
    }
    return xasprintf("%s/%s", directory, name);
}

uint64_t fuzz_number(unsigned *seed, uint64_t usual)
{
    uint64_t small = fuzz_below(seed, 4), power = UINT64_C(1) << fuzz_below(seed, 64);
    const uint64_t numbers[] = {small,         fuzz_below(seed, 64), usual + 1,
                                usual - 1,     usual + 8 * small,    usual - 8 * small,
                                usual ^ power, power - small,        UINT32_MAX - small,
                                ~small,        INT64_MAX - small,    INT32_MAX - small};
    return numbers[fuzz_below(seed, COUNT_OF(numbers))];
}

size_t fuzz_mutate_in_place(uint8_t *data, size_t size, unsigned seed)
{
    if (size < LONGEST_CHANGE)
        return size;
    /* Padding is seldom read, so a change is likelier where there is something. */
    size_t at = fuzz_below(&seed, size);
    for (int tries = 0; tries < 4 && !data[at]; tries++)
        at = fuzz_below(&seed, size);
    size_t width = (size_t)1 << fuzz_below(&seed, 4);
    uint8_t *field = data + MIN(at, size - width) / width * width;
    uint64_t number = 0;
    switch (fuzz_below(&seed, 4)) {
    case 0:
        memmove(field, data + fuzz_below(&seed, size / width) * width, width);
        break;
    case 1:
        memcpy(&number, field, width);
        number = fuzz_number(&seed, number);
        memcpy(field, &number, width);
        break;
    default:
        width = 1 + fuzz_below(&seed, MIN(LONGEST_CHANGE, size - at));
        LLVMFuzzerMutate(data + at, width, width);
    }
    return size;
}
