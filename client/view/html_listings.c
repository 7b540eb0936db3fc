/*
 * The page's source and assembly. They go without their weights: the page works those out under its
 * own filters, from the stacks' addresses that are in them, which it calls sites.
 */
#include "client/query/annotation.h"
#include "client/query/ranking.h"
#include "client/view/html_document.h"

/* A function is listed for its own weight or, if it has lines, for its callees'. */
#define LEAST_SELF 0.005
#define MOST_FOR_SELF 30
#define LEAST_TOTAL 0.05
#define MOST_LISTINGS 50
/* Of a longer function, only the instructions this near to a sampled one are kept. */
#define LONGEST_WHOLE 400
#define CONTEXT 16

static json_object *append_array(json_object *list)
{
    json_object *array = json_object_new_array_ext(8);
    json_object_array_add(list, array);
    return array;
}

static void append_number(json_object *list, int64_t number)
{
    json_object_array_add(list, json_object_new_int64(number));
}

static void put_lines(json_object *listing, const struct annotation *annotation)
{
    json_object *passages = put(listing, "passages", json_object_new_array());
    VEC_FOREACH(each, &annotation->passages) {
        json_object *passage = append_object(passages);
        put(passage, "inlined", new_text(each->inlined ? each->function : ""));
        put(passage, "file", new_text(each->file));
        put(passage, "doubt", new_text(each->doubt ?: ""));
    }
    json_object *lines = put(listing, "lines", json_object_new_array());
    VEC_FOREACH(each, &annotation->lines) {
        json_object *line = append_array(lines);
        append_number(line, each->passage);
        append_number(line, each->number);
        json_object_array_add(line, new_text(each->text ?: ""));
    }
}

/* For each instruction, whether it is worth its room. For free(). */
static bool *choose_instructions(const struct annotation *annotation)
{
    size_t count = annotation->instructions.count;
    bool *chosen = memset(xcalloc(count, sizeof(*chosen)), count <= LONGEST_WHOLE, count);
    VEC_FOREACH(site, &annotation->sites) {
        size_t at = site->instruction, first = at - MIN(at, CONTEXT);
        if (at != NO_INSTRUCTION)
            memset(chosen + first, true, MIN(at + CONTEXT + 1, count) - first);
    }
    return chosen;
}

/* One that is left out is null, so that the sites' indexes hold. */
static void put_instructions(json_object *listing, const struct annotation *annotation)
{
    put(listing, "no_code", new_text(annotation->no_code ?: ""));
    json_object *instructions = put(listing, "instructions", json_object_new_array());
    AUTO_FREE bool *chosen = choose_instructions(annotation);
    const char *host = annotation->function;
    for (size_t i = 0; i < annotation->instructions.count; i++) {
        if (!chosen[i]) {
            json_object_array_add(instructions, NULL);
            continue;
        }
        const struct annotated_instruction *each = &annotation->instructions.items[i];
        json_object *instruction = append_array(instructions);
        append_number(instruction, (int64_t)each->address);
        json_object_array_add(instruction, new_text(each->text));
        json_object_array_add(instruction, new_text(each->target));
        append_number(instruction, each->own_line);
        append_number(instruction, each->line);
        if (!g_str_equal(each->host, host))
            json_object_array_add(instruction, new_text(each->host));
        host = each->host;
    }
}

/* Each is a site's number, its instruction or -1, and its lines from the outermost. */
static void put_sites(json_object *listing, const struct annotation *annotation,
                      struct map *site_ids)
{
    json_object *sites = put(listing, "sites", json_object_new_array());
    VEC_FOREACH(each, &annotation->sites) {
        json_object *site = append_array(sites);
        append_number(site, (int64_t)map_id(site_ids, each->location));
        append_number(site, (int32_t)each->instruction);
        for (uint32_t i = 0; i < each->line_count; i++)
            append_number(site, annotation->site_lines.items[each->first_line + i]);
    }
}

/* The stacks again as a tree, without the frames that are at no site. */
static void add_site_tree(struct document *document, const struct profile *profile,
                          const struct map *site_ids, const struct selection *stacks,
                          uint32_t *sites)
{
    const struct node *nodes = profile->nodes.items;
    AUTO_FREE bool *used = xcalloc(profile->nodes.count, sizeof(*used));
    VEC_FOREACH(stack, &stacks->stacks) {
        for (uint32_t at = stack->node; at >= NODE_FIRST_FRAME && !used[at]; at = nodes[at].parent)
            used[at] = true;
    }
    AUTO_FREE uint32_t *row_of = xcalloc(profile->nodes.count, sizeof(*row_of));
    uint32_t rows = 0;
    block_begin(&document->block, document->out, "sites");
    for (size_t id = NODE_FIRST_FRAME; id < profile->nodes.count; id++) {
        const struct map_slot *site = used[id] ? map_find(site_ids, nodes[id].location) : NULL;
        row_of[id] = site ? ++rows : row_of[nodes[id].parent];
        if (site) {
            block_number(&document->block, rows - row_of[nodes[id].parent]);
            block_number(&document->block, site->number - 1);
        }
    }
    block_end(&document->block);
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        uint32_t node = stacks->stacks.items[i].node;
        bool ends_there = node >= NODE_FIRST_FRAME && row_of[node] != row_of[nodes[node].parent];
        sites[i] = row_of[node] << 1 | ends_there;
    }
}

static bool is_worth_listing(const struct ranked *row, const struct call_tree *tree, size_t listed)
{
    const struct frame *frame = &tree->frames.items[row->frame];
    double whole = tree->calls.items[CALL_ROOT].total;
    return frame->module != NO_MODULE && frame->kind != FRAME_KERNEL && listed < MOST_LISTINGS &&
           ((row->self > LEAST_SELF * whole && listed < MOST_FOR_SELF) ||
            (row->total > LEAST_TOTAL * whole && frame->file));
}

void document_add_listings(struct document *document, const struct query *query,
                           const struct source_options *sources, const struct call_tree *tree,
                           const struct selection *stacks, uint32_t *sites)
{
    struct source_options confined = *sources;
    confined.confined = true;
    struct annotator *annotator = annotator_create_unweighed(query, &confined);
    json_object *listings = put(document->facts, "listings", json_object_new_array());
    AUTO(ranking_deinit) struct ranking ranking = ranking_by_frame(tree);
    AUTO(map_deinit) struct map site_ids = {0};
    VEC_FOREACH(row, &ranking.rows) {
        if (!is_worth_listing(row, tree, json_object_array_length(listings)))
            continue;
        const struct frame *frame = &tree->frames.items[row->frame];
        AUTO(annotation_deinit) struct annotation annotation;
        annotation_init(&annotation, annotator, frame->function, frame->module);
        if (!annotation.instructions.count &&
            (!annotation.passages.count || !*annotation.passages.items->file))
            continue;
        json_object *listing = append_object(listings);
        put(listing, "frame", json_object_new_uint64(row->frame));
        put_lines(listing, &annotation);
        put_instructions(listing, &annotation);
        put_sites(listing, &annotation, &site_ids);
    }
    annotator_destroy(annotator);
    if (site_ids.count)
        add_site_tree(document, query->profile, &site_ids, stacks, sites);
}
