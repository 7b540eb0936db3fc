/*
 * A file that takes its real name in one step, once it is written. Until then it has none, so that
 * a kill leaves nothing behind; or a temporary one, on a file system such as NFS.
 */
#pragma once

#include "common/base.h"

struct draft {
    int directory; /* borrowed */
    int fd;
    char name[32]; /* "" when there is nothing to remove */
    bool unlisted; /* the file does not have that name */
};

/* These leave errno set when they fail. The draft needs draft_deinit() either way. */
MUST_USE bool draft_create(struct draft *draft, int directory);
/* Starts from a hard link to a file, and has no `fd`. */
MUST_USE bool draft_link(struct draft *draft, int directory, int from_directory, const char *from);
/* Replaces whatever has that name, without following it. */
MUST_USE bool draft_publish(struct draft *draft, int directory, const char *name);
/* Accepts a draft that is all zeroes. */
void draft_deinit(struct draft *draft);
