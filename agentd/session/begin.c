/* Starts a session: takes its name, prepares its spool and its command, and wires the stages. */
#include "agentd/host/facts.h"
#include "agentd/serve/check/survey.h"
#include "agentd/serve/tasks/instrument.h"
#include "agentd/session/event_lookup.h"
#include "agentd/session/keepsake.h"
#include "agentd/session/rendezvous.h"
#include "agentd/session/self.h"
#include "agentd/session/state.h"

#include <errno.h>
#include <fcntl.h>

#define DEFAULT_FREQUENCY 999
#define FLIGHT_FREQUENCY 49

static struct error *prepare_spool(struct session *session, const Pb__Start *start)
{
    bool at_once = start->detach || start->keep_us;
    if (!session->result && !(session->control.name && (at_once || start->linger_us)))
        return NULL;
    AUTO_FREE char *name = session->result ? NULL : rendezvous_spool_name(session->control.name);
    uint64_t usual_limit = session->result ? UINT64_MAX : SPOOL_DEFAULT_LIMIT;
    session->spool = spool_create(
        &(struct spool_setup){.parent = session->result ? AT_FDCWD : session->places.sessions,
                              .name = session->result ?: name,
                              .limit = start->max_size ?: usual_limit,
                              .keep_us = start->keep_us,
                              .is_result = session->result});
    session->vault = vault_create(session->spool);
    struct error *error = at_once ? spool_open(session->spool) : NULL;
    if (session->result)
        return error_advise(error, "%s",
                            error && error->code == EEXIST
                                ? "a result is never overwritten, so choose another name with -o"
                                : "choose another place with -o");
    return error_advise(error_wrap(error, "cannot spool on the target"),
                        "make room there, or set TMPDIR there to another disk");
}

static struct error *prepare_command(struct session *session, const Pb__Start *start,
                                     struct pipeline_setup *setup)
{
    Pb__Launch launch = *start->launch;
    Pb__Stdio own[] = {PB__STDIO__STDIO_INHERITED, PB__STDIO__STDIO_INHERITED,
                       PB__STDIO__STDIO_INHERITED};
    if (start->detach) {
        launch.n_stdio = COUNT_OF(own);
        launch.stdio = own;
    }
    if (start->detach && !session->result)
        TRY(keepsake_create(session->base, spool_directory(session->spool), &session->keepsake));
    const Pb__Launch *request =
        start->count_only
            ? &launch
            : instrument_launch(&launch, session->places.own, session->login, &setup->task_area);
    session->channels = channels_create(session->base, session->tether.output,
                                        (struct channel_hooks){session, course_advance, NULL});
    course_watch_child(session);
    TRY(launch_prepare(&session->launch, request, session->channels, &session->files,
                       session->login, !start->count_only && !start->native));
    setup->sweeper = &session->launch.sweeper;
    VEC_PUSH(&setup->plan.scope.pids, (uint32_t)session->launch.pid);
    return NULL;
}

static struct error *prepare_delivery(struct session *session, const Pb__Start *start,
                                      struct pipeline_setup *setup)
{
    setup->outbox = session->outbox = outbox_create(start->stream, session->output);
    outbox_hold(session->outbox, true);
    struct archive_setup archive = {.directory = session->places.own,
                                    .outbox = session->outbox,
                                    .vault = session->vault,
                                    .copies = start->detach || start->keep_us,
                                    .identified = course_advance,
                                    .context = session};
    TRY(worker_start(session->base, &archive.worker));
    setup->archive = session->archive = archive_create(&archive);
    session->chunks = chunks_create(archive.worker, session->places.own, session->output);
    return NULL;
}

static struct pipeline_setup plan_pipeline(struct session *session, const Pb__Start *start,
                                           uint32_t cpus)
{
    uint32_t usual = start->keep_us ? FLIGHT_FREQUENCY : DEFAULT_FREQUENCY;
    return (struct pipeline_setup){
        .plan = {.name = start->engine,
                 .events = &session->events,
                 .frequency = start->frequency ?: usual,
                 .default_rate = !start->frequency && !start->period,
                 .frugal = start->keep_us && start->frequency <= FLIGHT_FREQUENCY,
                 .slow_syscalls = start->slow_syscalls},
        .waits = !start->no_waits,
        .native = start->native,
        .snapshot = start->snapshot,
        .cpus = cpus,
        .directory = session->places.own,
        .task_area = -1,
        .paused = start->paused,
        .windowed = start->keep_us,
        .triggers = &session->triggers,
        .measure = self_measure,
    };
}

/* Sends the header, and gives it to the spool. */
static void announce(struct session *session, const Pb__Start *start, Pb__Header *header)
{
    header->agent_version = SONDE_VERSION;
    header->analysis = start->analysis;
    header->n_notices = session->events.notices.count;
    header->notices = session->events.notices.items;
    header->session = session->control.name ?: "";
    header->subject = bytes_of(session->control.subject);
    header->keep_us = start->keep_us;
    header->duration_us = start->duration_us;
    if (start->launch) {
        header->n_command = start->launch->n_arguments;
        header->command = start->launch->arguments;
    }
    if (session->spool)
        spool_set_header(session->spool, header);
    const char *warning = start->detach ? places_logout_warning() : NULL;
    if (warning) {
        VEC_PUSH(&session->events.notices, xstrdup(warning));
        header->n_notices = session->events.notices.count;
        header->notices = session->events.notices.items;
    }
    wire_put(session->output, MESSAGE(HEADER, .header = header));
    session->start_unix_ns = header->start_unix_ns;
}

static struct error *begin(struct session *session, const Pb__Start *start, uint32_t *status)
{
    TRY(event_lookup(&session->events, start, session->output));
    if (session->events.unknown.count)
        return NULL;
    struct facts facts;
    facts_read(&facts);
    struct pipeline_setup setup = plan_pipeline(session, start, facts.host.cpus);
    TRY(scope_resolve(start, &setup.plan.scope));
    session->detached = start->detach;
    /* Before any fork: whatever holds these keeps the client, or its sshd, waiting. */
    for (int fd = STDERR_FILENO; start->detach && session->linked && fd < SHARED_STDIO_FD + 3;
         fd = MAX(fd + 1, SHARED_STDIO_FD))
        self_nullify(fd);
    TRY(control_listen(&session->control, start));
    TRY(prepare_spool(session, start));
    if (start->launch)
        TRY(prepare_command(session, start, &setup));
    TRY(prepare_delivery(session, start, &setup));
    triggers_arm(&session->triggers, start);

    Pb__Header header = PB__HEADER__INIT;
    header.host = &facts.host;
    header.n_pids = setup.plan.scope.pids.count;
    header.pids = setup.plan.scope.pids.items;
    TRY(start->count_only ? counting_start(&setup, &header, &session->counting)
                          : pipeline_start(&setup, &header, &session->pipeline));
    if (start->launch)
        TRY(launch_release(&session->launch, start->launch, status));
    if (start->detach && !session->result)
        (void)!chdir("/"); /* or it would keep the login's file system busy */
    announce(session, start, &header);
    TRY(tether_connect(&session->tether, session->output, 0));
    session->linger_ns = session->spool ? start->linger_us * NS_PER_US : 0;
    course_begin(session, start);
    return NULL;
}

struct error *session_begin(struct session *session, const Pb__Start *start, uint32_t *status)
{
    if ((start->count_only || start->snapshot) && (start->detach || start->keep_us))
        return error_new("the client asked to spool what is not a recording");
    if (!start->check)
        return begin(session, start, status);
    TRY(survey_send(start->check_pid, session->output));
    TRY(workload_prepare(&session->workload));
    static Pb__Start proof = PB__START__INIT;
    proof.n_pids = 1;
    proof.pids = &session->workload.pid;
    TRY(begin(session, &proof, status));
    workload_release(&session->workload);
    return NULL;
}
