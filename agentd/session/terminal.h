#pragma once

/*
 * Runs a command with a controlling terminal of its own, and the same standard streams. A sudo that
 * is set to `requiretty` needs one, and the stream must not pass through it. Returns its status.
 */
int terminal_main(char **command);
