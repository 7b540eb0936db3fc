#include "client/export/export.h"

#include "client/cli/console.h"
#include "client/cli/output.h"
#include "client/cli/reading.h"
#include "client/cli/sources.h"
#include "client/cli/values.h"
#include "client/view/html.h"
#include "common/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

static struct {
    char *format, *output, *service, *interval;
} given;

static const GOptionEntry export_options[] = {
    OPTION_VALUE("format", 0, &given.format, "FORMAT",
                 "html, pprof, firefox, trace, folded, svg, csv or json"),
    OPTION_VALUE("output", 'o', &given.output, "FILE", "write there instead of to stdout"),
    OPTION_VALUE("service", 0, &given.service, "NAME",
                 "pprof: the service_name label, if not each process's name"),
    OPTION_VALUE("interval", 0, &given.interval, "DURATION",
                 "pprof: a file for each interval, in the directory that -o names"),
    G_OPTION_ENTRY_NULL,
};

static struct error *export_html(const struct export_job *job)
{
    return view_html(job->query, job->sources, job->out);
}

static const struct export_format {
    const char *name;
    const char *ending; /* of a file's name that can mean no other format */
    export_fn *write;
    bool binary;
} formats[] = {
    {.name = "html", .ending = ".html", .write = export_html},
    {.name = "pprof", .ending = ".pb.gz", .write = export_pprof, .binary = true},
    {.name = "firefox", .write = export_firefox},
    {.name = "trace", .write = export_trace},
    {.name = "folded", .ending = ".folded", .write = export_folded},
    {.name = "svg", .ending = ".svg", .write = export_svg},
    {.name = "csv", .ending = ".csv", .write = export_csv},
    {.name = "json", .write = export_json},
};

static struct error *find_format(const struct export_format **format)
{
    const char *names[COUNT_OF(formats) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        names[i] = formats[i].name;
        *format = &formats[i];
        if (!given.format && given.output && formats[i].ending &&
            g_str_has_suffix(given.output, formats[i].ending))
            return NULL;
    }
    if (!given.format) {
        g_autofree char *choices = g_strjoinv(", ", (char **)names);
        return error_new("the format is missing; add --format with one of %s", choices);
    }
    size_t index;
    bool is_trace =
        g_str_equal(given.format, "trace-event") || g_str_equal(given.format, "perfetto");
    TRY(parse_choice("--format", is_trace ? "trace" : given.format, names, &index));
    *format = &formats[index];
    return NULL;
}

static struct error *check_pprof_options(const struct export_format *format, uint64_t *interval_s)
{
    if ((given.service || given.interval) && format->write != export_pprof)
        return error_new("%s is only for --format pprof; leave it out",
                         given.service ? "--service" : "--interval");
    if (given.service && !*given.service)
        return error_new("--service is empty; give it a name");
    if (!given.interval)
        return NULL;
    uint64_t ns;
    TRY(parse_duration("--interval", given.interval, &ns));
    *interval_s = ns / NS_PER_S;
    if (!ns || ns % NS_PER_S)
        return error_new("--interval: '%s' is not a whole number of seconds; try 10s",
                         given.interval);
    return given.output && !g_str_equal(given.output, "-")
               ? NULL
               : error_new("--interval makes several files; add -o DIRECTORY");
}

static struct error *write_interval(void *unused, uint64_t begin_unix_s, GBytes *file)
{
    AUTO_FREE char *path = xasprintf("%s/%" PRIu64 ".pb.gz", given.output, begin_unix_s);
    AUTO(output_deinit) struct output output;
    TRY(output_open(&output, path, true));
    fwrite(g_bytes_get_data(file, NULL), 1, g_bytes_get_size(file), output.stream);
    return output_commit(&output);
}

/* Files of an earlier export would be taken for part of this one, and be counted twice. */
static struct error *write_intervals(const struct export_job *job, uint64_t interval_s)
{
    if (mkdir(given.output, 0700) < 0) {
        g_autoptr(GDir) existing = errno == EEXIST ? g_dir_open(given.output, 0, NULL) : NULL;
        if (!existing)
            return error_advise(error_errno("cannot create the directory %s", given.output),
                                "choose another place with -o");
        if (g_dir_read_name(existing))
            return error_new("%s is not empty; name a new directory with -o", given.output);
    }
    return export_pprof_intervals(job, interval_s, write_interval, NULL);
}

static struct error *run_export(struct invocation *invocation)
{
    const struct export_format *format;
    TRY(find_format(&format));
    TRY(output_check_apart(given.output, invocation->operands));
    uint64_t interval_s = 0;
    TRY(check_pprof_options(format, &interval_s));
    const struct source_options *sources;
    TRY(parse_page_sources(&sources));
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_merged(&reading, invocation->operands));
    AUTO(selection_deinit) struct selection selection = {0};
    if (format->write != export_html) /* it makes its own, of every metric */
        TRY(selection_init(&selection, &reading.query));
    if (selection.metric && !selection.stacks.count) {
        g_autofree char *reason = filter_explain_emptiness(&reading.query);
        console_notice("%s", reason);
    }

    struct export_job job = {.query = &reading.query,
                             .selection = &selection,
                             .service = given.service,
                             .sources = sources};
    if (interval_s)
        return write_intervals(&job, interval_s);
    AUTO(output_deinit) struct output output;
    TRY(output_open(&output, given.output, format->binary));
    job.out = output.stream;
    TRY(format->write(&job));
    return output_commit(&output);
}

const struct command export_command = {
    .name = "export",
    .usage = "RESULT... --format FORMAT [-o FILE] [FILTERS]",
    .summary = "write a result for another tool",
    .examples =
        "sonde export r000.sonde --format svg -o cpu.svg\n"
        "sonde export r000.sonde --format firefox --metric wall -o profile.json\n"
        "sonde export r000.sonde --format folded --thread worker\n"
        "sonde export r000.sonde --format pprof --service shop --interval 10s -o profiles\n",
    .options = {export_options, source_option_table, page_source_options, filter_options},
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run_export,
};
