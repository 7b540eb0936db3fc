/*
 * Moves bytes between an SSH channel and a link, on an event loop and thread of its own, so that
 * the cryptography runs beside the client's work. Each direction stops reading when the other side
 * falls behind.
 */
#pragma once

#include "client/remote/link.h"

#include <libssh/libssh.h>

struct ssh_pump;

/* On success it owns the channel, its session and their socket. */
MUST_USE struct error *ssh_pump_start(ssh_channel channel, struct link *link,
                                      struct ssh_pump **pump);
/* Close the link first. Accepts NULL. */
void ssh_pump_destroy(struct ssh_pump *pump);
