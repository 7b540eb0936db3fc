#include "client/cli/console.h"
#include "client/cli/pack.h"
#include "client/cli/reading.h"
#include "client/view/views.h"

static struct {
    char **search_dirs;
    gboolean debuginfod;
} given;

static const GOptionEntry finalize_options[] = {
    OPTION_LIST("search-dir", 0, &given.search_dirs, "DIR",
                "also look there for binaries and debug files"),
    OPTION_FLAG("debuginfod", 0, &given.debuginfod, "also ask the servers in DEBUGINFOD_URLS"),
    G_OPTION_ENTRY_NULL,
};

static struct error *run_finalize(struct invocation *invocation)
{
    for (char **path = given.search_dirs; path && *path; path++) {
        if (!g_file_test(*path, G_FILE_TEST_IS_DIR))
            console_notice("--search-dir: %s is not a directory, so nothing is found there", *path);
    }
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open(&reading, invocation->operands[0]));
    struct finalize_options options = console_finalize_options();
    options.search_dirs = given.search_dirs;
    options.debuginfod = given.debuginfod;
    console_catch_interrupt();
    TRY(names_finalize(&reading.result, &reading.profile, &options, &reading.names));
    console_progress_clear();
    struct query query = {&reading.profile, reading.names, &reading.filter};
    if (reading.result.unpacked) {
        AUTO_FREE char *listing = NULL;
        TRY(pack_write(&query, invocation->operands[0], true, &listing));
    }
    return view_modules(&query, &(struct view_options){.out = stdout});
}

const struct command finalize_command = {
    .name = "finalize",
    .usage = "RESULT [--search-dir DIR]... [--debuginfod]",
    .summary = "work out a result's names again, with any better files",
    .details = "What it finds is archived in the result or pack. It lists each module's symbols.\n",
    .examples = "sonde finalize r000.sonde --search-dir ./build\n"
                "sonde finalize r000.sonde --debuginfod\n",
    .options = {finalize_options},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_finalize,
};
