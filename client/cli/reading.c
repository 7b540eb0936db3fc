#include "client/cli/reading.h"

#include "client/cli/console.h"
#include "client/cli/values.h"
#include "client/query/runs.h"
#include "client/symbols/merged.h"
#include "common/clock.h"
#include "common/nearest.h"

#include <sys/stat.h>

static struct {
    char *time, *focus, *metric, *slowest;
    char **hosts, **pids, **threads, **cpus, **modules, **tasks;
    gboolean own_code;
} given;

#define EXTRACT_OPTIONS                                                                            \
    OPTION_VALUE("time", 0, &given.time, "A-B",                                                    \
                 "only from second A up to B; either may be left out"),                            \
        OPTION_LIST("host", 0, &given.hosts, "NAME,...", "only these hosts"),                      \
        OPTION_LIST("pid", 0, &given.pids, "PID,...", "only these processes")

const GOptionEntry extract_options[] = {EXTRACT_OPTIONS, G_OPTION_ENTRY_NULL};

const GOptionEntry filter_options[] = {
    EXTRACT_OPTIONS,
    OPTION_LIST("thread", 0, &given.threads, "TID|NAME,...", "only these threads"),
    OPTION_LIST("cpu", 0, &given.cpus, "CPU,...",
                "only samples taken on these CPUs, such as 0-3,8"),
    OPTION_LIST("module", 0, &given.modules, "NAME,...", "only samples taken in these modules"),
    OPTION_VALUE("focus", 0, &given.focus, "REGEX", "only stacks with a function that matches"),
    OPTION_LIST("task", 0, &given.tasks, "NAME,...", "only what happened inside these tasks"),
    OPTION_VALUE("slowest", 0, &given.slowest, "PERCENT",
                 "only each task's slowest instances, such as 1%"),
    OPTION_VALUE("metric", 0, &given.metric, "METRIC", "cpu (default), wait, wall or an event"),
    OPTION_FLAG("own-code", 0, &given.own_code,
                "charge the kernel and system libraries to their caller"),
    G_OPTION_ENTRY_NULL,
};

/* Each value both whole and split at its commas, as a name may hold one. NULL for NULL. */
static char **with_parts(char **values)
{
    if (!values)
        return NULL;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (; *values; values++) {
        g_auto(GStrv) parts = g_strsplit(*values, ",", 0);
        g_strv_builder_add(builder, *values);
        g_strv_builder_addv(builder, (const char **)parts);
    }
    return g_strv_builder_end(builder);
}

static struct error *parse_set(const char *option, char **values, uint64_t max, bool ranges,
                               struct map *set)
{
    if (!values)
        return NULL;
    g_autofree char *joined = g_strjoinv(",", values);
    if (!*joined)
        return error_new("%s is empty; give it a number", option);
    g_auto(GStrv) items = g_strsplit(joined, ",", 0);
    for (char **item = items; *item; item++) {
        char *dash = ranges && **item ? strchr(*item + 1, '-') : NULL;
        if (dash)
            *dash = 0;
        uint64_t first, last;
        TRY(parse_number(option, *item, 0, max, &first));
        TRY(parse_number(option, dash ? dash + 1 : *item, first, max, &last));
        while (first <= last)
            map_put(set, first++);
    }
    return NULL;
}

struct error *parse_time_range(const char *option, const char *text, struct filter *filter)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 0);
    if (g_strv_length(ends) != 2)
        return error_new("%s: '%s' is not a range; write it as 10-20, 1.5- or -2m", option, text);
    uint64_t begin_ns = 0, end_ns = 0;
    if (*ends[0])
        TRY(parse_duration(option, ends[0], &begin_ns));
    if (*ends[1])
        TRY(parse_duration(option, ends[1], &end_ns));
    filter->begin_us = begin_ns / NS_PER_US;
    filter->end_us = end_ns / NS_PER_US;
    if (*ends[1] && filter->end_us <= filter->begin_us)
        return error_new("%s: '%s' is empty; its end must be after its start", option, text);
    return NULL;
}

static struct error *parse_focus(const char *text, struct filter *filter)
{
    g_autofree char *pattern = g_utf8_make_valid(text, -1);
    g_autoptr(GError) problem = NULL;
    filter->focus = g_regex_new(pattern, 0, 0, &problem);
    return problem ? error_new("--focus: %s; put \\ before a character that is meant literally",
                               problem->message)
                   : NULL;
}

static struct error *parse_slowest(const char *text, struct filter *filter)
{
    char *end;
    filter->slowest = g_ascii_strtod(text, &end) / 100;
    return filter->slowest > 0 && filter->slowest <= 1 && g_str_equal(end, "%")
               ? NULL
               : error_new("--slowest: '%s' is not a share; write it as 1%% or 0.1%%", text);
}

static struct error *parse_filter(struct filter *filter)
{
    filter->metric = given.metric;
    filter->own_code = given.own_code;
    filter->threads = with_parts(given.threads);
    filter->modules = with_parts(given.modules);
    filter->tasks = with_parts(given.tasks);
    if (given.slowest)
        TRY(parse_slowest(given.slowest, filter));
    TRY(parse_set("--pid", given.pids, INT32_MAX, false, &filter->pids));
    TRY(parse_set("--cpu", given.cpus, CPU_UNKNOWN - 1, true, &filter->cpus));
    if (given.time && !filter->begin_us && !filter->end_us)
        TRY(parse_time_range("--time", given.time, filter));
    return given.focus ? parse_focus(given.focus, filter) : NULL;
}

static struct error *choose_hosts(const struct profile *profile, struct filter *filter)
{
    if (!given.hosts)
        return NULL;
    g_autofree char *joined = g_strjoinv(",", given.hosts);
    if (!*joined)
        return error_new("--host is empty; give it a name");
    g_auto(GStrv) hosts = g_strsplit(joined, ",", 0);
    for (char **host = hosts; *host; host++) {
        struct nearest nearest = {.typed = *host};
        bool found = false;
        for (size_t i = 0; i < profile->streams.count; i++) {
            nearest_offer(&nearest, profile->streams.items[i].host);
            if (g_str_equal(*host, profile->streams.items[i].host))
                found = map_put(&filter->streams, i);
        }
        if (!found && *nearest.name)
            return error_new("--host: '%s' was not recorded; the nearest is %s", *host,
                             nearest.name);
        if (!found)
            return error_new("--host: '%s' was not recorded; `sonde report --group-by host` lists "
                             "the hosts",
                             *host);
    }
    return NULL;
}

static void show_progress(const char *module, size_t done, size_t total)
{
    console_progress("Finalizing: %zu of %zu, %s", done, total, module);
}

static void show_notice(const char *message)
{
    console_notice("%s", message);
}

struct finalize_options console_finalize_options(void)
{
    return (struct finalize_options){
        .cancelled = &console_interrupted, .progress = show_progress, .notice = show_notice};
}

struct error *reading_open(struct reading *reading, const char *path)
{
    TRY(result_open(path, &reading->result));
    TRY(profile_load(&reading->result, &reading->profile));
    if (reading->profile.damage)
        console_notice("%s", reading->profile.damage);
    return NULL;
}

static struct error *refuse_repeats(char *const *paths)
{
    AUTO(map_deinit) struct map seen = {0};
    for (; *paths; paths++) {
        struct stat status;
        if (stat(*paths, &status) == 0 &&
            map_put(&seen, (uint64_t)status.st_dev << 44 ^ status.st_ino)->number++)
            return error_new("%s is named twice, and would count double; name it once", *paths);
    }
    return NULL;
}

/* A reading on its way to being ready. */
struct opening {
    struct reading *reading;
    struct result **results;
    size_t count;
};

static void opening_deinit(struct opening *opening)
{
    free(opening->results);
}

static struct error *open_results(struct opening *opening, char *const *paths)
{
    struct reading *reading = opening->reading;
    TRY(parse_filter(&reading->filter));
    TRY(refuse_repeats(paths));
    opening->count = g_strv_length((char **)paths);
    reading->others.count = opening->count - 1;
    reading->others.items = xcalloc(opening->count, sizeof(struct result));
    opening->results = xcalloc(opening->count, sizeof(void *));
    for (size_t i = 0; i < opening->count; i++) {
        opening->results[i] = i ? &reading->others.items[i - 1] : &reading->result;
        TRY(result_open(paths[i], opening->results[i]));
    }
    return NULL;
}

static bool takes_thread(const void *filter, const struct thread *thread)
{
    return filter_takes_thread(filter, thread);
}

/* Returns an error, in the form that a thread can. */
static void *load_results(void *context)
{
    const struct opening *opening = context;
    const struct filter *filter = &opening->reading->filter;
    struct sieve sieve = {filter->begin_us, filter->end_us ?: UINT64_MAX, takes_thread, filter};
    bool condensed =
        opening->reading->only_stacks && !filter->cpus.count && !filter->tasks && !filter->slowest;
    return profile_load_merged((const struct result *const *)opening->results, opening->count,
                               condensed ? &sieve : NULL, &opening->reading->profile);
}

static struct error *make_query(const struct opening *opening)
{
    struct reading *reading = opening->reading;
    if (reading->profile.damage)
        console_notice("%s", reading->profile.damage);
    TRY(choose_hosts(&reading->profile, &reading->filter));
    struct finalize_options options = console_finalize_options();
    TRY(names_load_merged(opening->results, opening->count, &reading->profile, &options,
                          &reading->names));
    console_progress_clear();
    reading->query = (struct query){&reading->profile, reading->names, &reading->filter};
    return NULL;
}

struct error *reading_open_merged(struct reading *reading, char *const *paths)
{
    AUTO(opening_deinit) struct opening opening = {.reading = reading};
    TRY(open_results(&opening, paths));
    TRY(load_results(&opening));
    return make_query(&opening);
}

struct error *reading_open_both(struct reading readings[static 2], char *const *first_paths,
                                char *const *second_paths)
{
    AUTO(opening_deinit) struct opening first = {.reading = &readings[0]};
    AUTO(opening_deinit) struct opening second = {.reading = &readings[1]};
    TRY(open_results(&first, first_paths));
    TRY(open_results(&second, second_paths));
    TRY(both_at_once(load_results, &first, &second));
    return make_query(&first) ?: make_query(&second);
}

struct error *reading_open_query(struct reading *reading, const char *path)
{
    return reading_open_merged(reading, (char *[]){(char *)path, NULL});
}

struct error *reading_finalize(struct reading *reading, struct result *result)
{
    TRY(profile_load(result, &reading->profile));
    struct finalize_options options = console_finalize_options();
    TRY(names_finalize(result, &reading->profile, &options, &reading->names));
    console_progress_clear();
    reading->query = (struct query){&reading->profile, reading->names, &reading->filter};
    return NULL;
}

void reading_deinit(struct reading *reading)
{
    g_clear_pointer(&reading->names, names_destroy);
    profile_deinit(&reading->profile);
    result_deinit(&reading->result);
    VEC_FOREACH(other, &reading->others)
        result_deinit(other);
    VEC_DEINIT(&reading->others);
    map_deinit(&reading->filter.streams);
    map_deinit(&reading->filter.pids);
    map_deinit(&reading->filter.cpus);
    g_strfreev(reading->filter.threads);
    g_strfreev(reading->filter.modules);
    g_strfreev(reading->filter.tasks);
    g_clear_pointer(&reading->filter.focus, g_regex_unref);
}
