#include "client/cli/sides.h"
#include "client/cli/sources.h"
#include "client/cli/values.h"
#include "client/view/annotation.h"

static struct {
    char *view, *format, *base;
    gboolean all;
} given;

static const GOptionEntry annotate_options[] = {
    OPTION_VALUE("view", 0, &given.view, "VIEW", "both (default), source or assembly"),
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "text (default), csv or json"),
    OPTION_VALUE("base", 0, &given.base, "RESULT", "set that recording beside this one"),
    OPTION_FLAG("all", 0, &given.all, "show all of a long function, not just what was sampled"),
    G_OPTION_ENTRY_NULL,
};

static struct error *print_functions(struct annotation_view *view, const struct annotated_set *set)
{
    bool has_code = false;
    VEC_FOREACH(function, &set->functions)
        has_code |= function->new.instructions.count + function->base.instructions.count > 0;
    const struct annotation *first = &set->functions.items->new;
    if (view->part == PART_ASSEMBLY && !has_code)
        return error_new("%s has no assembly: %s; see its lines with --view source",
                         first->function, first->no_code);
    view_annotations(view, set->functions.items, set->functions.count);
    return NULL;
}

static struct error *run_annotate(struct invocation *invocation)
{
    size_t part, format;
    struct source_options sources;
    TRY(parse_choice("--view", given.view, (const char *[]){"both", "source", "assembly", NULL},
                     &part));
    TRY(parse_choice("--format", given.format, format_names, &format));
    TRY(parse_source_options(&sources));
    AUTO(sides_deinit) struct sides sides = {.only_stacks = true};
    TRY(sides_open(&sides, given.base, invocation->operands[0]));
    const struct query *base = given.base ? &sides.queries[SIDE_BASE] : NULL;
    struct annotation_view view = {stdout,
                                   (enum format)format,
                                   (enum annotation_part)part,
                                   given.all,
                                   &sides.queries[SIDE_NEW],
                                   NULL,
                                   1,
                                   1};
    AUTO(runs_deinit) struct runs runs = {0};
    if (base) {
        TRY(runs_init(&runs, base, view.query));
        sides_keep_runs(&sides, &runs);
        view.basis = runs_basis(&runs);
        view.base_scale = runs.sides[SIDE_BASE].scale;
        view.new_scale = runs.sides[SIDE_NEW].scale;
    }
    AUTO(annotated_set_deinit) struct annotated_set set;
    TRY(annotated_set_init(&set, base, view.query, invocation->operands[1], &sources));
    return print_functions(&view, &set);
}

const struct command annotate_command = {
    .name = "annotate",
    .usage = "RESULT FUNCTION [--base RESULT] [--format FORMAT] [FILTERS]",
    .summary = "show a function's time by source line and by instruction",
    .details = "FUNCTION needs no parameters or outer scopes; FUNCTION@MODULE chooses a module.\n",
    .examples = "sonde annotate r000.sonde parse_header\n"
                "sonde annotate r000.sonde Parser::next --source-dir ~/src/app --view source\n"
                "sonde annotate r000.sonde memcpy@libc.so.6 --metric cache-misses\n"
                "sonde annotate new.sonde parse_header --base old.sonde\n",
    .options = {annotate_options, source_option_table, filter_options},
    .min_operands = 2,
    .max_operands = 2,
    .run = run_annotate,
};
