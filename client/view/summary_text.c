#include "client/query/findings.h"
#include "client/view/page.h"
#include "client/view/summary.h"

#include <inttypes.h>
#include <math.h>

#define LISTED 3 /* the most modules, process ids or stretches of loss that one line names */
#define COMMAND_WIDTH 200
#define CALLER_WIDTH 60
#define LISTED_HOSTS 8
#define LISTED_FINDINGS 12

static void say_size(struct page *page, const char *before, uint64_t bytes)
{
    if (bytes < 1000000)
        SAY(page, "%s%.1f kB", before, (double)bytes / 1e3);
    else
        SAY(page, "%s%.1f MB", before, (double)bytes / 1e6);
}

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

static void say_subject(struct page *page, const Pb__Header *header)
{
    for (size_t i = 0; i < header->n_command && page->line->len < COMMAND_WIDTH; i++)
        say_bytes(page, i ? " " : "", header->command[i]);
    if (page->line->len >= COMMAND_WIDTH)
        g_string_append(g_string_truncate(page->line, COMMAND_WIDTH), "...");
    for (size_t i = 0; !header->n_command && i < MIN(header->n_pids, LISTED); i++)
        SAY(page, "%s%u", i ? ", " : "process ", header->pids[i]);
    if (!header->n_command && header->n_pids > LISTED)
        SAY(page, " and %zu more", header->n_pids - LISTED);
}

static void say_engine(struct page *page, const Pb__Header *header)
{
    SAY(page, "%s", header->engine);
    if (header->frequency)
        SAY(page, " at %u Hz, %s", header->frequency,
            header->kernel_sampled ? "kernel included" : "user mode only");
    if (*header->engine_reason)
        SAY(page, " (%s)", header->engine_reason);
}

/* A line for each different thing that the streams' headers say. */
static void print_distinct(struct page *page, const struct query *query, const char *label,
                           void (*say)(struct page *, const Pb__Header *))
{
    g_autoptr(GHashTable) said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    STREAMS_FOREACH(stream, query) {
        say(page, stream->header);
        if (page->line->len && g_hash_table_add(said, g_strdup(page->line->str)) &&
            g_hash_table_size(said) <= LISTED)
            end_line(page, g_hash_table_size(said) == 1 ? label : "", false);
        g_string_truncate(page->line, 0);
    }
    if (g_hash_table_size(said) > LISTED) {
        SAY(page, "and %u more", g_hash_table_size(said) - LISTED);
        end_line(page, "", false);
    }
}

static void print_hosts(struct page *page, const struct summary *summary)
{
    if (summary->hosts.count == 1 && !summary->header->label.len) {
        print_host(page, summary->header->host);
        return;
    }
    for (size_t i = 0; i < MIN(summary->hosts.count, LISTED_HOSTS); i++) {
        const struct host_summary *host = &summary->hosts.items[i];
        SAY(page, "%s: %.3f s of CPU, %" PRIu64 " samples", host->name, host->split.running_s,
            host->samples);
        if (host->lost_samples)
            SAY(page, " and %" PRIu64 " lost", host->lost_samples);
        SAY(page, "%s", host->finished ? "" : "; cut short");
        end_line(page, i ? "" : "Hosts", false);
    }
    if (summary->hosts.count > LISTED_HOSTS) {
        SAY(page, "and %zu more; see --group-by host", summary->hosts.count - LISTED_HOSTS);
        end_line(page, "", false);
    }
}

static void print_warnings(struct page *page, const GPtrArray *texts, const char *label)
{
    for (size_t i = 0; i < MIN(texts->len, LISTED_FINDINGS); i++) {
        SAY(page, "%s", (const char *)texts->pdata[i]);
        end_line(page, i ? "" : label, true);
    }
    if (texts->len > LISTED_FINDINGS) {
        SAY(page, "and %u more; see --view summary --format json", texts->len - LISTED_FINDINGS);
        end_line(page, "", true);
    }
}

static void print_failures(struct page *page, const struct profile *profile)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    VEC_FOREACH(failure, &profile->failures)
        g_ptr_array_add(texts, g_strconcat(failure->host, ": ", failure->reason, NULL));
    print_warnings(page, texts, "Failed");
}

static void print_shortness(struct page *page, const struct summary *summary, const char *damage)
{
    SAY(page, "%s", damage ?: "the recording was cut short");
    size_t count = 0;
    VEC_FOREACH(host, &summary->hosts) {
        if (!damage && summary->hosts.count > 1 && !host->finished && count++ < LISTED)
            SAY(page, "%s%s", count > 1 ? ", " : " on ", host->name);
    }
    if (count > LISTED)
        SAY(page, " and %zu more", count - LISTED);
    SAY(page, "%s", damage ? "" : "; this is what had arrived");
    end_line(page, "Warning", true);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void print_split(struct page *page, const struct summary *summary)
{
    const struct thread_times *threads = &summary->threads;
    struct time_split split = threads->active;
    double total = time_split_total(split);
    if (threads->active_count)
        SAY(page,
            "%.3f s in %zu thread%s: %.1f%% running, %.1f%% waiting for a CPU, %.1f%% blocked",
            total, threads->active_count, plural(threads->active_count),
            percent(split.running_s, total), percent(split.runnable_s, total),
            percent(split.blocked_s, total));
    if (threads->idle_count)
        SAY(page, "%s%zu thread%s idle throughout%s", threads->active_count ? "; " : "",
            threads->idle_count, threads->idle_count == 1 ? " was" : "s were",
            threads->active_count ? ", and set aside" : "");
    if (page->line->len)
        end_line(page, "Time", false);
}

/* Where nothing ran, the idle threads' waits are all that there is to tell. */
static void print_waits(struct page *page, const struct summary *summary)
{
    const struct thread_times *threads = &summary->threads;
    double total = threads->active_count ? time_split_total(threads->active) : threads->idle_s;
    size_t listed = 0;
    VEC_FOREACH(wait, &summary->waits.rows) {
        double share = percent(wait->seconds, total);
        if (listed == LISTED || share < 1 || (wait->idle && threads->active_count))
            break;
        if (wait->caller.node == NODE_RUNNABLE)
            continue;
        g_autofree char *safe = text_safe(wait->caller.function);
        g_autofree char *caller = text_cut_function(safe, CALLER_WIDTH);
        SAY(page, "%.1f%% in %s%s%s%s%s", share, wait->cause, *wait->object ? " on " : "",
            wait->object, *caller ? ", from " : "", caller);
        end_line(page, listed++ ? "" : "Blocked", false);
    }
}

static void print_cpu(struct page *page, const struct summary *summary)
{
    SAY(page, "%.3f s of CPU in ", summary->cpu_s);
    if (summary->stream_count > 1)
        SAY(page, "%zu recordings of up to ", summary->stream_count);
    SAY(page, "%.3f s", summary->duration_s);
    double kernel = percent(summary->kernel_s, summary->cpu_s);
    double unsampled = percent(summary->unsampled_s, summary->cpu_s);
    if (kernel >= 0.05)
        SAY(page,
            "; %.1f%% in the kernel, which can be sampled only as root or with perf_event_paranoid "
            "at 1",
            kernel);
    if (unsampled >= 0.05)
        SAY(page, "; %.1f%% unsampled", unsampled);
    end_line(page, summary->threads.count ? "Running" : "Time", false);
}

static void print_samples(struct page *page, const struct summary *summary)
{
    /* A loss does not say of which events it was. */
    uint64_t all = summary->samples + summary->lost_samples;
    VEC_FOREACH(event, &summary->events)
        all += event->samples;
    SAY(page, "%" PRIu64, summary->samples);
    if (summary->lost_samples)
        SAY(page, ", and %" PRIu64 " lost (%.1f%%%s)", summary->lost_samples,
            percent((double)summary->lost_samples, (double)all),
            summary->events.count ? " of all, events included" : "");
    else
        SAY(page, ", none lost");
    /* Where the time is mostly waiting or the kernel's, the samples matter little. */
    bool mostly_sampled =
        summary->kernel_s <= summary->cpu_s / 2 &&
        summary->threads.active.blocked_s + summary->threads.idle_s <= summary->cpu_s;
    bool too_few = mostly_sampled && summary->shortfall;
    if (summary->shortfall)
        SAY(page, "; %s%s", mostly_sampled ? "" : "for the split of the CPU time, ",
            summary->shortfall);
    else if (!isnan(summary->share_error))
        SAY(page, "; shares are within %.2g points", 100 * summary->share_error);
    end_line(page, "Samples", too_few);

    const struct loss *losses = summary->losses.items;
    for (size_t first = 0, end = 0; first < summary->losses.count; first = end) {
        uint64_t samples = 0;
        for (; end < summary->losses.count && losses[end].cause == losses[first].cause; end++)
            samples += losses[end].samples;
        SAY(page, "%" PRIu64 " %s, at", samples, loss_wording(losses[first].cause).phrase);
        for (size_t i = first; i < MIN(end, first + LISTED); i++)
            SAY(page, "%s %.2f-%.2f s", i > first ? "," : "", (double)losses[i].begin_us / 1e6,
                (double)losses[i].end_us / 1e6);
        if (end - first > LISTED)
            SAY(page, " and %zu more times", end - first - LISTED);
        end_line(page, "Lost", true);
    }
}

static void print_events(struct page *page, const struct summary *summary)
{
    VEC_FOREACH(each, &summary->events) {
        const struct event_total *total = &each->metric->total;
        SAY(page, "%s: %.0f in %" PRIu64 " samples", each->metric->name, each->count,
            each->samples);
        if (!isnan(total->count))
            SAY(page, ", of %.0f counted in all", total->count);
        if (total->user_only)
            SAY(page, "; user mode only");
        if (total->running == 0)
            SAY(page, "; it never had a counter: name fewer events");
        else if (total->running < 1)
            SAY(page, "; multiplexed, and scaled from %.1f%% of the time", 100 * total->running);
        end_line(page, each == summary->events.items ? "Events" : "", false);
    }
}

static void print_stacks(struct page *page, const struct summary *summary)
{
    if (!summary->samples)
        return;
    /* Rounded down, so that 100% means every one. */
    uint64_t permille = summary->stack_ends[0] * 1000 / summary->samples;
    SAY(page, "%.1f%% whole", (double)permille / 10);
    const char *separator = "; truncated: ";
    for (unsigned end = 1; end < STACK_ENDS; end++) {
        if (!summary->stack_ends[end])
            continue;
        SAY(page, "%s%" PRIu64 " %s", separator, summary->stack_ends[end],
            stack_end_wording(end).phrase);
        separator = ", ";
    }
    end_line(page, "Stacks", permille < 950);
}

static void print_names(struct page *page, const struct summary *summary, const struct query *query)
{
    if (!summary->samples)
        return;
    double share = percent(summary->unnamed_s, summary->cpu_s);
    if (summary->unnamed_s > 0)
        SAY(page, "%.1f%% of the CPU time is in code with no name", share);
    else
        SAY(page, "all sampled time is in named code");
    end_line(page, "Names", share >= 5);
    for (size_t i = 0; i < MIN(summary->unnamed.count, LISTED); i++) {
        const struct unnamed_module *each = &summary->unnamed.items[i];
        const char *advice = names_of_module(query->names, each->module).advice;
        share = percent(each->seconds, summary->cpu_s);
        if (share < 0.5)
            break;
        SAY(page, "%.1f%% in %s%s%s", share, query->profile->modules.items[each->module].name,
            *advice ? ": " : "", advice);
        end_line(page, "", false);
    }
}

static void print_steering(struct page *page, const struct summary *summary,
                           const struct profile *profile)
{
    bool throughout = summary->paused_s >= summary->duration_s * 0.999;
    if (summary->paused_s > 0) {
        SAY(page, "for %.3f s, %s", summary->paused_s,
            throughout ? "which is all of it; resume with `sonde session resume` or --resume-after"
                       : "in which nothing is counted");
        end_line(page, "Paused", throughout);
    }
    for (size_t i = 0; i < MIN(summary->marks.count, LISTED); i++)
        SAY(page, "%s%.3f s: %s", i ? "; " : "", (double)summary->marks.items[i].time_us / 1e6,
            summary->marks.items[i].text);
    if (summary->marks.count > LISTED)
        SAY(page, "; --view marks has %zu more", summary->marks.count - LISTED);
    if (summary->marks.count)
        end_line(page, "Marks", false);
    if (profile->tasks.count)
        SAY(page, "%zu named; see --view tasks%s", profile->tasks.count,
            summary->dropped_tasks ? "; " : "");
    if (summary->dropped_tasks)
        SAY(page, "%" PRIu64 " tasks or marks could not be counted", summary->dropped_tasks);
    if (page->line->len)
        end_line(page, "Tasks", summary->dropped_tasks);
}

static void print_cost(struct page *page, const struct summary *summary)
{
    SAY(page, "%.3f s of CPU", summary->agent_cpu_s);
    say_size(page, ", ", summary->agent_peak_rss_bytes);
    say_size(page, " of memory; ", summary->stream_bytes);
    say_size(page, " of samples and ", summary->file_bytes);
    SAY(page, " of files sent");
    end_line(page, "Agent", false);
}

void summary_say(struct page *page, const struct summary *summary, const struct query *query)
{
    print_split(page, summary);
    print_cpu(page, summary);
    print_waits(page, summary);
    g_autoptr(GPtrArray) findings = findings_of(summary, query);
    print_warnings(page, findings, "Findings");
    print_steering(page, summary, query->profile);
    print_hosts(page, summary);
    print_failures(page, query->profile);
    print_distinct(page, query, "Engine", say_engine);
    print_samples(page, summary);
    print_events(page, summary);
    print_stacks(page, summary);
    print_names(page, summary, query);
    print_cost(page, summary);
    print_warnings(page, summary->notices, "Notice");
    if (!summary->finished)
        print_shortness(page, summary, query->profile->damage);
}

void summary_print_text(const struct summary *summary, const struct query *query, FILE *out)
{
    g_autoptr(GString) line = g_string_new(NULL);
    struct page page = {.out = out, .terminal = terminal_of(out), .line = line};
    print_distinct(&page, query, "Profiled", say_subject);
    summary_say(&page, summary, query);
}
