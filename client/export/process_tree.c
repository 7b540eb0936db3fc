#include "client/export/process_tree.h"

static int compare_processes(const void *left, const void *right, void *context)
{
    const struct selected_stack *stacks = context;
    const char *a = stacks[*(const uint32_t *)left].process;
    const char *b = stacks[*(const uint32_t *)right].process;
    return a == b ? 0 : strcmp(a, b);
}

/* Processes come one at a time, so a call's branch is this process's if it is not before `top`. */
static uint32_t branch_for(struct process_tree *tree, uint32_t *branch_of, uint32_t top,
                           uint32_t leaf)
{
    const struct call *calls = tree->calls.calls.items;
    uint32_t known = leaf, added = 0;
    for (; branch_of[known] < top; known = calls[known].parent)
        added++;
    VEC_RESERVE(&tree->branches, tree->branches.count + added);
    uint32_t id = (uint32_t)(tree->branches.count += added);
    for (uint32_t call = leaf; call != known; call = calls[call].parent) {
        branch_of[call] = --id;
        tree->branches.items[id] =
            (struct branch){.parent = calls[call].parent == known ? branch_of[known] : id - 1,
                            .call = call,
                            .process = tree->branches.items[top].process};
    }
    return branch_of[leaf];
}

void process_tree_init(struct process_tree *tree, const struct query *query,
                       const struct selection *selection)
{
    *tree = (struct process_tree){0};
    call_tree_init(&tree->calls, query, selection, GROUP_BY_FUNCTION);
    size_t count = selection->stacks.count;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof(*order));
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), compare_processes, selection->stacks.items);

    AUTO_FREE uint32_t *branch_of = xcalloc(tree->calls.calls.count, sizeof(*branch_of));
    VEC_PUSH(&tree->branches, {0});
    for (size_t i = 0; i < count; i++) {
        const struct selected_stack *stack = &selection->stacks.items[order[i]];
        if (stack->process != tree->branches.items[branch_of[CALL_ROOT]].process) {
            branch_of[CALL_ROOT] = (uint32_t)tree->branches.count;
            VEC_PUSH(&tree->branches, {.process = stack->process});
        }
        uint32_t id =
            branch_for(tree, branch_of, branch_of[CALL_ROOT], tree->calls.leaves[order[i]]);
        tree->branches.items[id].self += stack->weight;
    }
    struct branch *branches = tree->branches.items;
    for (size_t id = tree->branches.count - 1; id != BRANCH_ROOT; id--) {
        branches[id].total += branches[id].self;
        branches[branches[id].parent].total += branches[id].total;
    }
}

void process_tree_deinit(struct process_tree *tree)
{
    call_tree_deinit(&tree->calls);
    VEC_DEINIT(&tree->branches);
}
