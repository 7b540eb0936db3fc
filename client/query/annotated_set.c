#include "client/query/annotated_set.h"

#include "client/query/call_tree.h"
#include "client/query/function.h"

typedef VEC(struct annotation) annotation_list;

struct side_annotations {
    const struct query *query;
    struct annotator *annotator;
    annotation_list list;  /* those that have been taken are all zeroes */
    struct error *absence; /* why it is empty */
};

static void side_annotations_deinit(struct side_annotations *side)
{
    annotator_destroy(side->annotator);
    VEC_FOREACH(annotation, &side->list)
        annotation_deinit(annotation);
    VEC_DEINIT(&side->list);
    error_destroy(side->absence);
}

static bool has_weight(const struct annotation *annotation)
{
    bool has = annotation->cost.total > 0 || annotation->cost.wait_s > 0;
    for (size_t i = 0; annotation->cost.events && i < annotation->event_count; i++)
        has |= annotation->cost.events[i] > 0;
    return has;
}

/* One annotation for each build of its module. */
static void add_builds(struct side_annotations *side, const uint32_t *kin, struct function function)
{
    const struct module *modules = side->query->profile->modules.items;
    VEC(uint32_t) builds = {0};
    for (uint32_t id = 0; id < side->query->profile->modules.count; id++) {
        bool is_new = kin[id] == kin[function.module];
        for (size_t i = 0; is_new && i < builds.count; i++)
            is_new = !modules_have_same_code(&modules[builds.items[i]], &modules[id]);
        if (!is_new)
            continue;
        VEC_PUSH(&builds, id);
        struct annotation annotation;
        annotation_init(&annotation, side->annotator,
                        names_string(side->query->names, function.name), id);
        if (has_weight(&annotation))
            VEC_PUSH(&side->list, annotation);
        else
            annotation_deinit(&annotation);
    }
    VEC_DEINIT(&builds);
}

static struct error *annotate_side(struct side_annotations *side, const char *typed,
                                   const struct source_options *options)
{
    TRY(annotator_create(side->query, options, &side->annotator));
    AUTO(functions_deinit) struct functions functions;
    side->absence = functions_find(&functions, side->query, typed);
    AUTO_FREE uint32_t *kin = module_kin(side->query->profile);
    VEC_FOREACH(function, &functions.list)
        add_builds(side, kin, *function);
    if (!side->absence && !side->list.count)
        side->absence =
            error_new("%s was sampled, but not within these filters; widen them", typed);
    return NULL;
}

static const char *module_of(const struct side_annotations *side,
                             const struct annotation *annotation)
{
    return side->query->profile->modules.items[annotation->module].name;
}

static struct annotation take(struct annotation *annotation)
{
    struct annotation taken = *annotation;
    *annotation = (struct annotation){0};
    return taken;
}

/* One of the same name, and of the same module if there is a choice; else a blank with a reason. */
static struct annotation take_partner(struct side_annotations *side, const char *function,
                                      const char *module)
{
    struct annotation *best = NULL, blank;
    VEC_FOREACH(each, &side->list) {
        if (each->function && g_str_equal(each->function, function) &&
            (!best || g_str_equal(module_of(side, each), module)))
            best = each;
    }
    if (best)
        return take(best);
    annotation_init_blank(&blank, side->annotator, function,
                          side->absence ? side->absence->message : "it was not sampled there");
    return blank;
}

static int compare_annotated(const void *left, const void *right)
{
    const struct annotated *a = left, *b = right;
    return (a->new.cost.total < b->new.cost.total) - (a->new.cost.total > b->new.cost.total)
               ?: strcmp(a->new.function, b->new.function);
}

struct error *annotated_set_init(struct annotated_set *set, const struct query *base_query,
                                 const struct query *new_query, const char *typed,
                                 const struct source_options *options)
{
    *set = (struct annotated_set){0};
    AUTO(side_annotations_deinit)
    struct side_annotations base = {.query = base_query}, new = {.query = new_query};
    TRY(annotate_side(&new, typed, options));
    if (base_query)
        TRY(error_wrap(annotate_side(&base, typed, options), "the base"));
    if (!new.list.count && !base.list.count)
        return TAKE(new.absence);
    VEC_FOREACH(each, &new.list) {
        struct annotated pair = {.module = module_of(&new, each)};
        pair.new = take(each);
        if (base_query)
            pair.base = take_partner(&base, pair.new.function, pair.module);
        VEC_PUSH(&set->functions, pair);
    }
    VEC_FOREACH(each, &base.list) {
        if (!each->function)
            continue;
        struct annotated pair = {.module = module_of(&base, each)};
        pair.new = take_partner(&new, each->function, pair.module);
        pair.base = take(each);
        VEC_PUSH(&set->functions, pair);
    }
    qsort(set->functions.items, set->functions.count, sizeof(struct annotated), compare_annotated);
    return NULL;
}

void annotated_set_deinit(struct annotated_set *set)
{
    VEC_FOREACH(pair, &set->functions) {
        annotation_deinit(&pair->new);
        annotation_deinit(&pair->base);
    }
    VEC_DEINIT(&set->functions);
}
