#include "client/view/diff.h"
#include "client/cli/console.h"
#include "client/cli/sides.h"
#include "client/cli/values.h"
#include "client/view/html.h"

#define DEFAULT_THRESHOLD 0.05
#define HIGHEST_PERCENT 1e6

static struct {
    char *view, *group_by, *format, *limit, *fail_above;
    gboolean strict;
} given;

static const GOptionEntry diff_options[] = {
    OPTION_VALUE("view", 0, &given.view, "VIEW", "hotspots (default), tasks or system"),
    OPTION_VALUE("group-by", 0, &given.group_by, "KEY", "function (default), line or task"),
    OPTION_VALUE("fail-above", 0, &given.fail_above, "PERCENT",
                 "exit 1 if the total or a function grew by more than this share of the total"),
    OPTION_FLAG("strict", 0, &given.strict, "exit 1 if the verdict is inconclusive, too"),
    OPTION_VALUE("format", 0, &given.format, "FORMAT",
                 "text (default), csv, json, markdown or html"),
    OPTION_VALUE("limit", 0, &given.limit, "N", "at most N rows; 0 for all"),
    G_OPTION_ENTRY_NULL,
};

/* The first of these are enum format's. */
static const char *const formats[] = {"text", "csv", "json", "markdown", "html", NULL};
enum {
    AS_MARKDOWN = FORMAT_JSON + 1,
    AS_HTML
};

static struct error *parse_threshold(double *threshold)
{
    if (!given.fail_above)
        return NULL;
    char *end;
    double percent = g_ascii_strtod(given.fail_above, &end);
    *threshold = percent / 100;
    return end > given.fail_above && g_str_equal(end + (*end == '%'), "") && percent >= 0 &&
                   percent <= HIGHEST_PERCENT
               ? NULL
               : error_new("--fail-above: '%s' is not a percentage; write it as 5 or 2.5",
                           given.fail_above);
}

static struct error *parse_options(struct diff_options *options)
{
    static const enum diff_subject views[] = {DIFF_FUNCTIONS, DIFF_TASKS, DIFF_COUNTERS};
    size_t view, key;
    TRY(parse_choice("--view", given.view, (const char *[]){"hotspots", "tasks", "system", NULL},
                     &view));
    TRY(parse_choice("--group-by", given.group_by,
                     (const char *[]){"function", "line", "task", NULL}, &key));
    if (view && given.group_by && views[view] != key)
        return error_new("--view %s has rows of its own; leave out --group-by", given.view);
    *options =
        (struct diff_options){view ? views[view] : (enum diff_subject)key, DEFAULT_THRESHOLD};
    if (options->subject == DIFF_COUNTERS && (given.fail_above || given.strict))
        return error_new("--view system has no verdict; leave out --fail-above and --strict");
    return parse_threshold(&options->threshold);
}

/* Returns the exit status. What decides it is on stderr too, as the report may go to a file. */
static int pass_judgement(const struct diff *diff)
{
    if ((!given.fail_above && !given.strict) ||
        (diff->verdict != VERDICT_REGRESSED && diff->verdict != VERDICT_INCONCLUSIVE))
        return STATUS_DONE;
    bool fails = diff->verdict == VERDICT_REGRESSED || given.strict;
    g_autofree char *sentence = diff_verdict_sentence(diff);
    fflush(stdout);
    console_notice("%s%s", fails ? "" : "warning: ", sentence);
    return fails ? STATUS_VERDICT : STATUS_DONE;
}

static struct error *run_diff(struct invocation *invocation)
{
    struct diff_options options;
    size_t format;
    uint64_t limit = 0;
    TRY(parse_options(&options));
    TRY(parse_choice("--format", given.format, formats, &format));
    if (format == AS_HTML && options.subject != DIFF_FUNCTIONS)
        return error_new("--format html compares functions; leave out --view and --group-by");
    if (given.limit)
        TRY(parse_number("--limit", given.limit, 0, UINT32_MAX, &limit));
    struct diff_view view = {.out = stdout,
                             .format = format > FORMAT_JSON ? FORMAT_TEXT : (enum format)format,
                             .markdown = format == AS_MARKDOWN,
                             .limit = given.limit && !limit ? SIZE_MAX : limit,
                             .names = {invocation->operands[0], invocation->operands[1]}};

    AUTO(sides_deinit) struct sides sides = {.only_stacks = options.subject != DIFF_TASKS};
    TRY(sides_open(&sides, view.names[SIDE_BASE], view.names[SIDE_NEW]));
    AUTO(diff_deinit) struct diff diff;
    TRY(diff_init(&diff, &sides.queries[SIDE_BASE], &sides.queries[SIDE_NEW], options));
    (format == AS_HTML ? view_html_diff : view_diff)(&diff, &view);
    if (format == FORMAT_CSV) {
        if (diff.runs.per_second && options.subject != DIFF_COUNTERS)
            console_notice("figures are per second, as the windows differ in length");
        VEC_FOREACH(warning, &diff.warnings)
            console_notice("%s", *warning);
    }
    invocation->status = pass_judgement(&diff);
    return NULL;
}

const struct command diff_command = {
    .name = "diff",
    .usage = "BASE NEW [--fail-above PERCENT] [--format FORMAT] [FILTERS]",
    .summary = "compare two recordings, and tell change from noise",
    .details =
        "Each side is a result, or several joined by commas, and may end in @A-B to take\n"
        "only those seconds of it. Results from `record --repeat` give the surest verdict.\n",
    .examples = "sonde diff old.sonde new.sonde\n"
                "sonde diff run.sonde@0-30 run.sonde@3600-3630 --view system\n"
                "sonde diff old.sonde new.sonde --group-by line --metric wall\n"
                "sonde diff main.sonde branch.sonde --fail-above 5 --format markdown\n",
    .options = {diff_options, filter_options},
    .min_operands = 2,
    .max_operands = 2,
    .run = run_diff,
};
