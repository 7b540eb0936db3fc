/*
 * What the user's login was like, before sudo raised the agent. It is read from the login's shell,
 * which stays alive as sudo's parent, so that a launched command can be that user's again.
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

#include <sys/resource.h>

struct login {
    uid_t user;
    gid_t group;
    VEC(gid_t) groups;
    int umask;     /* -1 on kernels that do not show it */
    int directory; /* its working directory, open */
    struct rlimit limits[RLIM_NLIMITS];
    size_t limit_count;
    VEC(char *) environment; /* ends with NULL */
};

/* Call login_deinit() even if it fails. */
MUST_USE struct error *login_read(pid_t pid, struct login *login);
void login_deinit(struct login *login);
/* For a forked child. If it fails, with errno set, the child may still be root. */
MUST_USE bool login_become(const struct login *login);
