#include "agentd/host/scratch.h"

#include "common/base.h"

#include <fcntl.h>
#include <sys/mman.h>

int scratch_file(int directory)
{
    int fd = memfd_create("sonde", MFD_CLOEXEC);
    if (fd >= 0)
        return fd;
    AUTO_FREE char *name = xasprintf("scratch-%d", getpid());
    fd = openat(directory, name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    unlinkat(directory, name, 0);
    return fd;
}
