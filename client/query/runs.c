#include "client/query/runs.h"

#include "client/store/steering.h"

#include <math.h>

/* Windows that differ by less than this are of the same length. */
#define SAME_LENGTH 0.005

struct error *both_at_once(void *(*job)(void *context), void *base, void *new)
{
    GThread *thread = g_thread_new("side", job, new);
    struct error *error = job(base), *other = g_thread_join(thread);
    if (error)
        error_destroy(other);
    return error ?: other;
}

const char *side_name(enum side side)
{
    return side == SIDE_BASE ? "the base" : "the new side";
}

struct query query_of_streams(const struct query *query, const struct map *streams,
                              struct filter *filter)
{
    *filter = *query->filter;
    filter->streams = *streams;
    return (struct query){query->profile, query->names, filter};
}

const struct stream *runs_first_stream(const struct side_runs *side)
{
    uint64_t first = UINT64_MAX;
    MAP_FOREACH(slot, &side->list.items->streams)
        first = MIN(first, map_key(slot));
    return &side->query->profile->streams.items[first];
}

static double window_of(const struct stream *stream, const struct filter *filter)
{
    double begin_us = (double)filter->begin_us;
    double end_us = (double)MIN(stream->end_us, filter->end_us ?: UINT64_MAX);
    return end_us > begin_us
               ? (end_us - begin_us - stream_paused_us(stream, begin_us, end_us)) / 1e6
               : 0;
}

/* Whether its length was chosen by the user, rather than by how long a command took. */
static bool is_window(const struct stream *stream)
{
    uint64_t limit_us = stream->header->duration_us;
    bool launched = stream->header->n_command || stream->header->launched;
    return !launched || stream->has_gaps ||
           (limit_us && stream->end_us >= limit_us - limit_us / 100);
}

/* Part of a command's run is not a measurement of it. */
static bool is_cut_short(const struct stream *stream)
{
    return (!stream->finished || stream->interrupted) && !is_window(stream);
}

static void add_runs(struct side_runs *side, bool only_whole)
{
    const struct query *query = side->query;
    AUTO(map_deinit) struct map seen = {0}; /* a host -> how many streams it has in this result */
    size_t first = 0;
    VEC_FOREACH(stream, &query->profile->streams) {
        size_t id = (size_t)(stream - query->profile->streams.items);
        if (id && stream->result != stream[-1].result) {
            map_deinit(&seen);
            first = side->list.count;
        }
        double window_s = window_of(stream, query->filter);
        if (!filter_takes_stream(query->filter, id) || window_s <= 0)
            continue;
        if (only_whole && is_cut_short(stream)) {
            side->left_out++;
            continue;
        }
        size_t at = first + map_put(&seen, (uintptr_t)stream->host)->number++;
        if (at == side->list.count)
            VEC_PUSH(&side->list, {0});
        struct run *run = &side->list.items[at];
        map_put(&run->streams, id);
        map_put(&side->streams, id);
        run->window_s += (window_s - run->window_s) / (double)run->streams.count;
        side->hosts = MAX(side->hosts, run->streams.count);
    }
}

static struct error *find_runs(struct side_runs *side)
{
    add_runs(side, true);
    if (!side->list.count) {
        side->left_out = 0;
        side->cut_short = true;
        add_runs(side, false);
    }
    uint64_t end_us = 0;
    VEC_FOREACH(stream, &side->query->profile->streams)
        end_us = MAX(end_us, stream->end_us);
    return side->list.count ? NULL
                            : error_new("nothing was recorded in that time, as the recording lasts "
                                        "%.1f s; choose a range within it",
                                        (double)end_us / 1e6);
}

static bool needs_rates(const struct runs *runs)
{
    const struct filter *base = runs->sides[SIDE_BASE].query->filter;
    const struct filter *new = runs->sides[SIDE_NEW].query->filter;
    bool windows = base->begin_us != new->begin_us || base->end_us != new->end_us;
    double shortest = INFINITY, longest = 0;
    for (const struct side_runs *side = runs->sides; side < runs->sides + SIDES; side++) {
        windows |= side->cut_short;
        MAP_FOREACH(slot, &side->streams)
            windows |= is_window(&side->query->profile->streams.items[map_key(slot)]);
        VEC_FOREACH(run, &side->list) {
            shortest = fmin(shortest, run->window_s);
            longest = fmax(longest, run->window_s);
        }
    }
    return windows && longest > shortest * (1 + SAME_LENGTH);
}

struct error *runs_init(struct runs *runs, const struct query *base, const struct query *new)
{
    *runs = (struct runs){.sides = {{.query = base}, {.query = new}}};
    for (enum side side = 0; side < SIDES; side++)
        TRY(error_wrap(find_runs(&runs->sides[side]), "%s is empty", side_name(side)));
    runs->per_second = needs_rates(runs);
    for (struct side_runs *side = runs->sides; side < runs->sides + SIDES; side++) {
        double divisor = 0;
        VEC_FOREACH(run, &side->list) {
            run->scale = 1 / ((double)run->streams.count * (runs->per_second ? run->window_s : 1));
            divisor += 1 / run->scale;
            side->window_s += run->window_s / (double)side->list.count;
        }
        side->scale = 1 / divisor;
    }
    return NULL;
}

const char *runs_basis(const struct runs *runs)
{
    const struct side_runs *base = &runs->sides[SIDE_BASE], *new = &runs->sides[SIDE_NEW];
    bool hosts = MAX(base->hosts, new->hosts) > 1;
    if (runs->per_second)
        return hosts ? "per second and host" : "per second";
    return hosts ? "per run and host" : "per run";
}

void runs_deinit(struct runs *runs)
{
    for (struct side_runs *side = runs->sides; side < runs->sides + SIDES; side++) {
        VEC_FOREACH(run, &side->list)
            map_deinit(&run->streams);
        VEC_DEINIT(&side->list);
        map_deinit(&side->streams);
    }
}
