/*
 * The binaries of a spool. Where no client takes them as they come, each is copied to files/SHA256,
 * so that nothing which happens to the original matters. For the others, places/ has links to where
 * they were and to the agent's open descriptor; what is found there is used if it has the identity.
 */
#pragma once

#include "agentd/spool/spool.h"
#include "common/digest.h"

#include <sys/stat.h>

struct vault *vault_create(struct spool *spool);

/*
 * For the worker's thread. False if there is no room, or the file is no longer as `status` says.
 * `serves` is NULL but for a debug file.
 */
bool vault_copy(struct vault *vault, int fd, const struct stat *status, const struct digest *digest,
                const struct digest *serves);
/* Takes over the descriptor of a file that could not be copied. */
void vault_hold(struct vault *vault, const struct digest *digest, int fd);
/* That batch names the file. `path` may be NULL. Before the spool is open it does nothing. */
void vault_note(struct vault *vault, const struct digest *digest, const char *path,
                uint64_t sequence);
bool vault_has(const struct vault *vault, const struct digest *digest);
/* Lets go of the files that no batch in the spool names. No copying may be under way. */
void vault_sweep(struct vault *vault);

/* For any process or thread. It may have to hash the file. -1 if it is nowhere to be had. */
int vault_open(int spool_directory, int identities, const struct digest *digest);
