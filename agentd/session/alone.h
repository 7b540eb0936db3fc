/* The command lines of `sonde-agentd record` and `stand`, which record with no client. */
#pragma once

/* `directory` is NULL for `record`. The options start at argv[1]. Returns the exit status. */
int alone_main(const char *directory, int argc, char **argv);
