/* The views that are a tree of calls: top-down, bottom-up, callers and callees. */
#include "client/query/callers.h"
#include "client/query/function.h"
#include "client/view/function_table.h"

/* Every stack turned round has as many rows as frames, so even CSV and JSON stop somewhere. */
#define LEAST_SHARE_OF_DATA 0.0001
#define MOST_MATCHES 20

struct tree_view {
    struct weighed_tree weighed;
    bool *wanted; /* by frame */
    call_list calls;
    struct ranking ranking;
};

static void tree_view_deinit(struct tree_view *view)
{
    weighed_tree_deinit(&view->weighed);
    free(view->wanted);
    VEC_DEINIT(&view->calls);
    ranking_deinit(&view->ranking);
}

static double least_share(const struct view_options *options)
{
    return options->format == FORMAT_TEXT && !options->limit ? LEAST_SHARE : 0;
}

static void print_tree(struct tree_view *view, const struct query *query,
                       const struct view_options *options, enum layout_of_rows layout)
{
    const call_list *calls = layout == LAYOUT_TOP_DOWN ? &view->weighed.tree.calls : &view->calls;
    bool by_self = layout == LAYOUT_BOTTOM_UP && options->sort != SORT_TOTAL;
    view->ranking =
        ranking_of_calls(calls, view_row_limit(options, SIZE_MAX), least_share(options), by_self);
    size_t shown = 0;
    VEC_FOREACH(row, &view->ranking.rows) {
        if (!by_self || row->self > 0 || row->self_wait_s > 0)
            view->ranking.rows.items[shown++] = *row;
    }
    view->ranking.rows.count = shown;
    print_functions(query, options, &view->weighed, &view->ranking, layout);
    if (layout == LAYOUT_TOP_DOWN || layout == LAYOUT_CALLEES || calls->count == 1)
        view_print_footnote(options, shown, calls->count - 1);
    else if (options->format == FORMAT_TEXT && options->limit != SIZE_MAX &&
             shown < calls->count - 1)
        fputs("(lighter rows are left out; see --limit)\n", options->out);
    warn_of_few_samples(query, options, &view->weighed.selection);
}

struct error *view_top_down(const struct query *query, const struct view_options *options)
{
    AUTO(tree_view_deinit) struct tree_view view = {0};
    TRY(weighed_tree_init(&view.weighed, query, GROUP_BY_FUNCTION, WEIGH_CALLS));
    print_tree(&view, query, options, LAYOUT_TOP_DOWN);
    return NULL;
}

static void invert(struct tree_view *view, const struct view_options *options)
{
    struct inversion inversion = {
        .wanted = view->wanted,
        .limit = view_row_limit(options, SIZE_MAX),
        .least_share = options->limit ? 0 : least_share(options) ?: LEAST_SHARE_OF_DATA,
        .by_self = !view->wanted && options->sort != SORT_TOTAL};
    callers_of(&view->weighed.tree, &inversion, &view->calls);
}

struct error *view_bottom_up(const struct query *query, const struct view_options *options)
{
    AUTO(tree_view_deinit) struct tree_view view = {0};
    TRY(weighed_tree_init(&view.weighed, query, GROUP_BY_FUNCTION, WEIGH_FRAMES));
    invert(&view, options);
    print_tree(&view, query, options, LAYOUT_BOTTOM_UP);
    return NULL;
}

static struct error *want_named(struct tree_view *view, const struct query *query,
                                const char *typed)
{
    AUTO(functions_deinit) struct functions functions;
    TRY(functions_find(&functions, query, typed));
    if (functions.list.count > MOST_MATCHES)
        return error_new("'%s' stands for %zu functions, such as %s; give more of the name", typed,
                         functions.list.count,
                         names_string(query->names, functions.list.items->name));
    AUTO_FREE uint32_t *kin = module_kin(query->profile);
    __auto_type frames = &view->weighed.tree.frames;
    bool found = false;
    VEC_FOREACH(function, &functions.list) {
        const char *name = names_string(query->names, function->name);
        for (size_t i = 0; i < frames->count; i++) {
            if (frames->items[i].function == name &&
                kin[frames->items[i].module] == kin[function->module])
                found = view->wanted[i] = true;
        }
    }
    return found ? NULL
                 : error_new("%s was sampled, but not within these filters; leave some out",
                             names_string(query->names, functions.list.items->name));
}

static struct error *want_focus(struct tree_view *view, const GRegex *focus)
{
    __auto_type frames = &view->weighed.tree.frames;
    size_t count = 0;
    for (size_t i = 0; i < frames->count; i++)
        count += view->wanted[i] = focus_matches(focus, frames->items[i].function);
    return count > MOST_MATCHES
               ? error_new("--focus matches %zu functions; name one with --function", count)
               : NULL;
}

static struct error *choose_functions(struct tree_view *view, const struct query *query,
                                      const struct view_options *options)
{
    if (!options->function && !query->filter->focus)
        return error_new("this view is about one function; name it with --function");
    TRY(weighed_tree_init(&view->weighed, query, GROUP_BY_FUNCTION, WEIGH_FRAMES));
    view->wanted = xcalloc(view->weighed.tree.frames.count, sizeof(bool));
    return options->function ? want_named(view, query, options->function)
                             : want_focus(view, query->filter->focus);
}

struct error *view_callers(const struct query *query, const struct view_options *options)
{
    AUTO(tree_view_deinit) struct tree_view view = {0};
    TRY(choose_functions(&view, query, options));
    invert(&view, options);
    print_tree(&view, query, options, LAYOUT_CALLERS);
    return NULL;
}

struct error *view_callees(const struct query *query, const struct view_options *options)
{
    AUTO(tree_view_deinit) struct tree_view view = {0};
    TRY(choose_functions(&view, query, options));
    callees_of(&view.weighed.tree, view.wanted, &view.calls);
    print_tree(&view, query, options, LAYOUT_CALLEES);
    return NULL;
}
