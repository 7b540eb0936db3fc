/*
 * `sonde-agentd --daemon`. It only starts and watches the standing recordings, and has no socket:
 * a client talks to each session itself, with no more rights than its login has.
 */
#pragma once

#define DAEMON_CONFIG "/etc/sonde/agentd.conf"

/* `words` follow --daemon, and end with NULL. Returns the exit status. */
int daemon_main(char **words);
