#include "client/cli/console.h"
#include "client/cli/output.h"
#include "client/cli/reading.h"
#include "client/cli/sources.h"
#include "client/view/html.h"

static char *given_output;

static const GOptionEntry view_options[] = {
    OPTION_VALUE("output", 'o', &given_output, "FILE", "keep the page there"),
    G_OPTION_ENTRY_NULL,
};

/* Whether a browser really came up cannot be known, so the path is printed in any case. */
static void open_browser(char *path)
{
    GSpawnFlags flags =
        G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL;
    if (!g_spawn_async(NULL, (char *[]){"xdg-open", path, NULL}, NULL, flags, NULL, NULL, NULL,
                       NULL))
        console_notice("there is no xdg-open to start a browser with; open this file in one");
    puts(path);
}

static struct error *run_view(struct invocation *invocation)
{
    const struct source_options *sources;
    TRY(parse_page_sources(&sources));
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_merged(&reading, invocation->operands));

    /* The browser reads it after this process has ended, so it has to stay. */
    g_autofree char *unique = g_uuid_string_random();
    g_autofree char *temporary = g_strdup_printf("%s/sonde-%s.html", g_get_tmp_dir(), unique);
    g_autofree char *path = g_canonicalize_filename(given_output ?: temporary, NULL);
    AUTO(output_deinit) struct output output;
    TRY(output_open(&output, path, false));
    TRY(view_html(&reading.query, sources, output.stream));
    TRY(output_commit(&output));
    open_browser(path);
    return NULL;
}

const struct command view_command = {
    .name = "view",
    .usage = "RESULT... [-o FILE] [--source-dir DIR] [FILTERS]",
    .summary = "open a result in the browser",
    .examples = "sonde view r000.sonde\n"
                "sonde view r000.sonde --source-dir ~/src/server --metric wall\n",
    .options = {view_options, source_option_table, page_source_options, filter_options},
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run_view,
};
