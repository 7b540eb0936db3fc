/* A pack's tar. Unpacking it may make nothing but a result's own files and directories. */
#include "client/store/pack.h"
#include "common/base.h"
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <glib.h>
#include <zstd.h>

#define TAR_BLOCK 512
#define TAR_CHECKSUM 148
#define TAR_CHECKSUM_SIZE 8
#define TAR_MAGIC 257

static void mend_checksums(uint8_t *tar, size_t size)
{
    for (uint8_t *block = tar; block + TAR_BLOCK <= tar + size; block += TAR_BLOCK) {
        if (memcmp(block + TAR_MAGIC, "ustar", 5) != 0)
            continue;
        memset(block + TAR_CHECKSUM, ' ', TAR_CHECKSUM_SIZE);
        unsigned sum = 0;
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += block[i];
        g_snprintf((char *)block + TAR_CHECKSUM, TAR_CHECKSUM_SIZE, "%06o", sum);
    }
}

static int check_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    REQUIRE(S_ISDIR(status->st_mode) || (S_ISREG(status->st_mode) && status->st_nlink == 1));
    REQUIRE(!(status->st_mode & (S_IRWXG | S_IRWXO | S_ISUID)));
    REQUIRE(place->level != 1 || g_str_equal(path + place->base, "result"));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    size = seed % 16 ? fuzz_mutate_in_place(data, size, seed) : LLVMFuzzerMutate(data, size, room);
    mend_checksums(data, size);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t room = ZSTD_compressBound(size);
    AUTO_FREE void *packed = xcalloc(room, 1);
    AUTO_CLOSE int fd = fuzz_file(packed, ZSTD_compress(packed, room, data, size, 1));
    AUTO_FREE char *around = fuzz_path(""), *path = fuzz_path("result");
    AUTO(result_discard) struct result result;
    REQUIRE_OK(result_create(path, &result));
    AUTO(result_deinit) struct result opened = {0};
    if (fuzz_passed(pack_unpack(fd, &result)))
        error_destroy(result_open(path, &opened));
    REQUIRE(nftw(around, check_entry, 8, FTW_PHYS) == 0);
    return 0;
}
