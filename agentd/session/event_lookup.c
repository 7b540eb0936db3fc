#include "agentd/session/event_lookup.h"

#include "common/wire.h"

struct error *event_lookup(struct event_plan *plan, const Pb__Start *start, struct evbuffer *link)
{
    event_plan_deinit(plan);
    if (!start->n_events && !*start->analysis)
        return NULL;
    struct pmus pmus;
    pmus_read(&pmus, "");
    TRY(event_plan_make(plan, &pmus, start));
    if (!plan->unknown.count)
        return NULL;

    struct processor processor = pmus_processor(&pmus);
    Pb__Lookup lookup = PB__LOOKUP__INIT;
    lookup.n_events = plan->unknown.count;
    lookup.events = plan->unknown.items;
    lookup.vendor = processor.vendor;
    lookup.family = processor.family;
    lookup.model = processor.model;
    lookup.stepping = processor.stepping;
    wire_put(link, MESSAGE(LOOKUP, .lookup = &lookup));
    return NULL;
}
