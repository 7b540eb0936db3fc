/*
 * What the known-hosts files say about one host. libssh's own check reads two files at most and
 * skips revocations, so the lines are gathered here.
 */
#pragma once

#include "client/remote/ssh_settings.h"

#include <libssh/libssh.h>

struct host_keys {
    char *name; /* "host" or "[host]:port" */
    GPtrArray *trusted, *revoked;
    const char *file;     /* the one with the first trusted key */
    const char *obstacle; /* something here that libssh cannot honour, or NULL */
};

void host_keys_read(struct host_keys *keys, const struct ssh_settings *settings);
void host_keys_deinit(struct host_keys *keys);
/* The host key algorithms to offer, for g_free(): first those of the keys that are known. */
char *host_keys_algorithms(const struct host_keys *keys, const char *allowed);
/* Asks about an unknown key on a terminal, and records it if it is accepted. */
MUST_USE struct error *host_keys_check(const struct host_keys *keys, ssh_key key,
                                       const struct ssh_settings *settings,
                                       const struct remote_options *options);
