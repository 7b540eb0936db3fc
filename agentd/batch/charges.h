/*
 * Puts the ledger's CPU times into batches. Time that belongs to no thread that can still be
 * defined, or that came while the link had no room, goes to the first process.
 */
#pragma once

#include "agentd/batch/encoder.h"
#include "agentd/space/ledger.h"

/* The caller sets the first two, and the rest starts as zeroes. */
struct charges {
    struct ledger *ledger;
    struct encoder *encoder;

    struct thread first_thread;
    struct process first_process;
    uint64_t charged_ns, rest_ns;
};

/* Call it when a thread has been found or renamed. */
void charges_note_thread(struct charges *charges, uint32_t tid);
/* With no `room`, the time joins the rest. */
void charges_add(struct charges *charges, struct thread *thread, uint64_t total_ns,
                 uint64_t system_ns, bool room);
/* What has not been charged of the kernel's total joins the rest. */
void charges_make_up(struct charges *charges, uint64_t total_ns);
/* Charges the rest and returns it. Unless it is known to be `unseen`, it was in the kernel. */
uint64_t charges_send_rest(struct charges *charges, bool unseen);
