/*
 * The sampled files on their way to the client. Each is identified, with its debug files, away from
 * the event loop, and stays open until the client has it, so deleting it loses nothing.
 */
#pragma once

#include "agentd/batch/outbox.h"
#include "agentd/serve/worker.h"
#include "agentd/space/binary.h"
#include "agentd/spool/vault.h"

struct archive_setup {
    struct worker *worker;
    int directory;
    struct outbox *outbox; /* for identities */
    struct vault *vault;   /* NULL if there can be no spool */
    bool copies;           /* no client takes the files as they come, so the vault does */
    void (*identified)(void *context);
    void *context;
};

struct archive *archive_create(const struct archive_setup *setup);

/*
 * Returns the binary's File number, and sees that its identity is sent, or sent again. Debug files
 * are looked for under the root directory of thread `tid`, and under the agent's.
 */
uint32_t archive_announce(struct archive *archive, struct binary *binary, uint32_t tid);
/* The binary is going away, and will not be announced again. */
void archive_forget(struct archive *archive, const struct binary *binary);
bool archive_is_identifying(const struct archive *archive);

/* Tells the vault, which has just been opened, of the files that are in use. */
void archive_note_all(struct archive *archive);

/* A new descriptor of a file that awaits the client, or -1. */
int archive_open(const struct archive *archive, uint32_t number);
void archive_release(struct archive *archive, uint32_t number);
