/* What the libFuzzer targets share. Each defines the first function, and may define the others. */
#pragma once

#include "common/cursor.h"
#include "common/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerInitialize(int *argc, char ***argv);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
/* libFuzzer's own. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

#define REQUIRE(truth) ((truth) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #truth))
#define REQUIRE_OK(call) fuzz_require_ok(__FILE__, __LINE__, call)
_Noreturn void fuzz_fail(const char *file, int line, const char *what);
void fuzz_require_ok(const char *file, int line, struct error *error);

/* Destroys the error. True if there was none. */
bool fuzz_passed(struct error *error);
/* Reads it to its end, for the sanitizers to check. */
void fuzz_touch(const char *text);

/* A file in memory, with these bytes. */
int fuzz_file(const void *bytes, size_t size);
/* A path in a directory that lasts as long as the process. For free(). */
char *fuzz_path(const char *name);
/* Removes a file or a whole directory, if it is there. */
void fuzz_remove(const char *path);

/* One of those at which arithmetic tends to go wrong, or one near `usual`. */
uint64_t fuzz_number(unsigned *seed, uint64_t usual);
/* A mutator for formats that are full of offsets, which moving any byte would spoil. */
size_t fuzz_mutate_in_place(uint8_t *data, size_t size, unsigned seed);

static inline size_t fuzz_below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}
