#include "client/export/export.h"

#include "client/cli/output.h"
#include "client/cli/reading.h"
#include "client/cli/values.h"

static struct {
    char *format, *output;
} given;

static const GOptionEntry export_options[] = {
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "folded"),
    OPTION_VALUE("output", 'o', &given.output, "FILE", "write there instead of to stdout"),
    G_OPTION_ENTRY_NULL,
};

static const struct export_format {
    const char *name;
    export_fn *write;
    bool binary;
} formats[] = {
    {.name = "folded", .write = export_folded},
};

static struct error *find_format(const struct export_format **format)
{
    const char *names[COUNT_OF(formats) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        names[i] = formats[i].name;
    if (!given.format) {
        g_autofree char *choices = g_strjoinv(", ", (char **)names);
        return error_new("the format is missing; add --format with one of %s", choices);
    }
    size_t index;
    TRY(parse_choice("--format", given.format, names, &index));
    *format = &formats[index];
    return NULL;
}

static struct error *run_export(struct invocation *invocation)
{
    const struct export_format *format;
    TRY(find_format(&format));
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_merged(&reading, invocation->operands));
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, &reading.query));

    AUTO(output_deinit) struct output output;
    TRY(output_open(&output, given.output, format->binary));
    TRY(format->write(&(struct export_job){.result = &reading.result,
                                           .query = &reading.query,
                                           .selection = &selection,
                                           .out = output.stream}));
    return output_commit(&output);
}

const struct command export_command = {
    .name = "export",
    .usage = "RESULT... --format FORMAT [-o FILE] [FILTERS]",
    .summary = "write a result for another tool",
    .examples =
        "sonde export r000.sonde --format folded -o stacks.txt\n"
        "sonde export r000.sonde --format folded --thread worker | flamegraph.pl > cpu.svg\n",
    .options = {export_options, filter_options},
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run_export,
};
