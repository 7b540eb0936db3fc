#include "client/cli/reading.h"
#include "client/cli/values.h"
#include "client/export/folded.h"

#include <errno.h>

static struct {
    char *format, *output;
} given;

static const GOptionEntry export_options[] = {
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "folded"),
    OPTION_VALUE("output", 'o', &given.output, "FILE", "write there instead of to stdout"),
    G_OPTION_ENTRY_NULL,
};

static struct error *export_to_file(const struct query *query, const struct selection *selection,
                                    const char *path)
{
    FILE *out = fopen(path, "we");
    if (out) {
        export_folded(query, selection, out);
        bool failed = ferror(out);
        if ((fclose(out) == 0 && !failed) || errno == EPIPE)
            return NULL;
    }
    return error_advise(error_errno("cannot write %s", path), "choose another place with -o");
}

static struct error *run_export(struct invocation *invocation)
{
    if (!given.format)
        return error_new("the format is missing; add --format folded");
    size_t format;
    TRY(parse_choice("--format", given.format, (const char *[]){"folded", NULL}, &format));

    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_query(&reading, invocation->operands[0]));
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, &reading.query));
    if (given.output && !g_str_equal(given.output, "-"))
        return export_to_file(&reading.query, &selection, given.output);
    export_folded(&reading.query, &selection, stdout);
    return NULL;
}

const struct command export_command = {
    .name = "export",
    .usage = "RESULT --format FORMAT [-o FILE] [FILTERS]",
    .summary = "write a result for another tool",
    .examples =
        "sonde export r000.sonde --format folded -o stacks.txt\n"
        "sonde export r000.sonde --format folded --thread worker | flamegraph.pl > cpu.svg\n",
    .options = {export_options, filter_options},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_export,
};
