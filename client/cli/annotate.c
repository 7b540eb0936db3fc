#include "client/cli/reading.h"
#include "client/cli/sources.h"
#include "client/cli/values.h"
#include "client/query/call_tree.h"
#include "client/query/function.h"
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

static struct error *run_annotate(struct invocation *invocation)
{
    size_t part, format;
    struct source_options sources;
    TRY(parse_choice("--view", given.view, (const char *[]){"both", "source", "assembly", NULL},
                     &part));
    TRY(parse_choice("--format", given.format, format_names, &format));
    TRY(parse_source_options(&sources));
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_query(&reading, invocation->operands[0]));
    AUTO(functions_deinit) struct functions functions;
    TRY(functions_find(&functions, &reading.query, invocation->operands[1]));
    struct annotator *annotator;
    TRY(annotator_create(&reading.query, &sources, &annotator));
    struct annotated annotated = {0};
    annotation_init(&annotated.new, annotator,
                    names_string(reading.names, functions.list.items->name),
                    functions.list.items->module);
    struct annotation_view view = {
        stdout, (enum format)format, (enum annotation_part)part, given.all, &reading.query, NULL, 1,
        1};
    view_annotations(&view, &annotated, 1);
    annotation_deinit(&annotated.new);
    annotator_destroy(annotator);
    return NULL;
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
