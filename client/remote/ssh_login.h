/* Logs in as ssh would: ssh-agent, key files, keyboard-interactive, then a password. */
#pragma once

#include "client/remote/ssh_settings.h"

#include <libssh/libssh.h>

/* On failure, `*obstacle` is set if OpenSSH has a way in that libssh could not try. */
MUST_USE struct error *ssh_login(ssh_session session, const struct ssh_settings *settings,
                                 unsigned timeout_s, const char **obstacle);
