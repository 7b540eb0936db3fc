#include "client/export/export.h"

#include "client/query/call_tree.h"
#include "client/view/text.h"

#include <math.h>

struct line {
    const char *process;
    uint32_t call;
    double weight;
};

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    if (a->process != b->process)
        return strcmp(a->process, b->process);
    return (a->call > b->call) - (a->call < b->call);
}

static GString *label_of(const char *before, const char *name, enum frame_kind kind)
{
    static const char *const suffixes[] = {[FRAME_NATIVE] = "",
                                           [FRAME_INLINED] = "_[i]",
                                           [FRAME_KERNEL] = "_[k]",
                                           [FRAME_JIT] = "_[j]"};
    g_autofree char *safe = text_safe(*name ? name : "[unknown]");
    GString *label = g_string_new(before);
    return g_string_append(g_string_append(label, g_strdelimit(safe, ";", ':')), suffixes[kind]);
}

static void free_label(void *label)
{
    g_string_free(label, true);
}

/* A stack is known from the leaf outwards, so it is measured and then filled in backwards. */
static void append_stack(GString *text, const struct call_tree *tree, GString *const *labels,
                         uint32_t leaf)
{
    const struct call *calls = tree->calls.items;
    size_t length = text->len;
    for (uint32_t call = leaf; call != CALL_ROOT; call = calls[call].parent)
        length += labels[calls[call].frame]->len;
    char *at = g_string_set_size(text, length)->str + length;
    for (uint32_t call = leaf; call != CALL_ROOT; call = calls[call].parent) {
        const GString *label = labels[calls[call].frame];
        at -= label->len;
        memcpy(at, label->str, label->len);
    }
}

struct error *export_folded(const struct export_job *job)
{
    const struct selection *selection = job->selection;
    FILE *out = job->out;
    AUTO(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, job->query, selection, GROUP_BY_LABEL);
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(free_label);
    VEC_FOREACH(frame, &tree.frames)
        g_ptr_array_add(labels, label_of(";", frame->function, frame->kind));

    size_t count = selection->stacks.count;
    AUTO_FREE struct line *lines = xcalloc(count, sizeof(*lines));
    for (size_t i = 0; i < count; i++) {
        const struct selected_stack *stack = &selection->stacks.items[i];
        lines[i] = (struct line){stack->process, tree.leaves[i], stack->weight};
    }
    qsort(lines, count, sizeof(*lines), compare_lines);

    /* What rounding takes from one line it gives to the next. */
    double owed = 0;
    for (size_t i = 0; i < count && !ferror(out); i++) {
        owed += lines[i].weight * (selection->in_seconds ? 1e6 : 1);
        double amount = round(owed);
        if (amount < 1 || (i + 1 < count && !compare_lines(&lines[i], &lines[i + 1])))
            continue;
        owed -= amount;
        g_autoptr(GString) text = label_of("", lines[i].process, FRAME_NATIVE);
        append_stack(text, &tree, (GString *const *)labels->pdata, lines[i].call);
        fwrite(text->str, 1, text->len, out);
        fprintf(out, " %.0f\n", amount);
    }
    return NULL;
}
