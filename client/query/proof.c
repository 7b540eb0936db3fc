#include "client/query/proof.h"

#include "client/query/ranking.h"
#include "common/proof.h"

#include <inttypes.h>
#include <math.h>

#define FEWEST_SAMPLES 20
#define LEAST_WHOLE 0.95
/* Of the sampled time. The rest of the workload is its start and its exit. */
#define LEAST_EXPLAINED 0.9
#define STANDARD_ERRORS 3

static double total_of(const struct call_tree *tree, const struct ranking *ranking,
                       const char *function)
{
    VEC_FOREACH(row, &ranking->rows) {
        if (g_str_equal(tree->frames.items[row->frame].function, function))
            return row->total;
    }
    return 0;
}

struct error *proof_judge(struct proof *proof, const struct query *query)
{
    AUTO(summary_deinit) struct summary summary;
    TRY(summary_init(&summary, query));
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, query));
    AUTO(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, query, &selection, GROUP_BY_FUNCTION);
    AUTO(ranking_deinit) struct ranking ranking = ranking_by_frame(&tree);
    double heavy = total_of(&tree, &ranking, G_STRINGIFY(PROOF_HEAVY));
    double both = heavy + total_of(&tree, &ranking, G_STRINGIFY(PROOF_LIGHT));

    double expected = PROOF_RATIO / (PROOF_RATIO + 1.0), samples = (double)MAX(summary.samples, 1);
    *proof = (struct proof){
        .samples = summary.samples,
        .lost_samples = summary.lost_samples,
        .expected = expected,
        .measured = both > 0 ? heavy / both : 0,
        .tolerance = STANDARD_ERRORS * sqrt(expected * (1 - expected) / samples),
        .complete_stacks = (double)summary.stack_ends[PB__STACK_END__STACK_END_WHOLE] / samples,
    };
    for (unsigned end = 1; end < STACK_ENDS; end++) {
        if (summary.stack_ends[end] > (proof->usual_cut ? summary.stack_ends[proof->usual_cut] : 0))
            proof->usual_cut = end;
    }
    if (proof->samples < FEWEST_SAMPLES)
        return error_new("%" PRIu64 " samples arrived, which is too few", proof->samples);
    if (proof->complete_stacks < LEAST_WHOLE)
        return error_new("too many stacks did not reach their root");
    if (both < LEAST_EXPLAINED * (summary.cpu_s - summary.kernel_s - summary.unsampled_s))
        return error_new("the stacks do not name the workload's functions; if the agent is an "
                         "installed one, install it again without stripping it");
    if (fabs(proof->measured - expected) > proof->tolerance)
        return error_new("the measured split is too far from the true one");
    return NULL;
}
