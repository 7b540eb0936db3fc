/* The Firefox Profiler's processed format. The viewer upgrades this version to its own. */
#include "client/export/firefox_tables.h"
#include "client/export/lanes.h"
#include "client/query/machine.h"
#include "common/clock.h"

#include <inttypes.h>

/* Times are in milliseconds, so these give the decimal places of what is in other units. */
#define US 3
#define NS 6

static const char fixed_meta[] =
    "\"version\":32,\"preprocessedProfileVersion\":60,\"product\":\"Sonde\",\"processType\":0,"
    "\"stackwalk\":1,\"symbolicated\":true,\"symbolicationNotSupported\":true,"
    "\"usesOnlyOneStackType\":true,\"sourceCodeIsNotOnSearchfox\":true,"
    "\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"},"
    "\"markerSchema\":[{\"name\":\"Sonde\",\"fields\":[],"
    "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"]}]";

static const struct {
    const char *name, *colour;
} categories[CATEGORY_COUNT] = {
    [CATEGORY_OTHER] = {"Other", "grey"},      [CATEGORY_NATIVE] = {"Native", "yellow"},
    [CATEGORY_RUNTIME] = {"Runtime", "green"}, [CATEGORY_KERNEL] = {"Kernel", "orange"},
    [CATEGORY_TASK] = {"Task", "blue"},
};

struct writing {
    const struct export_job *job;
    struct json_stream *json;
    struct firefox_tables *tables;
};

static void write_meta(struct json_stream *json, const struct query *query)
{
    const Pb__Header *header = query->profile->streams.items->header;
    struct steps window = steps_of(query, 1);
    json_open(json, "meta", '{');
    json_raw(json, NULL, fixed_meta);
    json_number(json, "interval", NS_PER_S / (header->frequency ?: 1000), NS);
    json_number(json, "startTime", header->start_unix_ns / NS_PER_US, US);
    json_number(json, "profilingStartTime", window.begin_us, US);
    json_number(json, "profilingEndTime", window.end_us, US);
    json_open(json, "categories", '[');
    for (size_t i = 0; i < COUNT_OF(categories); i++) {
        json_open(json, NULL, '{');
        json_text(json, "name", categories[i].name);
        json_text(json, "color", categories[i].colour);
        json_raw(json, "subcategories", "[\"Other\"]");
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void write_samples(const struct writing *writing, const struct lane *lane)
{
    struct json_stream *json = writing->json;
    bool in_seconds = writing->job->selection->in_seconds;
    json_open(json, "samples", '{');
    json_number(json, "length", lane->moments.count, 0);
    json_text(json, "weightType", in_seconds ? "tracing-ms" : "samples");
    json_open(json, "stack", '[');
    VEC_FOREACH(moment, &lane->moments)
        json_number(json, NULL, firefox_stack(writing->tables, moment->node), 0);
    json_close(json, ']');
    json_open(json, "time", '[');
    VEC_FOREACH(moment, &lane->moments)
        json_number(json, NULL, moment->time_us, US);
    json_close(json, ']');
    json_open(json, "weight", '[');
    VEC_FOREACH(moment, &lane->moments)
        json_number(json, NULL, moment->amount, in_seconds ? NS : 0);
    json_close(json, ']');
    if (in_seconds && writing->job->selection->first_metric == METRIC_CPU) {
        json_open(json, "threadCPUDelta", '[');
        VEC_FOREACH(moment, &lane->moments)
            json_number(json, NULL, moment->waiting ? 0 : moment->amount, 0);
        json_close(json, ']');
    }
    json_close(json, '}');
}

static void write_markers(const struct writing *writing, const struct lane *lane)
{
    enum {
        NAME,
        START,
        END,
        PHASE, /* 1 for an interval, 0 for an instant */
        CATEGORY,
        COLUMNS
    };
    static const char *const keys[COLUMNS] = {"name", "startTime", "endTime", "phase", "category"};
    struct json_stream *json = writing->json;
    const struct task *tasks = writing->job->query->profile->tasks.items;
    size_t count = lane->tasks.count + lane->marks.count;
    json_open(json, "markers", '{');
    json_number(json, "length", count, 0);
    json_open(json, "data", '[');
    for (size_t i = 0; i < count; i++)
        json_raw(json, NULL, "{\"type\":\"Sonde\"}");
    json_close(json, ']');
    for (size_t column = 0; column < COLUMNS; column++) {
        size_t places = column == START || column == END ? NS : 0;
        json_open(json, keys[column], '[');
        VEC_FOREACH(task, &lane->tasks) {
            const uint64_t row[COLUMNS] = {
                firefox_string(writing->tables, tasks[(*task)->task].name), (*task)->begin_ns,
                (*task)->end_ns, 1, CATEGORY_TASK};
            json_number(json, NULL, row[column], places);
        }
        VEC_FOREACH(mark, &lane->marks) {
            uint64_t time_ns = (*mark)->time_us * NS_PER_US;
            const uint64_t row[COLUMNS] = {firefox_string(writing->tables, (*mark)->text), time_ns,
                                           time_ns, 0, CATEGORY_OTHER};
            json_number(json, NULL, row[column], places);
        }
        json_close(json, ']');
    }
    json_close(json, '}');
}

static void write_thread(const struct writing *writing, const struct lane *lane)
{
    struct json_stream *json = writing->json;
    g_autofree char *pid = g_strdup_printf("%" PRIu32, lane->pid);
    json_open(json, NULL, '{');
    json_raw(json, NULL,
             "\"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":null,"
             "\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],"
             "\"showMarkersInTimeline\":true");
    json_text(json, "name", lane->name);
    json_text(json, "processName", lane->process);
    json_raw(json, "isMainThread", lane->thread->tid == lane->thread->pid ? "true" : "false");
    json_text(json, "pid", pid);
    json_number(json, "tid", lane->tid, 0);
    write_samples(writing, lane);
    write_markers(writing, lane);
    json_close(json, '}');
}

struct error *export_firefox(const struct export_job *job)
{
    AUTO(lanes_deinit) struct lanes lanes;
    TRY(lanes_init(&lanes, job));
    AUTO(firefox_tables_destroy)
    struct firefox_tables *tables = firefox_tables_create(job->query, job->selection);
    AUTO(json_stream_end) struct json_stream json = json_stream_begin(job->out);
    json_open(&json, NULL, '{');
    write_meta(&json, job->query);
    json_open(&json, "threads", '[');
    for (size_t i = 0; i < lanes.list.count && !ferror(job->out); i++)
        write_thread(&(struct writing){job, &json, tables}, &lanes.list.items[i]);
    json_close(&json, ']');
    firefox_tables_write(tables, &json);
    json_close(&json, '}');
    return NULL;
}
