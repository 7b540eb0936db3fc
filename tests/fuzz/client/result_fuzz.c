/*
 * A result: its journals and its index, and one report or export of whatever
 * loaded. JSON must parse, and text must hold nothing that a terminal would obey.
 */
#include "client/export/export.h"
#include "client/export/packing.h"
#include "client/query/annotated_set.h"
#include "client/store/temporary.h"
#include "client/view/annotation.h"
#include "client/view/html.h"
#include "client/view/snapshot.h"
#include "client/view/views.h"
#include "common/io.h"
#include "common/journal.h"
#include "tests/fuzz/client/script.h"

#include <fcntl.h>
#include <json.h>
#include <zlib.h>

#define MOST_STREAMS 3
#define FUNCTION "hot"
/* An index's header ends with the checksum of the rest. */
#define INDEX_HEADER_WORDS 15

static const struct source_options no_sources = {.confined = true};

/* In place of client/store/temporary.c, whose fork would take most of a sanitized process's time.
 */
struct error *temporary_create(struct temporary *temporary)
{
    AUTO_FREE char *path = fuzz_path("temporary");
    *temporary = (struct temporary){0};
    return result_create(path, &temporary->result);
}

void temporary_deinit(struct temporary *temporary)
{
    result_discard(&temporary->result);
}

static struct error *view_stacks(const struct query *query, const struct view_options *options)
{
    AUTO(snapshot_deinit) struct snapshot snapshot;
    TRY(snapshot_init(&snapshot, query));
    (options->format == FORMAT_JSON ? view_snapshot_json : view_snapshot_text)(query, &snapshot,
                                                                               options->out);
    return NULL;
}

static struct error *view_annotated(const struct query *query, const struct view_options *options)
{
    const struct query *base = options->limit ? query : NULL;
    AUTO(annotated_set_deinit) struct annotated_set set;
    TRY(annotated_set_init(&set, base, query, FUNCTION, &no_sources));
    struct annotation_view view = {options->out,    options->format,
                                   .query = query,  .basis = base ? "a run" : NULL,
                                   .base_scale = 1, .new_scale = 1};
    view_annotations(&view, set.functions.items, set.functions.count);
    return NULL;
}

/* Its first stream against all of it. */
static struct error *view_changes(const struct query *query, const struct view_options *options)
{
    struct filter first = *query->filter;
    map_put(&first.streams, 0);
    struct query base = {query->profile, query->names, &first};
    AUTO(diff_deinit) struct diff diff;
    struct diff_options how = {(enum diff_subject)(options->limit % 4), 0.01};
    struct error *error = diff_init(&diff, &base, query, how);
    struct diff_view view = {options->out, options->format, .names = {"a", "b"}};
    view.markdown = view.format == FORMAT_TEXT && options->group_by.has[KEY_HOST];
    if (!error && view.format == FORMAT_CSV && how.subject == DIFF_FUNCTIONS)
        view_html_diff(&diff, &view);
    else if (!error)
        view_diff(&diff, &view);
    map_deinit(&first.streams);
    return error;
}

static struct error *export_page(const struct export_job *job)
{
    return view_html(job->query, job->sources, job->out);
}

static struct error *export_part(const struct export_job *job)
{
    const struct filter *filter = job->query->filter;
    struct query query = {job->query->profile, job->query->names,
                          &(struct filter){.begin_us = filter->begin_us, .end_us = filter->end_us}};
    AUTO_CLOSE int fd = fuzz_file("", 0);
    AUTO_FREE char *listing = NULL;
    return export_pack(&query, &(struct pack_options){.folder = "r", .fd = fd}, &listing);
}

/* A command is an index into these two. seeds/messages.py has their number. */
static view_fn *const views[] = {
    view_summary,  view_hotspots, view_top_down,    view_modules,  view_bottom_up, view_callers,
    view_callees,  view_groups,   view_system,      view_timeline, view_waits,     view_locks,
    view_threads,  view_uarch,    view_concurrency, view_memory,   view_tasks,     view_marks,
    view_overview, view_stacks,   view_annotated,   view_changes,
};
static export_fn *const exports[] = {export_firefox, export_trace,  export_json,
                                     export_csv,     export_folded, export_pprof,
                                     export_svg,     export_page,   export_part};
#define JSON_EXPORTS 3 /* they are first */

static struct error *run_export(export_fn *export, const struct query *query, FILE *out)
{
    AUTO(selection_deinit) struct selection selection = {0};
    TRY(selection_init(&selection, query));
    return export(&(struct export_job){query, &selection, NULL, &no_sources, out});
}

static bool is_json(const char *text)
{
    json_tokener *tokener = json_tokener_new_ex(1000);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object *object = json_tokener_parse_ex(tokener, text, -1);
    json_tokener_free(tokener);
    return json_object_put(object);
}

static void run_command(const Pb__Script *script, const struct query *query)
{
    size_t command = script->command % (COUNT_OF(views) + COUNT_OF(exports));
    view_fn *view = command < COUNT_OF(views) ? views[command] : NULL;
    size_t export = command - COUNT_OF(views);
    AUTO_FREE char *text = NULL;
    size_t size;
    struct view_options options = {.out = open_memstream(&text, &size),
                                   .format = script->format % 3,
                                   .limit = script->format / 3 % 4,
                                   .function = FUNCTION};
    for (unsigned key = 0; key < KEY_COUNT; key++) {
        if (key == KEY_THREAD || script->format >> (4 + key) & 1)
            group_keys_add(&options.group_by, key);
    }
    bool done =
        fuzz_passed(view ? view(query, &options) : run_export(exports[export], query, options.out));
    REQUIRE(fclose(options.out) == 0);
    if (done && (view ? options.format == FORMAT_JSON : export < JSON_EXPORTS))
        REQUIRE(is_json(text));
    if (view)
        REQUIRE(g_utf8_validate(text, (gssize)size, NULL) && !strpbrk(text, "\a\b\033"));
}

static void report(const Pb__Script *script, const struct profile *profile, struct names *names)
{
    const Pb__Narrowing *given = script->filter ?: &(Pb__Narrowing)PB__NARROWING__INIT;
    char *threads[] = {given->thread, NULL}, *modules[] = {given->module, NULL};
    char *tasks[] = {given->task, NULL};
    struct filter filter = {.begin_us = given->begin_us % UINT32_MAX,
                            .threads = **threads ? threads : NULL,
                            .modules = **modules ? modules : NULL,
                            .metric = *given->metric ? given->metric : NULL,
                            .tasks = **tasks ? tasks : NULL,
                            .slowest = given->slowest ? 0.5 : 0,
                            .own_code = given->own_code};
    filter.end_us = given->end_us % UINT32_MAX > filter.begin_us ? given->end_us % UINT32_MAX : 0;
    run_command(script, &(struct query){profile, names, &filter});
}

static void write_streams(const Pb__Script *script, struct result *result)
{
    AUTO_CLOSE int journal = -1;
    for (uint32_t i = 0, streams = 0; i < script->n_steps; i++) {
        const Pb__Step *step = script->steps[i];
        if (journal < 0)
            REQUIRE_OK(result_add_stream(result, streams++, &journal));
        if (step->entry && step->entry->kind_case == PB__ENTRY__KIND_BATCH)
            script_fill_batch(step, step->entry->batch);
        if (step->entry)
            REQUIRE_OK(journal_append(journal, step->entry));
        REQUIRE(write_all(journal, step->noise.data, step->noise.len));
        if (step->cut && streams < MOST_STREAMS)
            close_fd(&journal);
    }
}

static void patch_index(const Pb__Script *script, struct result *result)
{
    AUTO_CLOSE int fd = result_open_member(result, "index");
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    AUTO_FREE uint32_t *words = xcalloc(size, 1);
    REQUIRE(read_all_at(fd, words, size, 0));
    for (size_t i = 0; i < script->n_index; i++)
        words[script->index[i]->word % (size / sizeof(*words))] = script->index[i]->value;
    words[INDEX_HEADER_WORDS - 1] = (uint32_t)crc32_z(0, (uint8_t *)(words + INDEX_HEADER_WORDS),
                                                      size - INDEX_HEADER_WORDS * sizeof(*words));
    REQUIRE_OK(result_write_member(result, "index", words, size));
}

static bool take_any(const void *context, const struct thread *thread)
{
    return true;
}

static void fuzz_result(const Pb__Script *script)
{
    AUTO_FREE char *path = fuzz_path("result");
    AUTO(result_discard) struct result result;
    REQUIRE_OK(result_create(path, &result));
    write_streams(script, &result);
    AUTO(profile_deinit) struct profile profile;
    const struct sieve sieve = {.takes = take_any};
    if (!fuzz_passed(profile_load_merged((const struct result *[]){&result}, 1,
                                         script->condensed ? &sieve : NULL, &profile)))
        return;
    const struct finalize_options options = {0};
    struct names *names;
    REQUIRE_OK(names_load(&result, &profile, &options, &names));
    if (script->n_index) {
        names_destroy(names);
        patch_index(script, &result);
        REQUIRE_OK(names_load(&result, &profile, &options, &names));
    }
    if (profile.condensed) /* it serves only to add up stacks */
        run_command(&(Pb__Script){.command = 1},
                    &(struct query){&profile, names, &(struct filter){0}});
    else
        report(script, &profile, names);
    names_destroy(names);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    return setenv("XDG_CACHE_HOME", "/dev/null", true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const Pb__Script *script = script_parse(data, size);
    if (script)
        fuzz_result(script);
    return 0;
}
