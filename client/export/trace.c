/*
 * Trace events have slices and no samples. So each sample becomes a stack of slices as long as its
 * weight, and those that it shares with the one before it are joined.
 */
#include "client/export/json_stream.h"
#include "client/export/lanes.h"
#include "client/query/call_tree.h"
#include "common/clock.h"

#define EVENT_LENGTH_NS NS_PER_US

struct trace {
    const struct export_job *job;
    struct json_stream json;
    struct call_tree tree;
    uint32_t *call_of; /* by node */
    GPtrArray *names;  /* each frame's, quoted */
    uint64_t task_count;

    const struct lane *lane;
    uint32_t open_call;
    VEC(uint32_t) entered;
};

static void trace_deinit(struct trace *trace)
{
    json_stream_end(&trace->json);
    call_tree_deinit(&trace->tree);
    free(trace->call_of);
    g_ptr_array_unref(trace->names);
    VEC_DEINIT(&trace->entered);
}

/* `kind` is the event's fixed members. */
static struct json_stream *open_event(struct trace *trace, const char *kind, uint64_t time_ns)
{
    struct json_stream *json = &trace->json;
    json_open(json, NULL, '{');
    json_raw(json, NULL, kind);
    json_number(json, "pid", trace->lane->pid, 0);
    json_number(json, "tid", trace->lane->tid, 0);
    json_number(json, "ts", time_ns, 3);
    return json;
}

static void add_label(struct trace *trace, const char *kind, const char *name)
{
    struct json_stream *json = open_event(trace, kind, 0);
    json_open(json, "args", '{');
    json_text(json, "name", name);
    json_close(json, '}');
    json_close(json, '}');
}

static void add_edge(struct trace *trace, const char *kind, uint32_t call, uint64_t time_ns,
                     uint64_t count)
{
    struct json_stream *json = open_event(trace, kind, time_ns);
    json_raw(json, "name", trace->names->pdata[trace->tree.calls.items[call].frame]);
    if (count) {
        json_open(json, "args", '{');
        json_number(json, "count", count, 0);
        json_close(json, '}');
    }
    json_close(json, '}');
}

/* Ends and begins slices until the stack is that call's. A `count` goes on the innermost. */
static void move_to(struct trace *trace, uint32_t target, uint64_t time_ns, uint64_t count)
{
    const struct call *calls = trace->tree.calls.items;
    for (uint32_t from = trace->open_call, to = target; from != to;) {
        if (from > to) {
            add_edge(trace, "\"ph\":\"E\"", from, time_ns, 0);
            from = calls[from].parent;
        } else {
            VEC_PUSH(&trace->entered, to);
            to = calls[to].parent;
        }
    }
    while (trace->entered.count) {
        uint32_t call = trace->entered.items[--trace->entered.count];
        add_edge(trace, "\"ph\":\"B\"", call, time_ns, call == target ? count : 0);
    }
    trace->open_call = target;
}

/* Slices cannot overlap, so a sample follows on from the last unless there is room for another. */
static void add_moments(struct trace *trace)
{
    bool in_seconds = trace->job->selection->in_seconds;
    uint64_t now_ns = 0;
    VEC_FOREACH(moment, &trace->lane->moments) {
        if (!moment->amount)
            continue;
        uint64_t length_ns = in_seconds ? moment->amount : EVENT_LENGTH_NS;
        uint64_t begin_ns = moment->time_us * NS_PER_US;
        begin_ns -= moment->waiting ? 0 : MIN(begin_ns, length_ns);
        if (!in_seconds || !trace->open_call || begin_ns >= now_ns + length_ns) {
            move_to(trace, CALL_ROOT, now_ns, 0);
            now_ns = MAX(now_ns, begin_ns);
        }
        move_to(trace, trace->call_of[moment->node], now_ns, in_seconds ? 0 : moment->amount);
        now_ns += length_ns;
    }
    move_to(trace, CALL_ROOT, now_ns, 0);
}

/* Tasks need not nest with the calls, so they are events of the kind that has tracks of its own. */
static void add_task(struct trace *trace, const struct task_instance *instance)
{
    static const char *const kinds[] = {"\"ph\":\"b\",\"cat\":\"task\"",
                                        "\"ph\":\"e\",\"cat\":\"task\""};
    g_autofree char *name =
        json_quoted(trace->job->query->profile->tasks.items[instance->task].name);
    trace->task_count++;
    for (size_t end = 0; end < COUNT_OF(kinds); end++) {
        struct json_stream *json =
            open_event(trace, kinds[end], end ? instance->end_ns : instance->begin_ns);
        json_raw(json, "name", name);
        json_open(json, "id2", '{');
        json_number(json, "local", trace->task_count, 0);
        json_close(json, '}');
        json_close(json, '}');
    }
}

static void add_lane(struct trace *trace, const struct lane *lane)
{
    bool new_process = !trace->lane || trace->lane->pid != lane->pid;
    trace->lane = lane;
    if (new_process)
        add_label(trace, "\"ph\":\"M\",\"name\":\"process_name\"", lane->process);
    add_label(trace, "\"ph\":\"M\",\"name\":\"thread_name\"", lane->name);
    add_moments(trace);
    VEC_FOREACH(instance, &lane->tasks)
        add_task(trace, *instance);
    VEC_FOREACH(mark, &lane->marks) {
        open_event(trace, "\"ph\":\"i\",\"s\":\"g\",\"cat\":\"mark\"",
                   (*mark)->time_us * NS_PER_US);
        json_text(&trace->json, "name", (*mark)->text);
        json_close(&trace->json, '}');
    }
}

struct error *export_trace(const struct export_job *job)
{
    AUTO(lanes_deinit) struct lanes lanes;
    TRY(lanes_init(&lanes, job));
    AUTO(trace_deinit)
    struct trace trace = {.job = job,
                          .json = json_stream_begin(job->out),
                          .call_of = xcalloc(job->query->profile->nodes.count, sizeof(uint32_t)),
                          .names = g_ptr_array_new_with_free_func(g_free)};
    call_tree_init(&trace.tree, job->query, job->selection, GROUP_BY_FUNCTION);
    for (size_t i = 0; i < job->selection->stacks.count; i++)
        trace.call_of[job->selection->stacks.items[i].node] = trace.tree.leaves[i];
    VEC_FOREACH(frame, &trace.tree.frames)
        g_ptr_array_add(trace.names, json_quoted(frame->function));

    json_open(&trace.json, NULL, '{');
    json_open(&trace.json, "traceEvents", '[');
    for (size_t i = 0; i < lanes.list.count && !ferror(job->out); i++)
        add_lane(&trace, &lanes.list.items[i]);
    json_close(&trace.json, ']');
    json_close(&trace.json, '}');
    return NULL;
}
