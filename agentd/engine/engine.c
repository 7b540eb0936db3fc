#include "agentd/engine/engine.h"

#include "agentd/engine/perf_engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct error *engine_start(const struct engine_plan *plan, struct engine **engine)
{
    bool any = !*plan->name, wants_pmu = strcmp(plan->name, "pmu") == 0;
    if (!any && !wants_pmu && strcmp(plan->name, "cpu-clock") != 0)
        return error_new("this agent has no engine called %s", plan->name);

    struct perf_source source;
    struct error *no_pmu = perf_probe(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, &source);
    if (no_pmu && wants_pmu)
        return error_advise(no_pmu, "try --engine cpu-clock");
    struct error *error = NULL;
    if (no_pmu || !(any || wants_pmu))
        error = perf_probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, &source);
    if (!error)
        error = perf_engine_start(plan, &source, engine);
    if (!error) {
        (*engine)->pmu = !no_pmu;
        (*engine)->reason = no_pmu && any ? xstrdup(no_pmu->message) : NULL;
    }
    error_destroy(no_pmu);
    return error;
}

void engine_stop(struct engine *engine)
{
    free(engine->reason);
    engine->ops->destroy(engine);
}

void engine_notice(const struct engine_plan *plan, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    plan->notice(plan->context, text);
}
