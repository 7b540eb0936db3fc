#include "agentd/engine/engine.h"

#include "agentd/engine/perf/perf_engine.h"
#include "agentd/engine/ptrace/proc_engine.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct choice {
    const struct engine_plan *plan;
    bool pmu;
    char *reason;
    struct error *refusal; /* the latest */
};

static bool allows(const struct choice *choice, const char *name)
{
    return !*choice->plan->name || strcmp(choice->plan->name, name) == 0;
}

static void step_down(struct choice *choice, struct error *refusal)
{
    if (!choice->reason || !strstr(choice->reason, refusal->message)) {
        AUTO_FREE char *before = choice->reason;
        choice->reason =
            before ? xasprintf("%s; and %s", before, refusal->message) : xstrdup(refusal->message);
    }
    error_destroy(choice->refusal);
    choice->refusal = refusal;
}

/* Once an engine is known to work here, what stops it from starting is the user's to hear of. */
static struct error *choose(struct choice *choice, struct engine **engine)
{
    const struct engine_plan *plan = choice->plan;
    if (plan->scope.threads && !plan->scope.threads->count)
        return proc_engine_start(plan, engine);
    struct perf_source source;
    struct error *error = perf_probe(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, &source);
    choice->pmu = !error;
    if (error)
        step_down(choice, error);
    else if (allows(choice, "pmu"))
        return perf_engine_start(plan, &source, engine);

    if (allows(choice, "cpu-clock")) {
        error = perf_probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, &source);
        if (!error)
            return perf_engine_start(plan, &source, engine);
        step_down(choice, error);
    }
    if (allows(choice, "ptrace")) {
        error = ptrace_engine_start(plan, engine);
        if (!error || error->code == EACCES)
            return error;
        step_down(choice, error);
    }
    if (!*plan->name)
        return proc_engine_start(plan, engine);
    return error_advise(error_wrap(TAKE(choice->refusal), "the %s engine cannot run", plan->name),
                        "without --engine, Sonde takes the best that works");
}

struct error *engine_start(const struct engine_plan *plan, struct engine **engine)
{
    struct choice choice = {.plan = plan};
    if (!allows(&choice, "pmu") && !allows(&choice, "cpu-clock") && !allows(&choice, "ptrace"))
        return error_new("this agent has no engine called %s", plan->name);
    struct error *error = choose(&choice, engine);
    if (!error) {
        (*engine)->pmu = choice.pmu;
        (*engine)->reason = *plan->name ? NULL : TAKE(choice.reason);
    }
    free(choice.reason);
    error_destroy(choice.refusal);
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
