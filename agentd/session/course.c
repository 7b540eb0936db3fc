/* A session's recording, from the first tick to the last batch. */
#include "agentd/session/keepsake.h"
#include "agentd/session/state.h"

#include <signal.h>

#define GLANCE_NS (5 * NS_PER_MS)
#define KILL_GRACE_NS (3 * NS_PER_S)
/*
 * A flight recording keeps its window and less than one segment more. A segment of a quarter of the
 * window, which ends up to a tick late, stays well within half of it.
 */
#define SEGMENTS_IN_WINDOW 4
#define TICKS_IN_WINDOW 8
#define LONGEST_SEGMENT_NS (100 * NS_PER_S)
/* Nobody is watching, and a sample costs less when many are taken in one go. */
#define FLIGHT_TICK_NS (4 * NS_PER_S)
#define TRIGGER_TICK_NS NS_PER_S
/* The part of the window that comes after a trigger. */
#define AFTERMATH_ONE_IN 5
#define LONGEST_AFTERMATH_NS (10 * NS_PER_S)

static void after(struct session *session, uint64_t ns, event_callback_fn callback)
{
    struct timeval delay = timeval_from_ns(ns);
    event_base_once(session->base, -1, EV_TIMEOUT, callback, session, &delay);
}

static void watch(struct session *session, int fd, short what, event_callback_fn callback)
{
    event_add(event_new(session->base, fd, (short)(what | EV_PERSIST), callback, session), NULL);
}

static void set_tick(struct session *session, uint64_t ns)
{
    struct timeval tick = timeval_from_ns(session->tick_ns = ns);
    event_add(session->tick, &tick);
}

static bool open_spool(struct session *session)
{
    bool is_new = spool_directory(session->spool) < 0;
    struct error *error = spool_open(session->spool);
    bool opened = !error;
    error_destroy(error); /* the outbox's memory has to do, and what does not fit is counted */
    if (opened && is_new)
        archive_note_all(session->archive);
    return opened;
}

void course_route(struct session *session)
{
    if (!session->outbox || session->phase == PHASE_WAITING)
        return;
    bool withheld = session->detached || (session->keep_ns && session->phase < PHASE_SENDING);
    bool diverts = session->spool && (session->detached || session->keep_ns || session->lost_ns ||
                                      outbox_is_backed_up(session->outbox));
    diverts = diverts && open_spool(session);
    /* What is spooled from here on can then be read without what the client has. */
    if (diverts && !session->diverted && !withheld)
        session->seam_ns = 0;
    session->diverted = diverts;
    outbox_hold(session->outbox, withheld || !session->linked);
    outbox_divert(session->outbox, diverts ? session->spool : NULL);
}

void course_footer(const struct session *session, Pb__Footer *footer, Pb__Cost *cost)
{
    pb__footer__init(footer);
    pb__cost__init(footer->cost = cost);
    footer->cut_short = outbox_is_stranded(session->outbox);
    if (session->pipeline)
        pipeline_cost(session->pipeline, cost);
}

static void advance_detached(struct session *session)
{
    if (session->phase == PHASE_SENDING) {
        Pb__Footer footer;
        course_footer(session, &footer, &(Pb__Cost){0});
        if (!outbox_all_spooled(session->outbox) || !spool_finish(session->spool, &footer))
            session->error = error_new("there was no room for the end of the recording; what came "
                                       "before it is kept");
        session->phase = PHASE_DRAINED;
    }
    /* A client that is still there has yet to get the header. */
    if (session->phase == PHASE_DRAINED && !session->launch.pid && !session->linked)
        event_base_loopbreak(session->base);
}

void course_advance(void *context)
{
    struct session *session = context;
    if (session->phase == PHASE_IDENTIFYING && !archive_is_identifying(session->archive)) {
        pipeline_send_last(session->pipeline);
        session->phase = PHASE_SENDING;
        course_route(session);
    }
    if (session->detached) {
        advance_detached(session);
        return;
    }
    if (session->phase == PHASE_SENDING && session->linked && outbox_all_sent(session->outbox)) {
        wire_put(session->output, MESSAGE(DRAINED, .drained = true));
        session->phase = PHASE_DRAINED;
    }
    if (session->exit_owed && !channels_sending(session->channels)) {
        Pb__Exit exit = PB__EXIT__INIT;
        exit.status = session->status;
        wire_put(session->tether.output, MESSAGE(EXIT, .exit = &exit));
        session->exit_owed = false;
    }
}

static void on_grace_over(int fd, short what, void *context)
{
    launch_signal(&((struct session *)context)->launch, SIGKILL);
}

static void on_time_up(int fd, short what, void *context)
{
    course_stop(context);
}

static void heed_triggers(struct session *session)
{
    if (!session->triggers.fired || session->triggered || session->phase != PHASE_SAMPLING)
        return;
    session->triggered = true;
    AUTO_FREE char *text = xasprintf("trigger: %s", session->triggers.fired);
    steering_mark(pipeline_steering(session->pipeline), text);
    after(session, MIN(session->keep_ns / AFTERMATH_ONE_IN, LONGEST_AFTERMATH_NS), on_time_up);
}

static void stop_sampling(struct session *session, uint64_t total_cpu_ns)
{
    if (session->phase != PHASE_SAMPLING)
        return;
    session->control.ended = true;
    struct error *error = session->counting ? counting_stop(session->counting) : NULL;
    if (error) {
        dialogue_fail(session, error, 0);
        return;
    }
    if (session->pipeline)
        pipeline_stop(session->pipeline, total_cpu_ns);
    session->phase = archive_is_identifying(session->archive) ? PHASE_IDENTIFYING : PHASE_SENDING;
    set_tick(session, TICK_NS);
    if (session->kill) {
        launch_signal(&session->launch, SIGTERM);
        after(session, KILL_GRACE_NS, on_grace_over);
    }
    course_route(session);
    course_advance(session);
}

void course_stop(void *context)
{
    stop_sampling(context, 0);
}

static void stop_at_exit(struct session *session, uint64_t total_cpu_ns)
{
    triggers_see_exit(&session->triggers);
    heed_triggers(session);
    stop_sampling(session, total_cpu_ns);
}

static void on_glance(int fd, short what, void *context)
{
    struct session *session = context;
    if (session->phase == PHASE_SAMPLING && !pipeline_has_snapshot(session->pipeline))
        after(session, GLANCE_NS, on_glance);
    else
        course_stop(session);
}

static void on_child(int signal, short what, void *context)
{
    struct session *session = context;
    uint64_t cpu_ns;
    /* While /proc can still say what the command became. */
    if (session->phase == PHASE_SAMPLING && session->pipeline)
        pipeline_tick(session->pipeline, false);
    if (!launch_reap(&session->launch, &session->status, &cpu_ns))
        return;
    session->exit_owed = true;
    channels_wind_up(session->channels);
    if (session->keepsake)
        keepsake_finish(session->keepsake, session->status);
    stop_at_exit(session, cpu_ns);
    sweeper_finish(&session->launch.sweeper);
    course_advance(session);
}

void course_watch_child(struct session *session)
{
    watch(session, SIGCHLD, EV_SIGNAL, on_child);
}

static void check_roots(struct session *session)
{
    if (!session->channels && !pipeline_has_roots(session->pipeline))
        stop_at_exit(session, 0);
}

static void on_records(int fd, short what, void *context)
{
    struct session *session = context;
    pipeline_process(session->pipeline);
    check_roots(session);
}

static void mind_spool(struct session *session)
{
    enum spool_room room = session->spool ? spool_room(session->spool) : SPOOL_ROOMY;
    if (session->keep_ns && !archive_is_identifying(session->archive))
        vault_sweep(session->vault);
    if (session->keep_ns && spool_has_cut_window(session->spool) && !session->warned) {
        outbox_add_notice(session->outbox, "the window has not always fitted in the spool, so it "
                                           "may be short; make room, or raise --max-size");
        session->warned = true;
    }
    if (session->keep_ns || !session->detached || room == SPOOL_ROOMY)
        return;
    outbox_add_notice(session->outbox,
                      room == SPOOL_AT_LIMIT
                          ? "the sampling ended at the size limit; --max-size sets that"
                          : "the sampling ended because the target's disk was nearly full");
    course_stop(session);
}

static void take_batch(struct session *session)
{
    uint64_t now = now_ns();
    bool closes = now >= session->seam_ns || outbox_is_stranded(session->outbox) ||
                  (session->keep_ns && spool_wants_seam(session->spool));
    if (closes && session->segment_ns)
        session->seam_ns = now + MIN(session->segment_ns, LONGEST_SEGMENT_NS);
    else if (closes)
        session->seam_ns = UINT64_MAX;
    pipeline_tick(session->pipeline, closes);
    course_route(session);
    heed_triggers(session);
    mind_spool(session);
    check_roots(session);
}

bool course_flush(void *context)
{
    struct session *session = context;
    if (session->phase == PHASE_SAMPLING && session->pipeline)
        take_batch(session);
    return archive_is_identifying(session->archive);
}

static void send_heartbeat(struct session *session)
{
    if (!session->linked || session->phase == PHASE_CLOSING || evbuffer_get_length(session->output))
        return;
    if (session->phase == PHASE_SAMPLING)
        wire_put(session->output,
                 MESSAGE(PROGRESS, .progress = (Pb__Progress *)outbox_progress(session->outbox)));
    else
        wire_put(session->output, MESSAGE(DRAINED, .drained = session->phase == PHASE_DRAINED));
}

void course_on_tick(int fd, short what, void *context)
{
    struct session *session = context;
    dialogue_tick(session);
    if (session->phase == PHASE_SAMPLING && session->counting) {
        if (!counting_tick(session->counting) && !session->channels)
            course_stop(session);
        return;
    }
    if (session->phase == PHASE_SAMPLING)
        take_batch(session);
    if (session->phase != PHASE_WAITING && !session->detached)
        send_heartbeat(session);
}

/* With no client to do it, the session passes the signal on to its command. */
static void on_signal(int number, short what, void *context)
{
    struct session *session = context;
    course_stop(session);
    if (session->detached)
        launch_signal(&session->launch, number);
}

static void watch_signals(struct session *session)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN) /* as under nohup */
            watch(session, numbers[i], EV_SIGNAL, on_signal);
    }
}

void course_begin(struct session *session, const Pb__Start *start)
{
    session->phase = PHASE_SAMPLING;
    session->kill = start->kill;
    session->keep_ns = start->keep_us * NS_PER_US;
    session->segment_ns = session->keep_ns / SEGMENTS_IN_WINDOW ?: start->segment_us * NS_PER_US;
    session->seam_ns = session->segment_ns ? 0 : UINT64_MAX;
    watch_signals(session);
    event_base_update_cache_time(session->base);
    if (session->pipeline) {
        watch(session, pipeline_fd(session->pipeline), EV_READ, on_records);
        control_begin(&session->control, pipeline_steering(session->pipeline), start);
    }
    uint64_t slowest_ns = start->n_triggers ? TRIGGER_TICK_NS : FLIGHT_TICK_NS;
    set_tick(session, session->counting  ? COUNTING_TICK_NS
                      : session->keep_ns ? MIN(session->keep_ns / TICKS_IN_WINDOW, slowest_ns)
                                         : TICK_NS);
    course_route(session);
    uint64_t elapsed_ns = clock_ns(CLOCK_REALTIME) - session->start_unix_ns;
    uint64_t duration_ns = start->duration_us * NS_PER_US;
    if (start->snapshot && session->pipeline)
        after(session, 0, on_glance);
    if (duration_ns)
        after(session, duration_ns - MIN(duration_ns, elapsed_ns), on_time_up);
}
