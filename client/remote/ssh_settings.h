/*
 * What the SSH configuration means for one destination. libssh's parser differs from OpenSSH's, so
 * the answer comes from `ssh -G`, and from libssh only where OpenSSH's client is not installed.
 */
#pragma once

#include "client/remote/destination.h"
#include "client/remote/remote.h"

#include <glib.h>

struct ssh_settings {
    GHashTable *values; /* by lower-case keyword */
    GPtrArray *identities, *known_hosts, *sent_variables;
    char *user_known_hosts; /* where a new host is recorded; may be NULL */
    const char *obstacle;   /* something here that libssh cannot honour, or NULL */
};

MUST_USE struct error *ssh_settings_read(struct ssh_settings *settings,
                                         const struct remote_options *options,
                                         const struct destination *destination);
void ssh_settings_deinit(struct ssh_settings *settings);
/* "" if it is not set. Booleans are "yes" or "no". */
const char *ssh_setting(const struct ssh_settings *settings, const char *keyword);
bool ssh_setting_is(const struct ssh_settings *settings, const char *keyword, const char *value);
/* The socket of the ssh-agent to use, for g_free(), or NULL. */
char *ssh_settings_agent(const struct ssh_settings *settings);

/* `ssh`, the words of `extra`, and those that name the destination. */
GStrvBuilder *ssh_command(const struct remote_options *options,
                          const struct destination *destination, const char *const *extra);
