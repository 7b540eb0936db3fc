#include "agentd/engine/perf/perf_engine.h"

#include "agentd/engine/perf/perf_attach.h"
#include "agentd/engine/perf/perf_capture.h"
#include "agentd/engine/perf/perf_pause.h"
#include "common/clock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

/* A new mapping wakes nobody, and its file should be opened before it can be deleted. */
#define DRAIN_EVERY_MS 25
#define FRUGAL_DRAIN_EVERY_MS 250
/* A launched command may be an interpreter, whose samples need captures from the start. */
#define FIRST_DRAIN_MS 2
/* How long a ring can go unread: what it starts with, and the least that deep stacks may leave. */
#define USUAL_SLACK_MS 15
#define LEAST_SLACK_MS 7
/* Other events share this many times the rate of CPU time, at most. */
#define OTHERS_RATE_FACTOR 3
#define FEW_CPUS 8
#define MAX_RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"

struct perf_engine {
    struct engine engine;
    struct perf_source source;
    struct perf_rings rings;
    struct perf_parser parser;
    const struct engine_plan *plan;
    size_t refused; /* processes in it that were out of reach from the start */
    bool wide;
    int cgroup;
    struct keeper events;
    struct event_set others;
    pthread_t reader;
    bool reading;
    _Atomic bool stopping;
    int wake_fd;
    struct perf_capture *_Atomic capture; /* it polls the rings in the reader's place */
};

static void flush(struct engine *engine)
{
    struct perf_engine *perf = (struct perf_engine *)engine;
    queue_open(perf->parser.queue);
    rings_merge(perf->rings.rings, perf->rings.count, perf_parse, &perf->parser);
    queue_close(perf->parser.queue);
}

static void *read_rings(void *context)
{
    struct perf_engine *perf = context;
    size_t count = perf->rings.count;
    AUTO_FREE struct pollfd *fds = xcalloc(count + 1, sizeof(*fds));
    for (size_t i = 0; i <= count; i++)
        fds[i] = (struct pollfd){i ? perf->rings.owners[i - 1] : perf->wake_fd, POLLIN, 0};
    uint64_t drain_ns =
        (perf->plan->scope.kind == SCOPE_LAUNCHED ? FIRST_DRAIN_MS : DRAIN_EVERY_MS) * NS_PER_MS;
    uint64_t longest_ns = (perf->plan->frugal ? FRUGAL_DRAIN_EVERY_MS : DRAIN_EVERY_MS) * NS_PER_MS;
    for (uint64_t turn_ns = WATCH_NO_HURRY; !perf->stopping;) {
        uint64_t now = now_ns();
        uint64_t sleep_ns = MIN(MAX(turn_ns, now) - now, drain_ns);
        drain_ns = MIN(drain_ns * 3 / 2, longest_ns);
        ppoll(fds, perf->capture ? 1 : count + 1, &(struct timespec){.tv_nsec = (long)sleep_ns},
              NULL);
        if (fds[0].revents)
            eventfd_read(perf->wake_fd, &(eventfd_t){0});
        flush(&perf->engine);
        turn_ns = watch_turn(perf->plan->watch);
    }
    return NULL;
}

static uint32_t count_others(const struct perf_engine *perf)
{
    return perf->others.events ? (uint32_t)perf->others.events->count : 0;
}

static uint32_t others_rate(const struct perf_engine *perf, uint32_t frequency)
{
    return frequency * MIN(count_others(perf), OTHERS_RATE_FACTOR);
}

/* A sample takes its whole window in the ring, however little of it the stack fills. */
static uint32_t largest_window(const struct perf_engine *perf, uint32_t frequency,
                               unsigned slack_ms)
{
    size_t samples = MAX((size_t)(frequency + others_rate(perf, frequency)) * slack_ms / 1000, 2);
    size_t window = MIN(WINDOW_SMALLEST, perf->rings.size / 4);
    while (window < WINDOW_LARGEST && window * 2 * samples <= perf->rings.size)
        window *= 2;
    return (uint32_t)MIN(window, WINDOW_LARGEST);
}

static void set_generations(struct perf_parser *parser, struct generation previous,
                            struct generation current)
{
    queue_open(parser->queue);
    parser->previous = previous;
    parser->current = current;
    queue_close(parser->queue);
}

static struct attachment plan_attachment(struct perf_engine *perf, uint32_t frequency,
                                         uint32_t window, struct keeper *events)
{
    struct attachment attachment = {.scope = &perf->plan->scope,
                                    .wide = perf->wide,
                                    .cgroup = perf->cgroup,
                                    .attr = perf->source.attr,
                                    .rings = &perf->rings,
                                    .parser = &perf->parser,
                                    .events = events};
    if (count_others(perf)) {
        attachment.others = &perf->others;
        attachment.others_rate = MAX(others_rate(perf, frequency) / count_others(perf), 1);
        /* CPU time must not take turns with them. */
        attachment.attr.pinned = attachment.attr.type == PERF_TYPE_HARDWARE;
    }
    /* A fixed period: in frequency mode each new thread would begin with a burst of samples. */
    attachment.attr.sample_period = MAX(perf->source.per_second / frequency, 1);
    attachment.attr.sample_stack_user = window;
    /* A launch has a separate event for switches, which would double the work of an attach. */
    attachment.attr.context_switch =
        perf->parser.switches && perf->plan->scope.kind != SCOPE_LAUNCHED;
    attachment.attr.wakeup_events =
        perf->capture && captor_is_needed(queue_captor(perf->plan->queue));
    /*
     * Never `inherit_stat`: an exiting thread would write to the rings of other CPUs. A ring has no
     * lock for that, and a collision silences it for good.
     */
    attachment.attr.inherit = !perf->wide;
    attachment.attr.exclude_idle = perf->wide && attachment.attr.type == PERF_TYPE_SOFTWARE;
    return attachment;
}

static void set_capture(struct perf_engine *perf, bool on)
{
    struct perf_capture *capture = perf->capture;
    if (on == (capture != NULL))
        return;
    perf->capture = on ? perf_capture_start(&perf->rings, &perf->parser, perf->wake_fd) : NULL;
    perf_capture_stop(capture);
    eventfd_write(perf->wake_fd, 1);
}

static void retune(struct engine *engine, const id_list *pids, uint32_t frequency, uint32_t window)
{
    struct perf_engine *perf = (struct perf_engine *)engine;
    struct perf_parser *parser = &perf->parser;
    window = MIN(window, largest_window(perf, frequency, LEAST_SLACK_MS));
    bool captures = captor_is_needed(queue_captor(parser->queue));
    if (window == engine->window && frequency == engine->frequency &&
        captures == engine->captures && !engine->outdated)
        return;
    engine->outdated = false;

    set_capture(perf, captures || engine->captures);
    struct keeper events = {0};
    struct attachment attachment = plan_attachment(perf, frequency, window, &events);
    struct generation older = parser->previous, old = parser->current;
    struct generation new = {UINT64_MAX, UINT64_MAX, attachment.attr.sample_period};
    set_generations(parser, old, new);
    size_t refused;
    struct error *error = perf_attach(&attachment, pids, &refused);
    /* What the old events reach, such as a process that has since dropped privileges, must stay. */
    if (error || refused > perf->refused) {
        error_destroy(error);
        keeper_deinit(&events);
        flush(engine);
        set_generations(parser, older, old);
        set_capture(perf, engine->captures);
        return;
    }
    queue_open(parser->queue);
    parser->current.since_ns = now_ns();
    perf_parser_prune(parser);
    queue_close(parser->queue);
    event_set_hand_over(&perf->others, &perf->events, &events);
    keeper_deinit(&perf->events);
    perf->events = events;
    engine->frequency = frequency;
    engine->window = window;
    engine->captures = attachment.attr.wakeup_events;
    set_capture(perf, engine->captures);
}

/*
 * Even a disabled event makes each switch walk the thread's events, of which every CPU has some.
 * But a launched command's threads trade one set of events at a switch, and after a close the first
 * of them would have the sampling timer stopped and restarted. With few CPUs that costs more.
 */
static void silence_switches(struct perf_engine *perf)
{
    keeper_silence_optional(&perf->events, perf->rings.count > FEW_CPUS);
}

static void tend(struct engine *engine)
{
    struct perf_engine *perf = (struct perf_engine *)engine;
    struct perf_parser *parser = &perf->parser;
    queue_open(parser->queue);
    bool spent = parser->switches && parser->budget.spent;
    parser->switches &= !spent;
    queue_close(parser->queue);
    if (!spent)
        return;
    watch_poll(perf->plan->watch);
    silence_switches(perf);
    engine->outdated = perf->plan->scope.kind != SCOPE_LAUNCHED;
    engine_notice(perf->plan,
                  "threads switch so often that their waits are polled from %.1f s on, which costs "
                  "the program less and leaves the totals exact",
                  (double)(now_ns() - engine->start_ns) / 1e9);
}

static void set_paused(struct engine *engine, bool paused, const id_list *pids)
{
    struct perf_engine *perf = (struct perf_engine *)engine;
    if (paused)
        perf_pause();
    else
        perf_resume(&perf->rings, &perf->plan->scope, pids, perf->parser.queue);
    if (!paused && !perf->parser.switches)
        silence_switches(perf);
}

static void destroy(struct engine *engine)
{
    struct perf_engine *perf = (struct perf_engine *)engine;
    keeper_deinit(&perf->events);
    set_capture(perf, false);
    if (perf->reading) {
        perf->stopping = true;
        eventfd_write(perf->wake_fd, 1);
        pthread_join(perf->reader, NULL);
        flush(engine);
        perf_rings_prompt_losses(&perf->rings);
        flush(engine);
    }
    perf_rings_deinit(&perf->rings);
    perf_parser_deinit(&perf->parser);
    event_set_deinit(&perf->others);
    close_fd(&perf->wake_fd);
    close_fd(&perf->cgroup);
    free(perf);
}

static Pb__Totals *read_totals(struct engine *engine)
{
    struct perf_engine *perf = (struct perf_engine *)engine;
    perf->others.totals.inflated |= perf->parser.overlapping || !perf->plan->scope.children;
    return event_set_read(&perf->others, &perf->events);
}

static const struct engine_ops ops = {.flush = flush,
                                      .tend = tend,
                                      .retune = retune,
                                      .pause = set_paused,
                                      .destroy = destroy,
                                      .totals = read_totals};

static void describe(struct perf_engine *perf, const struct engine_plan *plan)
{
    struct engine *engine = &perf->engine;
    bool cycles = perf->source.attr.type == PERF_TYPE_HARDWARE;
    engine->name = cycles ? "pmu" : "cpu-clock";
    engine->kernel_sampled = !perf->source.attr.exclude_kernel;
    pb__metric__init(&engine->metric);
    engine->metric.name = cycles ? "cycles" : "cpu-clock";
    if (cycles) {
        engine->metric.kind = PB__METRIC_KIND__METRIC_KIND_CPU_CYCLES;
        engine->metric.per_second = perf->source.per_second;
    }
    engine->memory = perf->rings.count * perf->rings.size;

    uint32_t cap = (uint32_t)MAX(procfs_number(MAX_RATE_PATH, INT32_MAX), 1);
    engine->frequency = MIN(plan->frequency, cap);
    if (cap < plan->frequency)
        engine_notice(plan,
                      "the rate is lowered from %u Hz to the kernel's limit of %u Hz "
                      "(kernel.perf_event_max_sample_rate)",
                      plan->frequency, cap);
    engine->window = largest_window(perf, engine->frequency, USUAL_SLACK_MS);
    if (perf->rings.size < RING_USUAL_SIZE)
        engine_notice(plan,
                      "lockable memory is short, so the rings hold only %zu KiB a CPU; end "
                      "this user's other profilers there, or raise `ulimit -l`",
                      perf->rings.size / KIB);
}

static void plan_others(struct perf_engine *perf, const struct event_plan *plan)
{
    if (!plan || !plan->events.count)
        return;
    perf->others.events = &plan->events;
    for (size_t i = 0; i < perf->rings.count; i++)
        VEC_PUSH(&perf->others.cpus, (int)perf->rings.rings[i].cpu);
    event_set_init(&perf->others);
}

static struct error *start(struct perf_engine *perf, const struct engine_plan *plan)
{
    if (perf->wake_fd < 0)
        return error_errno("cannot create an eventfd");
    TRY(perf_rings_init(&perf->rings, &perf->source));
    plan_others(perf, plan->events);
    describe(perf, plan);
    perf->plan = plan;
    perf->wide = attach_can_be_wide(plan, (int)perf->rings.rings[0].cpu, &perf->cgroup);
    bool switches = perf->parser.switches = plan->watch && perf_has_switches(&perf->source);
    struct attachment attachment =
        plan_attachment(perf, perf->engine.frequency, perf->engine.window, &perf->events);
    attachment.attr.disabled = attachment.attr.enable_on_exec = plan->scope.kind == SCOPE_LAUNCHED;
    perf->parser = (struct perf_parser){.source = &perf->source,
                                        .arch = arch_native(),
                                        .queue = plan->queue,
                                        .switches = switches,
                                        .budget.frugal = plan->frugal,
                                        .planned = perf->others.events,
                                        .ignored_pid = perf->wide ? 0 : (uint32_t)getpid(),
                                        .current.period = attachment.attr.sample_period};
    if (plan->watch && !switches)
        watch_poll(plan->watch);
    errno = pthread_create(&perf->reader, NULL, read_rings, perf);
    if (errno)
        return error_errno("cannot start a thread");
    perf->reading = true;
    set_capture(perf, captor_is_needed(queue_captor(plan->queue)));
    attachment.attr.wakeup_events = perf->engine.captures = perf->capture;

    perf->engine.start_ns = now_ns();
    TRY(perf_attach(&attachment, &plan->scope.pids, &perf->refused));
    attach_note_refused(plan, perf->refused);
    return NULL;
}

struct error *perf_engine_start(const struct engine_plan *plan, const struct perf_source *source,
                                struct engine **engine)
{
    struct perf_engine *perf = NEW(struct perf_engine);
    perf->engine.ops = &ops;
    perf->source = *source;
    perf->cgroup = -1;
    perf->wake_fd = eventfd(0, EFD_CLOEXEC);
    struct error *error = start(perf, plan);
    if (error)
        destroy(&perf->engine);
    else
        *engine = &perf->engine;
    return error;
}
