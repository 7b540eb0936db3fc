#include "client/export/packing.h"

#include "client/export/extract.h"
#include "client/store/failures.h"
#include "client/store/pack.h"
#include "client/store/temporary.h"
#include "client/symbols/index.h"
#include "client/view/text.h"

#include <inttypes.h>

struct packing {
    const struct pack_options *options;
    const struct result *original;
    const struct profile *profile; /* of what goes in */
    struct pack_writer *writer;
    FILE *listing;
};

static void list_size(FILE *listing, uint64_t size, const char *what, const char *detail)
{
    g_autofree char *amount = g_format_size(size), *safe = text_safe(detail);
    /* GLib puts a no-break space before the unit. */
    g_auto(GStrv) words = g_strsplit(amount, "\xc2\xa0", 2);
    g_autofree char *plain = g_strjoinv(" ", words);
    fprintf(listing, "%10s  %-10s  %s\n", plain, what, safe);
}

static struct error *add_member(const struct packing *packing, const struct result *result,
                                const char *name, uint64_t *total)
{
    AUTO_CLOSE int fd = result_open_member(result, name);
    uint64_t size;
    TRY(pack_writer_add(packing->writer, name, fd, &size));
    *total += size;
    return NULL;
}

static struct error *add_archived(const struct packing *packing, const struct module *module,
                                  const struct digest *debug_file)
{
    struct digest_hex binary = digest_hex(&module->digest);
    AUTO_CLOSE int fd = debug_file
                            ? result_open_file(packing->original, debug_file, &module->digest)
                            : result_open_file(packing->original, &module->digest, NULL);
    if (fd < 0)
        return NULL;
    AUTO_FREE char *name = debug_file
                               ? xasprintf("debug/%s/%s", binary.text, digest_hex(debug_file).text)
                               : xasprintf("files/%s", binary.text);
    packing->options->progress(module->path);
    uint64_t size;
    TRY(pack_writer_add(packing->writer, name, fd, &size));
    bool is_list = module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL;
    list_size(packing->listing, size,
              debug_file ? "debug file"
              : is_list  ? "symbols"
                         : "binary",
              module->path);
    return NULL;
}

static struct error *add_binaries(const struct packing *packing)
{
    g_autoptr(GHashTable) done = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    VEC_FOREACH(module, &packing->profile->modules) {
        if (!module->identified ||
            !g_hash_table_add(done, g_strdup(digest_hex(&module->digest).text)))
            continue;
        TRY(add_archived(packing, module, NULL));
        size_t count;
        AUTO_FREE struct digest *files =
            result_debug_files(packing->original, &module->digest, &count);
        for (size_t i = 0; i < count; i++)
            TRY(add_archived(packing, module, &files[i]));
    }
    return NULL;
}

static void list_names(FILE *listing, const char *title, GTree *names)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(names); node; node = g_tree_node_next(node))
        g_string_append_printf(text, "%s%s", text->len ? ", " : "", (char *)g_tree_node_key(node));
    g_autofree char *safe = text_safe(text->str);
    if (*safe)
        fprintf(listing, "%-10s  %s\n", title, safe);
    g_tree_remove_all(names);
}

static void note(GTree *names, const char *name)
{
    g_tree_insert(names, (char *)name, NULL);
}

static bool has_code(const struct profile *profile)
{
    bool any = false;
    VEC_FOREACH(module, &profile->modules)
        any |= module->codes.count > 0;
    return any;
}

/* All the kinds of text in it that its owner might not want to pass on. */
static void list_text(FILE *listing, const struct profile *profile)
{
    g_autoptr(GTree) names = g_tree_new((GCompareFunc)strcmp);
    size_t marks = 0, arguments = 0, objects = 0;
    VEC_FOREACH(stream, &profile->streams) {
        note(names, stream->host);
        marks += stream->marks.count;
        arguments += stream->header->n_command;
    }
    list_names(listing, "Hosts", names);
    VEC_FOREACH(thread, &profile->threads)
        note(names, thread->process);
    list_names(listing, "Processes", names);
    VEC_FOREACH(point, &profile->readings) {
        if (point->process)
            note(names, point->process);
    }
    list_names(listing, "Others", names);
    VEC_FOREACH(cause, &profile->causes)
        objects += *cause->object != 0;
    fprintf(listing, "%-10s  the names of threads, functions and source files%s%s%s%s%s\n\n",
            "Also", arguments ? "; the command line" : "", profile->tasks.count ? "; tasks" : "",
            marks ? "; marks" : "", has_code(profile) ? "; a JIT's machine code" : "",
            objects ? "; the files and peers that were waited for" : "");
}

static struct error *add_all(struct packing *packing, const struct result *staged)
{
    const struct profile *profile = packing->profile;
    uint64_t format = 0, failures = 0, streams = 0, index = 0, size, end_us = 0;
    list_text(packing->listing, profile);
    TRY(add_member(packing, staged, "format", &format));
    if (faccessat(staged->directory, FAILURES_MEMBER, F_OK, 0) == 0) {
        TRY(add_member(packing, staged, FAILURES_MEMBER, &failures));
        list_size(packing->listing, failures, "failures", "the hosts that failed, and why");
    }
    for (size_t i = 0; i < profile->streams.count; i++) {
        AUTO_FREE char *name = xasprintf("streams/%zu", i);
        TRY(add_member(packing, profile->streams.items[i].result, name, &streams));
        end_us = MAX(end_us, profile->streams.items[i].end_us);
    }
    g_autofree char *duration = text_duration((double)end_us / 1e6);
    list_size(packing->listing, streams, "samples", duration);
    TRY(add_member(packing, staged, "index", &index));
    AUTO_FREE char *addresses = xasprintf("for %zu addresses in %zu modules",
                                          profile->locations.count, profile->modules.count);
    list_size(packing->listing, index, "names", addresses);
    if (packing->options->binaries)
        TRY(add_binaries(packing));
    TRY(pack_writer_finish(packing->writer, &size));
    list_size(packing->listing, size, "packed",
              packing->options->binaries ? "in all" : "in all, with no binaries");
    return NULL;
}

/* A journal that is not finished may have grown since it was named. A JIT's code is in the journal.
 */
static bool can_copy_streams(const struct query *query, bool binaries)
{
    bool finished = true;
    VEC_FOREACH(stream, &query->profile->streams)
        finished &= stream->finished;
    return finished && !extract_is_filtered(query->filter) &&
           (binaries || !has_code(query->profile));
}

struct error *export_pack(const struct query *query, const struct pack_options *options,
                          char **listing)
{
    AUTO(temporary_deinit) struct temporary staging;
    TRY(temporary_create(&staging));
    AUTO(profile_deinit) struct profile part = {0};
    bool whole = can_copy_streams(query, options->binaries);
    TRY(whole ? index_write(&staging.result, query->names)
              : extract_write(query, options->binaries, &staging.result, &part));

    __auto_type failures = &query->profile->failures;
    if (failures->count && !query->filter->streams.count)
        TRY(failures_write(&staging.result, failures->items, failures->count));

    AUTO(pack_writer_destroy) struct pack_writer *writer;
    TRY(pack_writer_create(options->fd, options->folder, &writer));
    size_t size;
    struct packing packing = {options, query->profile->streams.items->result,
                              whole ? query->profile : &part, writer,
                              open_memstream(listing, &size)};
    struct error *error = add_all(&packing, &staging.result);
    fclose(packing.listing);
    return error_wrap(error, "cannot write the pack");
}
