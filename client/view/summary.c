#include "client/view/summary.h"

#include "client/query/findings.h"
#include "client/view/json.h"

#include <math.h>

static const struct wording other = {"other", "for another reason"};

struct wording stack_end_wording(unsigned end)
{
    static const struct wording ends[] = {
        [PB__STACK_END__STACK_END_WINDOW] = {"window", "deeper than the stack copy"},
        [PB__STACK_END__STACK_END_NO_RULE] = {"no_rule", "in code with no unwind table"},
        [PB__STACK_END__STACK_END_NO_FILE] = {"no_file", "in a file that could not be read"},
        [PB__STACK_END__STACK_END_NO_MAPPING] = {"no_mapping", "outside all known code"},
        [PB__STACK_END__STACK_END_BAD_RULE] = {"bad_rule", "at an unusable unwind rule"},
        [PB__STACK_END__STACK_END_OTHER_STACK] = {"other_stack", "continued on another stack"},
        [PB__STACK_END__STACK_END_NO_REGISTERS] = {"no_registers", "with no user registers"},
        [PB__STACK_END__STACK_END_UNREADABLE] = {"unreadable", "at an absent stack page"},
        [PB__STACK_END__STACK_END_DEPTH] = {"depth", "past the limit on frames"},
    };
    return end < COUNT_OF(ends) && ends[end].key ? ends[end] : other;
}

struct wording loss_wording(Pb__LossCause cause)
{
    static const struct wording causes[] = {
        [PB__LOSS_CAUSE__LOSS_CAUSE_RING] = {"ring", "as the kernel's ring was full"},
        [PB__LOSS_CAUSE__LOSS_CAUSE_QUEUE] = {"queue", "as the unwinder fell behind"},
        [PB__LOSS_CAUSE__LOSS_CAUSE_LINK] = {"link", "as the link fell behind"},
        [PB__LOSS_CAUSE__LOSS_CAUSE_THROTTLE] = {"throttle", "or so as the kernel throttled"},
        [PB__LOSS_CAUSE__LOSS_CAUSE_EXEC] = {"exec", "or so in a privileged program"},
    };
    return (unsigned)cause < COUNT_OF(causes) ? causes[cause] : other;
}

static void put_totals(json_object *root, const struct summary *summary)
{
    const Pb__Header *header = summary->header;
    double whole = (double)summary->stack_ends[PB__STACK_END__STACK_END_WHOLE];
    put_host(root, header->host);
    put(root, "engine", new_text(header->engine));
    put(root, "engine_reason", new_text(header->engine_reason));
    put(root, "frequency", json_object_new_uint64(header->frequency));
    put(root, "kernel_sampled", json_object_new_boolean(header->kernel_sampled));
    put(root, "finished", json_object_new_boolean(summary->finished));
    put(root, "recordings", json_object_new_uint64(summary->stream_count));
    put(root, "start_unix_s", new_decimal((double)header->start_unix_ns / 1e9));
    put(root, "duration_s", new_decimal(summary->duration_s));
    put(root, "paused_s", new_decimal(summary->paused_s));
    put(root, "cpu_s", new_decimal(summary->cpu_s));
    put(root, "wait_s", new_decimal(summary->wait_s));
    put(root, "runnable_s", new_decimal(summary->threads.active.runnable_s));
    put(root, "blocked_s", new_decimal(summary->threads.active.blocked_s));
    put(root, "idle_s", new_decimal(summary->threads.idle_s));
    put(root, "idle_threads", json_object_new_uint64(summary->threads.idle_count));
    put(root, "unsampled_kernel_s", new_decimal(summary->kernel_s));
    put(root, "unsampled_s", new_decimal(summary->unsampled_s));
    put(root, "unnamed_s", new_decimal(summary->unnamed_s));
    put(root, "samples", json_object_new_uint64(summary->samples));
    put(root, "lost_samples", json_object_new_uint64(summary->lost_samples));
    put(root, "complete_stacks", new_decimal(whole / (double)MAX(summary->samples, 1)));
    put(root, "stream_bytes", json_object_new_uint64(summary->stream_bytes));
    put(root, "file_bytes", json_object_new_uint64(summary->file_bytes));
    put(root, "agent_cpu_s", new_decimal(summary->agent_cpu_s));
    put(root, "agent_peak_rss_bytes", json_object_new_uint64(summary->agent_peak_rss_bytes));
}

static void put_sampling(json_object *root, const struct summary *summary)
{
    put(root, "share_error_percent",
        isnan(summary->share_error) ? NULL : new_decimal(100 * summary->share_error));
    put(root, "too_few_samples", summary->shortfall ? new_text(summary->shortfall) : NULL);
}

static void put_hosts(json_object *root, const struct summary *summary)
{
    json_object *hosts = put(root, "hosts", json_object_new_array());
    VEC_FOREACH(host, &summary->hosts) {
        json_object *entry = append_object(hosts);
        put(entry, "host", new_text(host->name));
        put(entry, "recordings", json_object_new_uint64(host->streams.count));
        put(entry, "finished", json_object_new_boolean(host->finished));
        put(entry, "duration_s", new_decimal(host->duration_s));
        put(entry, "cpu_s", new_decimal(host->split.running_s));
        put(entry, "samples", json_object_new_uint64(host->samples));
        put(entry, "lost_samples", json_object_new_uint64(host->lost_samples));
    }
}

static void put_events(json_object *root, const struct summary *summary)
{
    json_object *events = put(root, "events", json_object_new_array());
    VEC_FOREACH(each, &summary->events) {
        const struct event_total *total = &each->metric->total;
        json_object *entry = append_object(events);
        put(entry, "event", new_text(each->metric->name));
        put(entry, "samples", json_object_new_uint64(each->samples));
        put(entry, "sampled", new_decimal(each->count));
        put(entry, "counted", isnan(total->count) ? NULL : new_decimal(total->count));
        put(entry, "running_percent", new_decimal(100 * total->running));
        put(entry, "user_only", json_object_new_boolean(total->user_only));
    }
}

static void put_details(json_object *root, const struct summary *summary, const struct query *query)
{
    json_object *truncated = put(root, "truncated", json_object_new_object());
    for (unsigned end = 1; end < STACK_ENDS; end++) {
        const char *key = stack_end_wording(end).key;
        uint64_t before = json_object_get_uint64(json_object_object_get(truncated, key));
        if (summary->stack_ends[end])
            put(truncated, key, json_object_new_uint64(before + summary->stack_ends[end]));
    }
    json_object *losses = put(root, "losses", json_object_new_array());
    VEC_FOREACH(loss, &summary->losses) {
        json_object *entry = append_object(losses);
        put(entry, "cause", new_text(loss_wording(loss->cause).key));
        put(entry, "samples", json_object_new_uint64(loss->samples));
        put(entry, "begin_s", new_decimal((double)loss->begin_us / 1e6));
        put(entry, "end_s", new_decimal((double)loss->end_us / 1e6));
    }
    json_object *unnamed = put(root, "unnamed", json_object_new_array());
    VEC_FOREACH(each, &summary->unnamed) {
        json_object *entry = append_object(unnamed);
        put(entry, "module", new_text(query->profile->modules.items[each->module].name));
        put(entry, "self_s", new_decimal(each->seconds));
        put(entry, "advice", new_text(names_of_module(query->names, each->module).advice));
    }
    json_object *list = put(root, "findings", json_object_new_array());
    g_autoptr(GPtrArray) findings = findings_of(summary, query);
    for (size_t i = 0; i < findings->len; i++)
        json_object_array_add(list, new_text(findings->pdata[i]));
    json_object *marks = put(root, "marks", json_object_new_array());
    VEC_FOREACH(mark, &summary->marks) {
        json_object *entry = append_object(marks);
        put(entry, "time_s", new_decimal((double)mark->time_us / 1e6));
        put(entry, "text", new_text(mark->text));
    }
    put(root, "dropped_tasks", json_object_new_uint64(summary->dropped_tasks));
    put(root, "unplaced_tasks", json_object_new_uint64(summary->unplaced_tasks));
    json_object *failures = put(root, "failed_hosts", json_object_new_array());
    VEC_FOREACH(failure, &query->profile->failures) {
        json_object *entry = append_object(failures);
        put(entry, "host", new_text(failure->host));
        put(entry, "reason", new_text(failure->reason));
    }
    json_object *notices = put(root, "notices", json_object_new_array());
    for (size_t i = 0; i < summary->notices->len; i++)
        json_object_array_add(notices, new_text(summary->notices->pdata[i]));
    put(root, "damage", query->profile->damage ? new_text(query->profile->damage) : NULL);
}

/* One row, of the object's members as JSON spells them. */
static void print_csv(json_object *root, FILE *out)
{
    VEC(struct column) columns = {0};
    VEC(struct cell) cells = {0};
    json_object_object_foreach(root, key, value)
    {
        bool is_text = json_object_is_type(value, json_type_string);
        VEC_PUSH(&columns, {.key = key, .type = is_text ? COLUMN_TEXT : COLUMN_LITERAL});
        VEC_PUSH(&cells, {.text = json_object_get_string(value)});
    }
    struct table table = table_begin(out, FORMAT_CSV, columns.items, columns.count);
    table_add(&table, cells.items);
    table_end(&table);
    VEC_DEINIT(&columns);
    VEC_DEINIT(&cells);
}

struct error *view_summary(const struct query *query, const struct view_options *options)
{
    AUTO(summary_deinit) struct summary summary;
    TRY(summary_init(&summary, query));
    if (options->format == FORMAT_TEXT) {
        summary_print_text(&summary, query, options->out);
        return NULL;
    }
    json_object *root = json_object_new_object();
    put_totals(root, &summary);
    if (options->format == FORMAT_CSV) {
        print_csv(root, options->out);
    } else {
        put_sampling(root, &summary);
        put_hosts(root, &summary);
        put_events(root, &summary);
        put_details(root, &summary, query);
        print_json(root, options->out);
    }
    json_object_put(root);
    return NULL;
}
