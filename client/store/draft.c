#include "client/store/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>

static void choose_name(struct draft *draft, int directory)
{
    *draft = (struct draft){.directory = directory, .fd = -1};
    g_snprintf(draft->name, sizeof(draft->name), ".draft-%08x%08x", g_random_int(), g_random_int());
}

bool draft_create(struct draft *draft, int directory)
{
    choose_name(draft, directory);
    draft->fd = openat(directory, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    draft->unlisted = draft->fd >= 0;
    if (!draft->unlisted)
        draft->fd = openat(directory, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft->fd >= 0;
}

bool draft_link(struct draft *draft, int directory, int from_directory, const char *from)
{
    choose_name(draft, directory);
    return linkat(from_directory, from, directory, draft->name, 0) == 0;
}

bool draft_publish(struct draft *draft, int directory, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", draft->fd);
    if (draft->unlisted && linkat(AT_FDCWD, path, directory, name, AT_SYMLINK_FOLLOW) == 0)
        return true;
    /* Only a rename replaces a file. */
    if (draft->unlisted &&
        linkat(AT_FDCWD, path, draft->directory, draft->name, AT_SYMLINK_FOLLOW) < 0)
        return false;
    return renameat(draft->directory, draft->name, directory, name) == 0;
}

void draft_deinit(struct draft *draft)
{
    if (!draft->name[0])
        return;
    int code = errno;
    /* Also after publishing: a rename between two links to one file leaves both. */
    unlinkat(draft->directory, draft->name, 0);
    close_fd(&draft->fd);
    draft->name[0] = 0;
    errno = code;
}
