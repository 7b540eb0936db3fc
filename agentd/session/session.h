/* One recording, from the client's Hello to its `finish`: the place where the stages are wired. */
#pragma once

#include <sys/types.h>

/* Talks on `socket` and keeps its caches in `directory`. Returns the process's exit status. */
int session_run(int socket, int directory, pid_t login);
