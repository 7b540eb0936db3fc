#include "agentd/session/session.h"

#include "agentd/host/facts.h"
#include "agentd/serve/check/survey.h"
#include "agentd/serve/check/workload.h"
#include "agentd/serve/counting.h"
#include "agentd/serve/launch.h"
#include "agentd/serve/pipeline.h"
#include "agentd/serve/tasks/instrument.h"
#include "agentd/session/control.h"
#include "agentd/session/errand.h"
#include "agentd/session/event_lookup.h"
#include "agentd/session/self.h"
#include "common/clock.h"

#include <signal.h>
#include <stdio.h>

#define DEFAULT_FREQUENCY 999
#define TICK_NS (450 * NS_PER_MS)
#define GLANCE_NS (5 * NS_PER_MS)
#define KILL_GRACE_NS (3 * NS_PER_S)
/* The client answers every batch, so this long a silence means that it is gone. */
#define CLIENT_DEADLINE_NS (120 * NS_PER_S)

enum phase {
    PHASE_WAITING,
    PHASE_SAMPLING,
    PHASE_IDENTIFYING, /* the sampling has ended, and files are still being hashed */
    PHASE_SENDING,     /* the last batch is in the outbox */
    PHASE_DRAINED,
    PHASE_CLOSING, /* the last message is on its way */
};

struct session {
    enum phase phase;
    int directory;
    struct rlimit files;
    pid_t login; /* the shell that ran sudo, or 0 */
    struct event_base *base;
    struct bufferevent *link;
    struct evbuffer *output;
    struct wire_reader reader;
    struct event *tick;

    struct outbox *outbox;
    struct archive *archive;
    struct event_plan events;
    struct pipeline *pipeline; /* or else `counting` */
    struct counting *counting;
    struct control control;

    struct channels *channels; /* NULL for an attach */
    struct launch launch;
    struct workload workload;
    bool kill, exit_owed;
    uint32_t status;
};

static void after(struct session *session, uint64_t ns, event_callback_fn callback)
{
    struct timeval delay = timeval_from_ns(ns);
    event_base_once(session->base, -1, EV_TIMEOUT, callback, session, &delay);
}

static void fail(struct session *session, struct error *error, uint32_t status)
{
    wire_put_failure(session->output, error, status);
    session->phase = PHASE_CLOSING;
}

/* Takes whichever steps towards the end have become possible. */
static void advance(void *context)
{
    struct session *session = context;
    if (session->phase == PHASE_IDENTIFYING && !archive_is_identifying(session->archive)) {
        pipeline_send_last(session->pipeline);
        session->phase = PHASE_SENDING;
    }
    if (session->phase == PHASE_SENDING && outbox_all_sent(session->outbox)) {
        wire_put(session->output, MESSAGE(DRAINED, .drained = true));
        session->phase = PHASE_DRAINED;
    }
    if (session->exit_owed && !channels_sending(session->channels)) {
        Pb__Exit exit = PB__EXIT__INIT;
        exit.status = session->status;
        wire_put(session->output, MESSAGE(EXIT, .exit = &exit));
        session->exit_owed = false;
    }
}

static void on_grace_over(int fd, short what, void *context)
{
    launch_signal(&((struct session *)context)->launch, SIGKILL);
}

static void stop_sampling(struct session *session, uint64_t total_cpu_ns)
{
    if (session->phase != PHASE_SAMPLING)
        return;
    session->control.ended = true;
    struct error *error = session->counting ? counting_stop(session->counting) : NULL;
    if (error) {
        fail(session, error, 0);
        return;
    }
    if (session->pipeline)
        pipeline_stop(session->pipeline, total_cpu_ns);
    session->phase = archive_is_identifying(session->archive) ? PHASE_IDENTIFYING : PHASE_SENDING;
    struct timeval tick = timeval_from_ns(TICK_NS);
    event_add(session->tick, &tick);
    if (session->kill) {
        launch_signal(&session->launch, SIGTERM);
        after(session, KILL_GRACE_NS, on_grace_over);
    }
    advance(session);
}

static void on_time_up(int fd, short what, void *context)
{
    stop_sampling(context, 0);
}

static void on_stop_order(void *context)
{
    stop_sampling(context, 0);
}

static void on_glance(int fd, short what, void *context)
{
    struct session *session = context;
    if (session->phase == PHASE_SAMPLING && !pipeline_has_snapshot(session->pipeline))
        after(session, GLANCE_NS, on_glance);
    else
        stop_sampling(session, 0);
}

static void on_child(int signal, short what, void *context)
{
    struct session *session = context;
    uint64_t cpu_ns;
    if (session->phase == PHASE_SAMPLING && session->pipeline)
        pipeline_tick(session->pipeline); /* while /proc can still say what the command became */
    if (!launch_reap(&session->launch, &session->status, &cpu_ns))
        return;
    session->exit_owed = true;
    channels_wind_up(session->channels);
    stop_sampling(session, cpu_ns);
    sweeper_finish(&session->launch.sweeper);
    advance(session);
}

static void check_roots(struct session *session)
{
    if (!session->channels && !pipeline_has_roots(session->pipeline))
        stop_sampling(session, 0);
}

static void on_records(int fd, short what, void *context)
{
    struct session *session = context;
    pipeline_process(session->pipeline);
    check_roots(session);
}

static void on_tick(int fd, short what, void *context)
{
    struct session *session = context;
    if (session->phase == PHASE_SAMPLING && session->counting) {
        if (!counting_tick(session->counting) && !session->channels)
            stop_sampling(session, 0);
    } else if (session->phase == PHASE_SAMPLING) {
        pipeline_tick(session->pipeline);
        check_roots(session);
    } else if (session->phase != PHASE_CLOSING && !evbuffer_get_length(session->output)) {
        wire_put(session->output, MESSAGE(DRAINED, .drained = session->phase == PHASE_DRAINED));
    }
}

static void watch(struct session *session, int fd, short what, event_callback_fn callback)
{
    event_add(event_new(session->base, fd, (short)(what | EV_PERSIST), callback, session), NULL);
}

static struct error *prepare_command(struct session *session, const Pb__Launch *request,
                                     bool sampled, struct pipeline_setup *setup)
{
    session->channels = channels_create(session->base, session->output,
                                        (struct channel_hooks){session, advance, NULL});
    watch(session, SIGCHLD, EV_SIGNAL, on_child);
    TRY(launch_prepare(&session->launch, request, session->channels, &session->files,
                       session->login, sampled));
    setup->sweeper = &session->launch.sweeper;
    VEC_PUSH(&setup->plan.scope.pids, (uint32_t)session->launch.pid);
    return NULL;
}

static struct error *begin(struct session *session, const Pb__Start *start, uint32_t *status)
{
    TRY(event_lookup(&session->events, start, session->output));
    if (session->events.unknown.count)
        return NULL;
    struct facts facts;
    facts_read(&facts);
    struct pipeline_setup setup = {
        .plan = {.name = start->engine,
                 .events = &session->events,
                 .frequency = start->frequency ? start->frequency : DEFAULT_FREQUENCY,
                 .default_rate = !start->frequency && !start->period,
                 .slow_syscalls = start->slow_syscalls},
        .waits = !start->no_waits,
        .snapshot = start->snapshot,
        .cpus = facts.host.cpus,
        .directory = session->directory,
        .task_area = -1,
        .paused = start->paused,
        .measure = self_measure,
    };
    TRY(scope_resolve(start, &setup.plan.scope));
    const Pb__Launch *launch = start->launch;
    if (launch && !start->count_only)
        launch = instrument_launch(launch, session->directory, session->login, &setup.task_area);
    if (launch)
        TRY(prepare_command(session, launch, !start->count_only, &setup));
    if (!start->snapshot)
        TRY(control_listen(&session->control, start));

    setup.outbox = session->outbox = outbox_create(start->stream, session->output);
    struct archive_setup archive = {.directory = session->directory,
                                    .outbox = session->outbox,
                                    .link = session->output,
                                    .identified = advance,
                                    .context = session};
    TRY(worker_start(session->base, &archive.worker));
    setup.archive = session->archive = archive_create(&archive);

    Pb__Header header = PB__HEADER__INIT;
    header.host = &facts.host;
    header.agent_version = SONDE_VERSION;
    header.n_pids = setup.plan.scope.pids.count;
    header.pids = setup.plan.scope.pids.items;
    header.analysis = start->analysis;
    header.duration_us = start->duration_us;
    header.n_notices = session->events.notices.count;
    header.notices = session->events.notices.items;
    TRY(start->count_only ? counting_start(&setup, &header, &session->counting)
                          : pipeline_start(&setup, &header, &session->pipeline));
    if (start->launch) {
        TRY(launch_release(&session->launch, start->launch, status));
        header.n_command = start->launch->n_arguments;
        header.command = start->launch->arguments;
    }
    wire_put(session->output, MESSAGE(HEADER, .header = &header));

    session->phase = PHASE_SAMPLING;
    session->kill = start->kill;
    watch(session, SIGTERM, EV_SIGNAL, on_time_up);
    event_base_update_cache_time(session->base);
    if (session->pipeline) {
        watch(session, pipeline_fd(session->pipeline), EV_READ, on_records);
        control_begin(&session->control, pipeline_steering(session->pipeline), start);
    }
    struct timeval tick = timeval_from_ns(session->counting ? COUNTING_TICK_NS : TICK_NS);
    event_add(session->tick, &tick);
    uint64_t elapsed_ns = clock_ns(CLOCK_REALTIME) - header.start_unix_ns;
    uint64_t duration_ns = start->duration_us * NS_PER_US;
    if (start->snapshot && session->pipeline)
        after(session, 0, on_glance);
    if (duration_ns)
        after(session, duration_ns - MIN(duration_ns, elapsed_ns), on_time_up);
    return NULL;
}

static struct error *begin_check(struct session *session, uint32_t pid, uint32_t *status)
{
    TRY(survey_send(pid, session->output));
    TRY(workload_prepare(&session->workload));
    static Pb__Start start = PB__START__INIT;
    start.n_pids = 1;
    start.pids = &session->workload.pid;
    TRY(begin(session, &start, status));
    workload_release(&session->workload);
    return NULL;
}

static void finish(struct session *session)
{
    Pb__Footer footer = PB__FOOTER__INIT;
    Pb__Cost cost = PB__COST__INIT;
    if (session->pipeline)
        pipeline_cost(session->pipeline, &cost);
    footer.cost = &cost;
    control_close(&session->control);
    wire_put(session->output, MESSAGE(FOOTER, .footer = &footer));
    session->phase = PHASE_CLOSING;
}

static struct error *handle(struct session *session, const Pb__Message *message, uint32_t *status)
{
    if (message->kind_case == PB__MESSAGE__KIND_HELLO)
        return NULL;
    if (session->phase == PHASE_WAITING && message->kind_case == PB__MESSAGE__KIND_CONTROL) {
        session->phase = PHASE_CLOSING;
        return errand_run(session->directory, message->control, session->output);
    }
    if ((session->phase == PHASE_WAITING) != (message->kind_case == PB__MESSAGE__KIND_START))
        return error_new("the client sent a message out of turn");
    switch (message->kind_case) {
    case PB__MESSAGE__KIND_START:
        return message->start->check ? begin_check(session, message->start->check_pid, status)
                                     : begin(session, message->start, status);
    case PB__MESSAGE__KIND_STOP:
        stop_sampling(session, 0);
        return NULL;
    case PB__MESSAGE__KIND_CONTROL: /* a key that came too late is no failure */
        error_destroy(control_obey(&session->control, message->control));
        return NULL;
    case PB__MESSAGE__KIND_ACK:
        outbox_acknowledge(session->outbox, message->ack);
        return NULL;
    case PB__MESSAGE__KIND_FETCH:
        return archive_fetch(session->archive, message->fetch);
    case PB__MESSAGE__KIND_RELEASE:
        archive_release(session->archive, message->release);
        return NULL;
    case PB__MESSAGE__KIND_DATA:
    case PB__MESSAGE__KIND_CREDIT:
        return channels_handle(session->channels, message);
    case PB__MESSAGE__KIND_SIGNAL:
        launch_signal(&session->launch, (int)message->signal);
        return NULL;
    case PB__MESSAGE__KIND_RESIZE:
        launch_resize(&session->launch, message->resize);
        return NULL;
    case PB__MESSAGE__KIND_FINISH:
        finish(session);
        return NULL;
    default:
        return error_new("the client sent a message that this agent does not know");
    }
}

static void on_input(struct bufferevent *link, void *context)
{
    struct session *session = context;
    while (session->phase != PHASE_CLOSING) {
        const Pb__Message *message;
        uint32_t status = 0;
        struct error *error = wire_take(&session->reader, bufferevent_get_input(link), &message);
        if (!error && !message)
            return;
        if (!error)
            error = handle(session, message, &status);
        if (error)
            fail(session, error, status);
    }
    bufferevent_disable(link, EV_READ);
}

static void on_output_empty(struct bufferevent *link, void *context)
{
    struct session *session = context;
    if (session->phase == PHASE_CLOSING) {
        event_base_loopbreak(session->base);
    } else if (session->outbox) {
        outbox_pump(session->outbox);
        advance(session);
    }
}

static void on_link_end(struct bufferevent *link, short what, void *context)
{
    event_base_loopbreak(((struct session *)context)->base);
}

int session_run(int socket, int directory, pid_t login)
{
    /* What it holds lasts until the process ends, which is the quickest way to release it. */
    static struct session session;
    session = (struct session){.directory = directory,
                               .files = self_prepare(),
                               .login = login,
                               .base = event_base_new(),
                               .launch.terminal = -1};
    if (!session.base) {
        (void)fputs("sonde-agentd: cannot create an event loop\n", stderr);
        return EXIT_FAILURE;
    }
    session.control = (struct control){
        .base = session.base, .directory = directory, .stop = on_stop_order, .context = &session};
    evutil_make_socket_nonblocking(socket);
    session.link = bufferevent_socket_new(session.base, socket, 0);
    session.output = bufferevent_get_output(session.link);
    session.tick = event_new(session.base, -1, EV_PERSIST, on_tick, &session);
    struct timeval deadline = timeval_from_ns(CLIENT_DEADLINE_NS);
    bufferevent_set_timeouts(session.link, &deadline, &deadline);
    bufferevent_set_max_single_write(session.link, FETCH_LIMIT);
    bufferevent_setcb(session.link, on_input, on_output_empty, on_link_end, &session);
    bufferevent_enable(session.link, EV_READ);
    wire_put_hello(session.output);
    event_base_dispatch(session.base);
    control_close(&session.control);
    launch_signal(&session.launch, SIGHUP);
    workload_deinit(&session.workload);
    return EXIT_SUCCESS;
}
