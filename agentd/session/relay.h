/*
 * What sshd starts. It leaves the recording to a session process, which has a session of its own so
 * that nothing sent to the login reaches it, and only copies bytes between that and its own stdin
 * and stdout.
 */
#pragma once

#include <sys/types.h>

/* Returns the exit status. `directory` is the agent's private one. */
int relay_main(const char *directory, pid_t login);
/* Copies between the client's two descriptors and a session's socket, until the session's end. */
void relay_copy(int input, int output, int socket);
