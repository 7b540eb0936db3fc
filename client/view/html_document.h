/*
 * Writing the page. Its blocks go out as they are made, and its facts, a JSON object, at the end.
 * web/data.js describes both.
 */
#pragma once

#include "client/query/call_tree.h"
#include "client/query/slices.h"
#include "client/query/source_text.h"
#include "client/view/html_block.h"
#include "client/view/json.h"

struct document {
    FILE *out;
    json_object *facts;
    struct block block; /* the one that is being written */
    uint64_t cells;
};

void document_begin(struct document *document, FILE *out);
void document_end(struct document *document);

/* Into the block "slices". */
void document_add_slice(struct document *document, const struct slice *slice);
/* Into the block "stacks". See document_add_listings() for `site`. */
void document_add_stack(struct document *document, uint32_t call, size_t cause, uint32_t site);
void document_add_metric(struct document *document, const char *name, bool in_seconds);
void document_add_steps(struct document *document, const struct steps *steps);
/* A paragraph of the summary. An empty label continues the one before. */
void document_say(void *document, const char *label, const char *text, bool warning);

/* `modules` has the name of each frame's. */
void document_add_calls(struct document *document, const struct call_tree *tree,
                        const char *const *modules);

/* The parts that a comparison has no use for. `has_weight` is by life. */
MUST_USE struct error *document_add_timeline(struct document *document, const struct query *query,
                                             const struct steps *steps, bool *has_weight);
/*
 * The listings of the hottest of the tree's frames. Sets `sites`, by stack: its innermost row in
 * the block "sites", doubled, plus 1 if the stack ends there.
 */
void document_add_listings(struct document *document, const struct query *query,
                           const struct source_options *sources, const struct call_tree *tree,
                           const struct selection *stacks, uint32_t *sites);
