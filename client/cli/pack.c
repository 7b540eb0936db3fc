#include "client/cli/pack.h"

#include "client/cli/console.h"
#include "client/cli/output.h"
#include "client/cli/reading.h"
#include "client/export/packing.h"

static struct {
    char *output;
    gboolean no_binaries;
} given;

static const GOptionEntry pack_options[] = {
    OPTION_VALUE("output", 'o', &given.output, "FILE", "the pack, such as run.tar.zst"),
    OPTION_FLAG("no-binaries", 0, &given.no_binaries, "keep the names, and leave out the files"),
    G_OPTION_ENTRY_NULL,
};

static void show_progress(const char *path)
{
    console_progress("Packing %s", path);
}

/* What `tar -x` will call the result: run.sonde for run.tar.zst. */
static char *folder_for(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.", '_');
    name[strcspn(name, ".")] = 0;
    return xasprintf("%s.sonde", g_ascii_isalnum(*name) ? name : "result");
}

struct error *pack_write(const struct query *query, const char *path, bool binaries, char **listing)
{
    AUTO(output_deinit) struct output output;
    TRY(output_open(&output, path, true));
    AUTO_FREE char *folder = folder_for(path);
    TRY(export_pack(query,
                    &(struct pack_options){folder, binaries, show_progress, fileno(output.stream)},
                    listing));
    console_progress_clear();
    return output_commit(&output);
}

static struct error *run_pack(struct invocation *invocation)
{
    if (!given.output)
        return error_new("the pack has no name; add -o FILE, such as -o run.tar.zst");
    TRY(output_check_apart(given.output, invocation->operands));
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_query(&reading, invocation->operands[0]));
    AUTO_FREE char *listing = NULL;
    TRY(pack_write(&reading.query, given.output, !given.no_binaries, &listing));
    fputs(listing, output_is_stdout(given.output) ? stderr : stdout);
    return NULL;
}

const struct command pack_command = {
    .name = "pack",
    .usage = "RESULT -o FILE [--time A-B] [--pid PID,...] [--no-binaries]",
    .summary = "put a result, or a part of it, in one small file",
    .details = "It lists what is in the pack. Every command that reads a result reads a pack.\n",
    .examples = "sonde pack r000.sonde -o run.tar.zst\n"
                "sonde pack r000.sonde -o stall.tar.zst --time 60-90 --pid 4711 --no-binaries\n",
    .options = {pack_options, extract_options},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_pack,
};
