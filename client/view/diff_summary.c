#include "client/view/diff.h"
#include "client/view/json.h"
#include "client/view/page.h"

#include <inttypes.h>
#include <math.h>

#define MOST_NAMES_LISTED 8
#define NAME_WIDTH 60
#define MARKDOWN_WIDTH 100

static char *short_name(const char *name)
{
    g_autofree char *safe = text_safe(name);
    return text_cut_function(safe, NAME_WIDTH);
}

static double percent_of_base(const struct diff *diff, double weight)
{
    return 100 * weight / diff->total.of[SIDE_BASE];
}

char *diff_verdict_sentence(const struct diff *diff)
{
    g_autofree char *subject = diff->culprit ? short_name(diff->culprit) : g_strdup("the total");
    const char *verdict = verdict_names[diff->verdict];
    double size = percent_of_base(diff, change_size(&diff->evidence));
    double margin = percent_of_base(diff, diff->evidence.margin);
    double threshold = 100 * diff->options.threshold;
    if (diff->verdict == VERDICT_UNCHANGED)
        return g_strdup_printf("%s: nothing grew by more than %g%% of the base's total", verdict,
                               threshold);
    if (diff->verdict == VERDICT_INCONCLUSIVE)
        return g_strdup_printf("%s: %s changed by %+.1f%% +/- %.1f%% of the base's total, so a "
                               "change of %g%% is neither shown nor ruled out; record more runs",
                               verdict, subject, size, margin, threshold);
    return g_strdup_printf("%s: %s %s by %.1f%% +/- %.1f%% of the base's total", verdict, subject,
                           size > 0 ? "grew" : "shrank", fabs(size), margin);
}

static void print_side(struct page *page, const struct diff *diff, const struct diff_view *view,
                       enum side side)
{
    const struct side_runs *runs = &diff->runs.sides[side];
    const struct stream *stream = runs_first_stream(runs);
    g_autofree char *window = text_duration(runs->window_s);
    SAY(page, "%s: %zu run%s of %s", view->names[side], runs->list.count,
        runs->list.count == 1 ? "" : "s", window);
    if (runs->hosts > 1)
        SAY(page, " on %zu hosts", runs->hosts);
    else if (*stream->host)
        SAY(page, " on %s", stream->host);
    if (diff->options.subject == DIFF_TASKS)
        SAY(page, ", %" PRIu64 " tasks", diff->samples[side]);
    else if (diff->options.subject != DIFF_COUNTERS)
        SAY(page, ", %" PRIu64 " samples by %s", diff->samples[side], stream->header->engine);
    end_line(page, side == SIDE_BASE ? "Base" : "New", false);
}

static void print_totals(struct page *page, const struct diff *diff)
{
    const struct change *total = &diff->total;
    const char *unit = diff->in_seconds ? " s" : "", *basis = runs_basis(&diff->runs);
    int places = diff->in_seconds ? 3 : 0;
    SAY(page, "%s%s from %.*f%s to %.*f%s %s: %+.1f%% +/- %.1f%%", diff->metric,
        diff->in_seconds ? " time" : "", places, total->of[SIDE_BASE], unit, places,
        total->of[SIDE_NEW], unit, basis, percent_of_base(diff, change_size(total)),
        percent_of_base(diff, total->margin));
    if (diff->runs.per_second)
        SAY(page, ". All figures are %s, as the windows differ in length", basis);
    end_line(page, "Total", false);
    if (diff->wait_s[SIDE_BASE] + diff->wait_s[SIDE_NEW] > 0 &&
        !g_str_equal(diff->metric, "wait")) {
        SAY(page, "from %.3f s to %.3f s %s", diff->wait_s[SIDE_BASE], diff->wait_s[SIDE_NEW],
            basis);
        end_line(page, "Waiting", false);
    }
}

static void print_presence(struct page *page, const struct diff *diff, enum presence presence)
{
    size_t count = 0;
    VEC_FOREACH(row, &diff->rows) {
        if (row->presence != presence || !*row->module != (diff->options.subject == DIFF_TASKS) ||
            count++ >= MOST_NAMES_LISTED)
            continue;
        g_autofree char *name = short_name(row->name);
        SAY(page, "%s%s", count > 1 ? ", " : "", name);
    }
    if (count > MOST_NAMES_LISTED)
        SAY(page, " and %zu more", count - MOST_NAMES_LISTED);
    if (count)
        end_line(page, presence == PRESENCE_ADDED ? "Added" : "Removed", false);
}

void say_diff_summary(struct page *page, const struct diff *diff, const struct diff_view *view)
{
    enum diff_subject subject = diff->options.subject;
    if (subject != DIFF_COUNTERS) {
        g_autofree char *sentence = diff_verdict_sentence(diff);
        SAY(page, "%s", sentence);
        end_line(page, "Verdict", diff->verdict == VERDICT_REGRESSED);
    }
    print_side(page, diff, view, SIDE_BASE);
    print_side(page, diff, view, SIDE_NEW);
    if (subject != DIFF_COUNTERS)
        print_totals(page, diff);
    if (subject == DIFF_FUNCTIONS || subject == DIFF_TASKS) {
        print_presence(page, diff, PRESENCE_ADDED);
        print_presence(page, diff, PRESENCE_REMOVED);
    }
    VEC_FOREACH(warning, &diff->warnings) {
        SAY(page, "%s", *warning);
        end_line(page, "Warning", true);
    }
}

void print_diff_summary(const struct diff *diff, const struct diff_view *view)
{
    g_autoptr(GString) line = g_string_new(NULL);
    struct page page = {.out = view->out, .terminal = terminal_of(view->out), .line = line};
    enum diff_subject subject = diff->options.subject;
    /* Every line starts with a label or an indent, so no name can close the fence. */
    if (view->markdown) {
        page.terminal = (struct terminal){.width = MARKDOWN_WIDTH};
        fprintf(view->out, "### Sonde: %s\n\n```text\n",
                subject == DIFF_COUNTERS ? "the machine" : verdict_names[diff->verdict]);
    }
    say_diff_summary(&page, diff, view);
    fputs(view->markdown ? "```\n\n" : "\n", view->out);
}

static json_object *new_known(double value)
{
    return isfinite(value) ? new_decimal(value) : NULL;
}

static void put_side(json_object *object, const struct diff *diff, const struct diff_view *view,
                     enum side side)
{
    const struct side_runs *runs = &diff->runs.sides[side];
    const Pb__Header *header = runs_first_stream(runs)->header;
    put(object, "result", new_text(view->names[side]));
    put(object, "runs", json_object_new_uint64(runs->list.count));
    put(object, "hosts", json_object_new_uint64(runs->hosts));
    put(object, "duration_s", new_decimal(runs->window_s));
    put(object, "engine", new_text(header->engine));
    put(object, "cpu_model", new_bytes(header->host->cpu_model));
    if (diff->options.subject == DIFF_COUNTERS)
        return;
    put(object, "samples", json_object_new_uint64(diff->samples[side]));
    put(object, diff->in_seconds ? "total_s" : "total", new_decimal(diff->total.of[side]));
    put(object, "wait_s", new_known(diff->wait_s[side]));
}

char *diff_summary_members(const struct diff *diff, const struct diff_view *view)
{
    json_object *root = json_object_new_object();
    if (diff->options.subject != DIFF_COUNTERS) {
        g_autofree char *sentence = diff_verdict_sentence(diff);
        put(root, "verdict", new_text(verdict_names[diff->verdict]));
        put(root, "reason", new_text(strchr(sentence, ' ') + 1));
        put(root, "threshold_percent", new_decimal(100 * diff->options.threshold));
        put(root, "change_percent", new_known(percent_of_base(diff, change_size(&diff->total))));
        put(root, "margin_percent", new_known(percent_of_base(diff, diff->total.margin)));
        put(root, "per_second", json_object_new_boolean(diff->runs.per_second));
    }
    put(root, "metric", new_text(diff->metric));
    put_side(put(root, "base", json_object_new_object()), diff, view, SIDE_BASE);
    put_side(put(root, "new", json_object_new_object()), diff, view, SIDE_NEW);
    json_object *warnings = put(root, "warnings", json_object_new_array());
    VEC_FOREACH(warning, &diff->warnings)
        json_object_array_add(warnings, new_text(*warning));
    GString *members = g_string_new(NULL);
    json_object_object_foreach(root, key, value) g_string_append_printf(
        members, "\"%s\": %s,\n ", key,
        json_object_to_json_string_ext(value,
                                       JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
    return g_string_free(members, false);
}
