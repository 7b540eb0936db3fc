/* Opens a shell over SSH: with libssh, or with the system's ssh where libssh would differ from it.
 */
#pragma once

#include "client/remote/remote.h"
#include "client/remote/ssh_pump.h"

/* `*pump` stays NULL if the link is to the system's ssh. */
MUST_USE struct error *ssh_open_shell(const struct remote_options *options, struct link *link,
                                      struct ssh_pump **pump);
