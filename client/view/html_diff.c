/* The differential page. Its two sides go in as two threads, whose stacks are the merged calls. */
#include "client/view/diff.h"
#include "client/view/html.h"
#include "client/view/html_document.h"
#include "client/view/page.h"

#include <math.h>

#define MOST_CHANGES 200

static void add_summary(struct document *document, const struct diff *diff,
                        const struct diff_view *view)
{
    g_autofree char *title =
        g_strdup_printf("%s → %s", view->names[SIDE_BASE], view->names[SIDE_NEW]);
    put(document->facts, "title", new_text(title));
    g_autofree char *subtitle = g_strdup_printf(
        "%s%s %s", diff->metric, diff->in_seconds ? " time" : "", runs_basis(&diff->runs));
    put(document->facts, "subtitle", new_text(subtitle));
    put(document->facts, "metric", new_text(diff->metric));
    document_add_metric(document, diff->metric, diff->in_seconds);
    g_autoptr(GString) line = g_string_new(NULL);
    say_diff_summary(&(struct page){.line = line, .keep = document_say, .keeper = document}, diff,
                     view);
}

static void add_changes(struct document *document, const struct diff *diff)
{
    json_object *facts = put(document->facts, "diff", json_object_new_object());
    put(facts, "verdict", new_text(verdict_names[diff->verdict]));
    json_object *changes = put(facts, "changes", json_object_new_array());
    for (size_t i = 0; i < MIN(diff->rows.count, MOST_CHANGES); i++) {
        const struct diff_row *row = &diff->rows.items[i];
        json_object *change = append_object(changes);
        put(change, "frame", json_object_new_uint64(i));
        put(change, "margin", isfinite(row->self.margin) ? new_decimal(row->self.margin) : NULL);
        put(change, "note", new_text(diff_row_note(row)));
    }
}

static void add_tree(struct document *document, const struct diff *diff,
                     const struct diff_tree *both)
{
    AUTO(call_tree_deinit) struct call_tree tree = {0};
    AUTO_FREE const char **modules = xcalloc(diff->rows.count, sizeof(*modules));
    VEC_FOREACH(row, &diff->rows) {
        modules[tree.frames.count] = row->module;
        VEC_PUSH(&tree.frames, {row->name, *row->module ? 0 : NO_MODULE, .kind = row->kind});
    }
    VEC_FOREACH(call, &both->calls)
        VEC_PUSH(&tree.calls, {.parent = call->parent, .frame = call->row & INT32_MAX});
    document_add_calls(document, &tree, modules);

    block_begin(&document->block, document->out, "stacks");
    for (uint32_t call = 0; call < both->calls.count; call++)
        document_add_stack(document, call, 0, 0);
    block_end(&document->block);
}

static void add_weights(struct document *document, const struct diff_tree *both)
{
    document_add_steps(document, &(struct steps){.end_us = 1, .step_us = 1});
    AUTO_FREE struct slice_cell *cells = xcalloc(both->calls.count, sizeof(*cells));
    block_begin(&document->block, document->out, "slices");
    for (enum side side = 0; side < SIDES; side++) {
        struct slice slice = {.life = side, .end_us = 1, .unit = 1, .cells = cells};
        for (uint32_t call = 0; call < both->calls.count; call++) {
            if (both->calls.items[call].self[side] > 0)
                cells[slice.count++] =
                    (struct slice_cell){call, both->calls.items[call].self[side]};
        }
        document_add_slice(document, &slice);
    }
    block_end(&document->block);
}

void view_html_diff(const struct diff *diff, const struct diff_view *view)
{
    AUTO(diff_tree_deinit) struct diff_tree both;
    diff_tree_init(&both, diff);
    struct document document;
    document_begin(&document, view->out);
    add_summary(&document, diff, view);
    add_changes(&document, diff);
    add_tree(&document, diff, &both);
    add_weights(&document, &both);
    document_end(&document);
}
