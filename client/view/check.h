/* What `check` prints. */
#pragma once

#include "client/query/proof.h"
#include "client/view/table.h"
#include "proto/check.pb-c.h"

struct checkup {
    const Pb__Survey *survey; /* it has a host */
    const char *target;       /* the words that name it, quoted, each after a blank */
    const char *engine;       /* the one that the proof ran on */
    struct proof proof;
    const char *proof_failure; /* NULL if it passed */
    const char *const *notices;
    size_t notice_count;
};

/* True if the proof passed and the process that was asked about, if any, can be attached to. */
bool checkup_passed(const struct checkup *checkup);
void view_check(const struct checkup *checkup, enum format format, FILE *out);
