#include "agentd/session/session.h"

#include "agentd/session/previous.h"
#include "agentd/session/relay.h"
#include "agentd/session/self.h"
#include "agentd/session/state.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>

/* What it holds lasts until the process ends, which is the quickest way to release it. */
static struct session *session_create(struct places places, int socket)
{
    static struct session session;
    session = (struct session){.places = places,
                               .files = self_prepare(),
                               .base = event_base_new(),
                               .tick_ns = TICK_NS,
                               .farewell = -1,
                               .onward = -1,
                               .launch.terminal = -1};
    if (!session.base)
        errx(EXIT_FAILURE, "cannot create an event loop");
    session.control = (struct control){.base = session.base,
                                       .directory = places.sessions,
                                       .stop = course_stop,
                                       .flush = course_flush,
                                       .adopt = dialogue_adopt,
                                       .context = &session};
    session.tick = event_new(session.base, -1, EV_PERSIST, course_on_tick, &session);
    struct timeval tick = timeval_from_ns(TICK_NS);
    event_add(session.tick, &tick);
    dialogue_open(&session, socket);
    return &session;
}

static void session_close(struct session *session)
{
    /* Only what a detached session has recorded is wanted after its end. */
    if (session->spool && !(session->detached && session->start_unix_ns))
        spool_discard(session->spool);
    control_close(&session->control);
    if (!session->launch.keeper.pid)
        launch_signal(&session->launch, SIGHUP);
    workload_deinit(&session->workload);
}

int session_serve(int socket, int farewell, const char *directory, pid_t login)
{
    struct session *session = session_create(places_for_client(directory), socket);
    session->farewell = farewell;
    session->login = login;
    event_base_dispatch(session->base);
    session_close(session);
    if (session->onward >= 0)
        relay_copy(socket, socket, session->onward);
    return EXIT_SUCCESS;
}

static struct error *run_alone(struct session *session, const Pb__Start *start)
{
    Pb__Start detached = *start;
    detached.detach = true;
    struct error *error = session_begin(session, &detached, &session->status);
    if (!error)
        event_base_dispatch(session->base);
    session_close(session);
    return error ?: session->error;
}

static void prepare_process(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    self_reserve_stdio();
}

struct error *session_stand(const Pb__Start *start, const char *directory, bool *dismissed)
{
    prepare_process();
    TRY(wire_check_session_name(start->session));
    int fd = -1;
    TRY(places_make_standing(directory, &fd));
    previous_set_aside(fd, start->session);
    struct session *session = session_create((struct places){fd, fd}, -1);
    struct error *error = run_alone(session, start);
    *dismissed = session->control.dismissed;
    return error;
}

struct error *session_record(const Pb__Start *start, const char *result, uint32_t *status)
{
    prepare_process();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup3(fd, SHARED_STDIO_FD + fd, O_CLOEXEC);
    struct session *session = session_create(places_for_agent(), -1);
    session->result = result;
    struct error *error = run_alone(session, start);
    *status = error && session->start_unix_ns ? 0 : session->status;
    return error;
}
