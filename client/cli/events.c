#include "client/cli/events.h"

#include "client/cli/values.h"
#include "common/vec.h"

static struct {
    char **events;
    char *analysis;
} given;

static VEC(char *) names;

const GOptionEntry event_options[] = {
    OPTION_LIST("event", 'e', &given.events, "EVENT,...",
                "events such as instructions or page-faults; see `sonde help stat`"),
    OPTION_VALUE("analysis", 0, &given.analysis, "ANALYSIS",
                 "uarch or memory: those of its events that the target has"),
    G_OPTION_ENTRY_NULL,
};

/* Between a PMU's two slashes, commas belong to the event. */
static struct error *split(const char *list)
{
    bool inside = false;
    for (const char *start = list, *at = list;; at++) {
        inside ^= *at == '/';
        if (*at && !g_ascii_isalnum(*at) && !strchr("-_.:=,/", *at))
            return error_new("-e: '%s' is not a list of events; write it as cycles:u,page-faults",
                             list);
        if (*at && (*at != ',' || inside))
            continue;
        if (at == start)
            return error_new("-e: '%s' has an empty name; write it as cycles:u,page-faults", list);
        VEC_PUSH(&names, xstrndup(start, (size_t)(at - start)));
        if (!*at)
            return NULL;
        start = at + 1;
    }
}

struct error *events_read(Pb__Start *start)
{
    static const char *const analyses[] = {"uarch", "memory", NULL};
    size_t analysis;
    TRY(parse_choice("--analysis", given.analysis, analyses, &analysis));
    if (given.analysis)
        start->analysis = given.analysis;
    for (char **list = given.events; list && *list; list++)
        TRY(split(*list));
    start->n_events = names.count;
    start->events = names.items;
    return NULL;
}
