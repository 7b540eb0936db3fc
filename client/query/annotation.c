#include "client/query/annotation.h"

#include "client/query/annotated_source.h"
#include "client/symbols/listing.h"
#include "common/clock.h"

/* Reproducible builds date their files at 1970 or 1980. */
#define EARLIEST_TRUE_UNIX_S 400000000

/* The annotator's selections, of which the rest are the events. */
enum {
    BY_METRIC,
    BY_WAITS,
    BY_FIRST_EVENT
};

struct annotator {
    struct query query;
    const struct source_options *options;
    VEC(struct selection) selections;
    bool unweighed;
    struct map listings; /* by module */
};

struct building {
    struct annotation *annotation;
    struct annotator *annotator;
    GHashTable *ids;            /* a string -> a number, from 1 */
    struct map passages, lines; /* to indexes, plus 1 */
    VEC(const char *) md5s;     /* by passage */
    uint32_t *site_of;          /* by location; an index plus 1 */
    uint32_t *nearest;          /* by node: it, or its nearest caller, that is at a site; else 0 */
};

static void building_deinit(struct building *building)
{
    g_hash_table_unref(building->ids);
    map_deinit(&building->passages);
    map_deinit(&building->lines);
    VEC_DEINIT(&building->md5s);
    free(building->site_of);
    free(building->nearest);
}

static struct error *select_metric(struct annotator *annotator, const char *metric)
{
    struct query query = annotator->query;
    struct filter filter = *query.filter;
    filter.metric = metric;
    query.filter = &filter;
    VEC_PUSH(&annotator->selections, {0});
    bool is_absent = metric && g_str_equal(metric, "wait") && !query.profile->has_waits &&
                     annotator->selections.count - 1 == BY_WAITS;
    return is_absent ? NULL
                     : selection_init(&annotator->selections.items[annotator->selections.count - 1],
                                      &query);
}

struct error *annotator_create(const struct query *query, const struct source_options *options,
                               struct annotator **annotator)
{
    *annotator = NEW(struct annotator);
    **annotator = (struct annotator){.query = *query, .options = options};
    struct error *error =
        select_metric(*annotator, query->filter->metric) ?: select_metric(*annotator, "wait");
    for (size_t i = METRIC_FIRST_EVENT; !error && i < query->profile->metrics.count; i++)
        error = select_metric(*annotator, query->profile->metrics.items[i].name);
    if (error)
        annotator_destroy(TAKE(*annotator));
    return error;
}

struct annotator *annotator_create_unweighed(const struct query *query,
                                             const struct source_options *options)
{
    struct annotator *annotator = NEW(struct annotator);
    *annotator = (struct annotator){.query = *query, .options = options, .unweighed = true};
    while (annotator->selections.count < BY_FIRST_EVENT)
        VEC_PUSH(&annotator->selections, {0});
    return annotator;
}

void annotator_destroy(struct annotator *annotator)
{
    if (!annotator)
        return;
    VEC_FOREACH(selection, &annotator->selections)
        selection_deinit(selection);
    VEC_DEINIT(&annotator->selections);
    MAP_FOREACH(slot, &annotator->listings)
        listing_destroy(slot->pointer);
    map_deinit(&annotator->listings);
    free(annotator);
}

static const char *keep(struct annotation *annotation, const char *text)
{
    return g_string_chunk_insert_const(annotation->strings, text);
}

static uint64_t id_of(struct building *building, const char *text)
{
    unsigned id = GPOINTER_TO_UINT(g_hash_table_lookup(building->ids, text));
    if (!id) {
        id = g_hash_table_size(building->ids) + 1;
        g_hash_table_insert(building->ids, (char *)text, GUINT_TO_POINTER(id));
    }
    return id;
}

static uint32_t line_for(struct building *building, const struct origin *origin)
{
    struct annotation *annotation = building->annotation;
    uint64_t function = id_of(building, origin->function);
    struct map_slot *slot =
        map_put(&building->passages, function << 32 | id_of(building, origin->file));
    if (!slot->number) {
        VEC_PUSH(&annotation->passages,
                 {keep(annotation, origin->function), keep(annotation, origin->file),
                  .inlined = !g_str_equal(origin->function, annotation->function)});
        VEC_PUSH(&building->md5s, "");
        slot->number = annotation->passages.count;
    }
    uint32_t passage = (uint32_t)slot->number - 1;
    if (*origin->md5)
        building->md5s.items[passage] = origin->md5;
    slot = map_put(&building->lines, (uint64_t)passage << 32 | origin->line);
    if (!slot->number) {
        VEC_PUSH(&annotation->lines, {passage, origin->line, .has_code = true});
        slot->number = annotation->lines.count;
    }
    return (uint32_t)slot->number - 1;
}

bool modules_have_same_code(const struct module *a, const struct module *b)
{
    if (a->kind != b->kind || a->kind != PB__MODULE_KIND__MODULE_KIND_ELF)
        return a->kind == b->kind && g_str_equal(a->path, b->path);
    return a == b || (a->identified && b->identified && digest_equal(&a->digest, &b->digest));
}

static void find_sites(struct building *building)
{
    struct annotation *annotation = building->annotation;
    const struct query *query = &building->annotator->query;
    const struct module *modules = query->profile->modules.items;
    AUTO_FREE bool *covered = xcalloc(query->profile->modules.count, sizeof(*covered));
    for (size_t i = 0; i < query->profile->modules.count; i++)
        covered[i] = modules_have_same_code(&modules[i], &modules[annotation->module]);
    for (uint32_t id = 0; id < query->profile->locations.count; id++) {
        const struct location *location = &query->profile->locations.items[id];
        if (!covered[location->module] || (location->offset & LOCATION_OF_DATA))
            continue;
        struct annotated_site site = {location->offset, id, NO_INSTRUCTION,
                                      .first_line = (uint32_t)annotation->site_lines.count};
        size_t count;
        for (const struct name *name = query_names_at(query, id, &count); count--; name++) {
            struct origin origin = {names_string(query->names, name->function),
                                    names_string(query->names, name->file), "", name->line};
            if (!site.line_count && !g_str_equal(origin.function, annotation->function))
                continue;
            VEC_PUSH(&annotation->site_lines, line_for(building, &origin));
            site.line_count++;
        }
        if (site.line_count)
            VEC_PUSH(&annotation->sites, site);
    }
}

static void add_instruction(void *context, const struct listed *listed)
{
    struct building *building = context;
    struct annotation *annotation = building->annotation;
    size_t own = 0, count = annotation->instructions.count;
    while (own < listed->origin_count &&
           !g_str_equal(listed->origins[own].function, annotation->function))
        own++;
    if (own == listed->origin_count ||
        (count && listed->address <= annotation->instructions.items[count - 1].address))
        return;
    struct annotated_instruction instruction = {
        .address = listed->address,
        .size = (uint32_t)listed->size,
        .text = g_string_chunk_insert(annotation->strings, listed->text),
        .branch = listed->branch,
        .target = keep(annotation, listed->target),
        .host = keep(annotation, listed->origins[0].function),
        .own_line = line_for(building, &listed->origins[own])};
    for (size_t i = own; i < listed->origin_count; i++)
        instruction.line = line_for(building, &listed->origins[i]);
    VEC_PUSH(&annotation->instructions, instruction);
}

static struct listing *listing_for(struct annotator *annotator, struct annotation *annotation)
{
    struct listing *listing = map_pointer(&annotator->listings, annotation->module);
    struct error *error =
        listing ? NULL : listing_create(annotator->query.profile, annotation->module, &listing);
    if (error)
        annotation->no_code = keep(annotation, error->message);
    error_destroy(error);
    return map_put(&annotator->listings, annotation->module)->pointer = listing;
}

static int compare_sites(const void *left, const void *right)
{
    const struct annotated_site *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void add_instructions(struct building *building)
{
    struct annotation *annotation = building->annotation;
    struct listing *listing = listing_for(building->annotator, annotation);
    if (!listing)
        return;
    VEC_FOREACH(site, &annotation->sites)
        site->address = listing_address(listing, site->address);
    qsort(annotation->sites.items, annotation->sites.count, sizeof(struct annotated_site),
          compare_sites);
    __auto_type instructions = &annotation->instructions;
    uint64_t listed_until = 0;
    uint32_t at = 0;
    const struct profile *profile = building->annotator->query.profile;
    bool is_elf =
        profile->modules.items[annotation->module].kind == PB__MODULE_KIND__MODULE_KIND_ELF;
    VEC_FOREACH(site, &annotation->sites) {
        /* Each recording has laid out a runtime's code in its own way. */
        if (!is_elf && profile->locations.items[site->location].module != annotation->module) {
            annotation->code_of_one_run = true;
            continue;
        }
        if (site->address >= listed_until)
            listed_until = listing_each(listing, site->address, add_instruction, building);
        while (at + 1 < instructions->count && instructions->items[at + 1].address <= site->address)
            at++;
        if (instructions->count &&
            site->address - instructions->items[at].address < instructions->items[at].size)
            site->instruction = at;
    }
    if (!instructions->count)
        annotation->no_code = "the function's bounds or its bytes are not known";
}

static void place_nodes(struct building *building)
{
    const struct profile *profile = building->annotator->query.profile;
    building->site_of = xcalloc(profile->locations.count, sizeof(uint32_t));
    building->nearest = xcalloc(profile->nodes.count, sizeof(uint32_t));
    for (uint32_t i = 0; i < building->annotation->sites.count; i++)
        building->site_of[building->annotation->sites.items[i].location] = i + 1;
    for (uint32_t id = NODE_FIRST_FRAME; id < profile->nodes.count; id++) {
        const struct node *node = &profile->nodes.items[id];
        building->nearest[id] =
            building->site_of[node->location] ? id : building->nearest[node->parent];
    }
}

/* A stack on its way into the costs, which are numbered: the function, its lines, its code. */
struct charge {
    struct annotation *annotation;
    size_t selection;
    const struct selected_stack *stack;
    const void **last; /* by cost: the last stack that was added to it */
};

static struct cost *cost_at(struct annotation *annotation, size_t id)
{
    size_t lines = annotation->lines.count;
    return !id           ? &annotation->cost
           : id <= lines ? &annotation->lines.items[id - 1].cost
                         : &annotation->instructions.items[id - 1 - lines].cost;
}

static void add_cost(const struct charge *charge, size_t id, bool is_self)
{
    struct cost *cost = cost_at(charge->annotation, id);
    double weight = charge->stack->weight;
    if (is_self && charge->selection == BY_METRIC) {
        cost->self += weight;
        cost->samples += charge->stack->samples;
    } else if (is_self && charge->selection >= BY_FIRST_EVENT) {
        cost->events[charge->selection - BY_FIRST_EVENT] += weight;
    }
    if (charge->last[id] != charge->stack && charge->selection < BY_FIRST_EVENT)
        *(charge->selection == BY_METRIC ? &cost->total : &cost->wait_s) += weight;
    charge->last[id] = charge->stack;
}

static void add_stack(const struct building *building, const struct charge *charge)
{
    const struct node *nodes = building->annotator->query.profile->nodes.items;
    uint32_t leaf = charge->stack->node;
    for (uint32_t at = building->nearest[leaf]; at; at = building->nearest[nodes[at].parent]) {
        const struct annotated_site *site =
            &building->annotation->sites.items[building->site_of[nodes[at].location] - 1];
        add_cost(charge, 0, at == leaf);
        for (uint32_t i = 0; i < site->line_count; i++)
            add_cost(charge,
                     1 + (size_t)building->annotation->site_lines.items[site->first_line + i],
                     at == leaf && i + 1 == site->line_count);
        if (site->instruction != NO_INSTRUCTION)
            add_cost(charge, 1 + charge->annotation->lines.count + site->instruction, at == leaf);
    }
}

static void weigh(struct building *building)
{
    struct annotation *annotation = building->annotation;
    size_t costs = 1 + annotation->lines.count + annotation->instructions.count;
    annotation->events = xcalloc(costs * annotation->event_count, sizeof(double));
    for (size_t id = 0; id < costs; id++)
        cost_at(annotation, id)->events = annotation->events + id * annotation->event_count;
    place_nodes(building);
    AUTO_FREE const void **last = xcalloc(costs, sizeof(*last));
    for (size_t i = 0; i < building->annotator->selections.count; i++) {
        VEC_FOREACH(stack, &building->annotator->selections.items[i].stacks)
            add_stack(building, &(struct charge){annotation, i, stack, last});
    }
}

/* A source file that was written after this is not what the code came from. */
static uint64_t latest_source_unix_s(const struct profile *profile, uint32_t id)
{
    const struct module *module = &profile->modules.items[id];
    return module->modified_unix_s >= EARLIEST_TRUE_UNIX_S
               ? module->modified_unix_s
               : profile->streams.items[module->stream].header->start_unix_ns / NS_PER_S;
}

void annotation_init_blank(struct annotation *annotation, const struct annotator *annotator,
                           const char *function, const char *reason)
{
    const struct selection *selection = &annotator->selections.items[BY_METRIC];
    *annotation = (struct annotation){.metric = selection->metric,
                                      .in_seconds = selection->in_seconds,
                                      .whole = selection->total,
                                      .event_count = annotator->selections.count - BY_FIRST_EVENT,
                                      .strings = g_string_chunk_new(16 * KIB)};
    annotation->function = keep(annotation, function);
    annotation->no_code = keep(annotation, reason);
}

void annotation_init(struct annotation *annotation, struct annotator *annotator,
                     const char *function, uint32_t module)
{
    annotation_init_blank(annotation, annotator, function, "it was never sampled");
    annotation->module = module;
    AUTO(building_deinit)
    struct building building = {annotation, annotator,
                                .ids = g_hash_table_new(g_str_hash, g_str_equal)};
    find_sites(&building);
    if (!annotation->sites.count)
        return;
    annotation->no_code = NULL;
    add_instructions(&building);
    if (!annotator->unweighed)
        weigh(&building);
    annotation_add_source(annotation, annotator->options, building.md5s.items,
                          latest_source_unix_s(annotator->query.profile, module));
}

void annotation_deinit(struct annotation *annotation)
{
    VEC_DEINIT(&annotation->passages);
    VEC_DEINIT(&annotation->lines);
    VEC_DEINIT(&annotation->sites);
    VEC_DEINIT(&annotation->site_lines);
    VEC_DEINIT(&annotation->instructions);
    g_clear_pointer(&annotation->strings, g_string_chunk_free);
    free(TAKE(annotation->events));
}
