/* Whether a profile of the workload in common/proof.h shows what is known to have happened. */
#pragma once

#include "client/query/summary.h"

struct proof {
    uint64_t samples, lost_samples;
    double expected, measured, tolerance; /* the heavy function's share of the two */
    double complete_stacks;
    unsigned usual_cut; /* the commonest Pb__StackEnd of the others, or 0 */
};

/* The error says what is wrong with the profile. The figures are set in any case. */
MUST_USE struct error *proof_judge(struct proof *proof, const struct query *query);
