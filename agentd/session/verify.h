/* Lets the bootstrap check an agent on a target that has no tool for hashing. */
#pragma once

/* Prints "intact" and returns 0 if this program's file has that SHA-256, which it
 * remembers in the directory at `path`. */
int verify_main(const char *hex, const char *path);
