#include "common/identity.h"

#include "common/clock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#define BUCKETS 1024
#define WAYS 8

struct stamp {
    uint64_t device, inode, size, changed_ns;
};

struct entry {
    struct stamp stamp;
    struct digest digest;
    uint64_t checksum; /* writers take no lock, so an entry can be torn */
};

int identity_open_table(int directory)
{
    return openat(directory, "identities", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

static uint64_t checksum(const void *bytes, size_t size)
{
    return crc32_z(1, bytes, size);
}

static struct stamp stamp_of(int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    return (struct stamp){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                          timespec_ns(status.st_ctim)};
}

/* A file can change again within one step of its file system's clock, and look the same. */
static bool has_settled(const struct stamp *stamp)
{
    uint64_t step = stamp->changed_ns % NS_PER_S ? 20 * NS_PER_MS : 2 * NS_PER_S;
    return stamp->changed_ns && stamp->changed_ns + step < clock_ns(CLOCK_REALTIME);
}

struct error *identity_of(int table, int fd, struct digest *digest)
{
    struct entry bucket[WAYS] = {0}, new = {.stamp = stamp_of(fd)};
    off_t at = (off_t)(checksum(&new.stamp, sizeof(new.stamp)) % BUCKETS * sizeof(bucket));
    bool remembering = pread(table, bucket, sizeof(bucket), at) >= 0 && has_settled(&new.stamp);
    for (const struct entry *entry = bucket; remembering && entry < bucket + WAYS; entry++) {
        if (memcmp(&entry->stamp, &new.stamp, sizeof(new.stamp)) == 0 &&
            entry->checksum == checksum(entry, offsetof(struct entry, checksum))) {
            *digest = entry->digest;
            return NULL;
        }
    }

    TRY(digest_of_file(fd, digest));
    struct stamp after = stamp_of(fd);
    if (remembering && memcmp(&after, &new.stamp, sizeof(after)) == 0) {
        new.digest = *digest;
        new.checksum = checksum(&new, offsetof(struct entry, checksum));
        memmove(bucket + 1, bucket, sizeof(bucket) - sizeof(*bucket));
        bucket[0] = new;
        (void)!pwrite(table, bucket, sizeof(bucket), at);
    }
    return NULL;
}
