#include "client/cli/fleet.h"

#include "client/cli/console.h"
#include "client/cli/loop.h"
#include "client/cli/tagger.h"
#include "client/remote/terminal.h"
#include "client/store/failures.h"
#include "common/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/resource.h>

/*
 * Hosts may share an sshd, such as a jump host's, which by default starts to drop logins at ten.
 * So few are begun at a time, and one that is slow gives up its turn: it may be dead.
 */
#define TURNS 8
#define TURN_NS (250 * NS_PER_MS)
#define MOST_ROUNDS 16 /* a longer list gets more turns instead */
#define TICK_NS (50 * NS_PER_MS)
#define DESCRIPTORS_EACH 20
#define DESCRIPTORS_BESIDES 64

enum stage {
    STAGE_QUEUED,
    STAGE_DIALLING,
    STAGE_RECORDING,
    STAGE_ENDED,
    STAGE_CLOSED
};

struct member {
    struct fleet *fleet;
    char *target;
    enum stage stage;
    uint64_t dialled_ns;
    struct remote *remote;
    struct recorder *recorder;
    struct recording state;
    struct error *error;
};

struct fleet {
    const struct remote_options *how;
    const Pb__Start *start;
    struct result *result;
    struct event_base *base;
    struct event *tick;
    struct tagger *tagger; /* NULL unless there is a command's output */
    struct fetch_claims *claims;
    VEC(struct member) members;
    uint32_t streams;
    bool stopping, abandoned;
};

/* Any thread may call it. Most of what one host has to say, the others say too. */
static PRINTF_LIKE(1) void say_once(const char *format, ...)
{
    static GMutex lock;
    static GHashTable *said;
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_mutex_lock(&lock);
    said = said ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (g_hash_table_add(said, text))
        console_notice("%s", text);
    g_mutex_unlock(&lock);
}

static struct error *store_failures(const struct fleet *fleet)
{
    VEC(struct host_failure) failures = {0};
    VEC_FOREACH(member, &fleet->members) {
        if (member->error)
            VEC_PUSH(&failures, {member->target, member->error->message});
    }
    struct error *error = failures_write(fleet->result, failures.items, failures.count);
    VEC_DEINIT(&failures);
    return error;
}

static void on_ended(void *context, struct error *error)
{
    struct member *member = context;
    member->stage = STAGE_ENDED;
    member->error = error;
    event_active(member->fleet->tick, EV_TIMEOUT, 0);
    if (!error)
        return;
    console_error(error_new("%s: %s", member->target, error->message));
    if (member->fleet->result) /* now, in case this process does not see the end */
        console_error(store_failures(member->fleet));
}

static struct error *on_header(void *context, Pb__Header *header, int *journal)
{
    struct member *member = context;
    struct fleet *fleet = member->fleet;
    header->label = bytes_of(member->target);
    if (!fleet->result)
        return NULL;
    TRY(result_add_stream(fleet->result, fleet->streams, journal));
    fleet->streams++;
    return NULL;
}

static void on_begun(void *context, const Pb__Header *header, struct channels *channels)
{
    struct member *member = context;
    if (!channels)
        return;
    channels_send_from(channels, STDIN_FILENO, open("/dev/null", O_RDONLY | O_CLOEXEC));
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        channels_receive_to(channels, (unsigned)fd,
                            tagger_open(member->fleet->tagger, member->target, fd));
}

static void on_notice(void *context, const char *message)
{
    console_notice("%s: %s", ((struct member *)context)->target, message);
}

static void on_dialled(void *context, struct error *error)
{
    struct member *member = context;
    struct fleet *fleet = member->fleet;
    if (error) {
        on_ended(member, error);
        return;
    }
    member->stage = STAGE_RECORDING;
    struct recorder_hooks hooks = {.context = member,
                                   .header = on_header,
                                   .begun = on_begun,
                                   .notice = on_notice,
                                   .ended = on_ended,
                                   .claims = fleet->claims};
    member->recorder =
        recorder_start(fleet->base, member->remote, fleet->result, -1, fleet->start, &hooks);
    event_active(fleet->tick, EV_TIMEOUT, 0);
}

static void dial_more(struct fleet *fleet)
{
    size_t taken = 0, turns = MAX(TURNS, fleet->members.count / MOST_ROUNDS);
    uint64_t now = now_ns();
    VEC_FOREACH(member, &fleet->members) {
        if (member->stage == STAGE_QUEUED && taken < turns) {
            struct remote_options options = *fleet->how;
            options.target = member->target;
            options.notice = say_once;
            member->stage = STAGE_DIALLING;
            member->dialled_ns = now;
            member->remote = remote_dial(fleet->base, &options, on_dialled, member);
        }
        taken += member->stage == STAGE_DIALLING && now - member->dialled_ns < TURN_NS;
    }
}

/* Nothing here waits on a host that has not begun, as all of them may fail at once. */
static void close_member(struct member *member)
{
    if (member->recorder)
        member->state = *recorder_state(member->recorder);
    if (!member->state.headed)
        remote_hang_up(member->remote);
    recorder_destroy(TAKE(member->recorder));
    remote_hang_up(member->remote);
    member->stage = STAGE_CLOSED;
    if (member->state.files.failed)
        console_notice("%s: %u of the files changed there before they could be archived",
                       member->target, member->state.files.failed);
    if (member->state.status && !member->error)
        console_notice("%s: the command ended with status %u", member->target,
                       member->state.status);
}

static void on_tick(int fd, short what, void *context)
{
    struct fleet *fleet = context;
    dial_more(fleet);
    size_t recording = 0, closed = 0, failed = 0;
    uint64_t samples = 0;
    VEC_FOREACH(member, &fleet->members) {
        if (member->stage == STAGE_ENDED)
            close_member(member);
        recording += member->stage == STAGE_RECORDING;
        closed += member->stage == STAGE_CLOSED;
        failed += member->error != NULL;
        samples += (member->recorder ? recorder_state(member->recorder) : &member->state)->samples;
    }
    if (closed == fleet->members.count)
        event_base_loopbreak(fleet->base);
    else if (!fleet->tagger)
        console_progress("Hosts: %zu connecting, %zu recording, %zu done, %zu failed; %" PRIu64
                         " samples (Ctrl-C %s)",
                         fleet->members.count - recording - closed, recording, closed - failed,
                         failed, samples, fleet->stopping ? "again leaves" : "stops");
}

static void on_signal(int number, short what, void *context)
{
    struct fleet *fleet = context;
    if (number == SIGWINCH)
        return;
    if (fleet->stopping && number != SIGHUP) {
        fleet->abandoned = true;
        event_base_loopbreak(fleet->base);
        return;
    }
    fleet->stopping = true;
    VEC_FOREACH(member, &fleet->members) {
        if (member->stage == STAGE_RECORDING) {
            recorder_stop(member->recorder, number);
        } else if (member->stage < STAGE_RECORDING) {
            remote_hang_up(member->remote);
            on_ended(member, error_new("it had not been reached when the recording was stopped"));
        }
    }
}

static struct error *allow_descriptors(size_t hosts)
{
    struct rlimit limit;
    rlim_t needed = hosts * DESCRIPTORS_EACH + DESCRIPTORS_BESIDES;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){needed, limit.rlim_max}) < 0)
        return error_new("%zu hosts need %ju open files, and the hard limit is %ju; raise it, or "
                         "record them in parts",
                         hosts, (uintmax_t)needed, (uintmax_t)limit.rlim_max);
    return NULL;
}

static void sum_up(struct fleet *fleet, bool had_terminal, struct fleet_outcome *outcome)
{
    *outcome = (struct fleet_outcome){.hosts = fleet->members.count, .abandoned = fleet->abandoned};
    VEC_FOREACH(member, &fleet->members) {
        if (member->stage != STAGE_CLOSED)
            close_member(member);
        outcome->recorded += member->state.begun;
        outcome->failed += member->error != NULL;
        if (!outcome->status && member->state.exited)
            outcome->status = member->state.status;
        if (had_terminal && member->error && strstr(member->error->message, "on a terminal"))
            say_once("with --hosts nothing is asked on the terminal");
    }
}

static void fleet_deinit(struct fleet *fleet)
{
    VEC_FOREACH(member, &fleet->members) {
        remote_close(member->remote);
        error_destroy(member->error);
    }
    VEC_DEINIT(&fleet->members);
    fetch_claims_destroy(fleet->claims);
    if (!fleet->abandoned) /* or it could wait for a reader */
        tagger_destroy(fleet->tagger);
    if (fleet->tick)
        event_free(fleet->tick);
    if (fleet->base)
        event_base_free(fleet->base);
}

struct error *fleet_run(char *const *targets, const struct remote_options *how, Pb__Start *start,
                        struct result *result, struct fleet_outcome *outcome)
{
    static Pb__Stdio pipes[] = {PB__STDIO__STDIO_PIPE, PB__STDIO__STDIO_PIPE,
                                PB__STDIO__STDIO_PIPE};
    *outcome = (struct fleet_outcome){0};
    AUTO(fleet_deinit)
    struct fleet fleet = {
        .how = how, .start = start, .result = result, .claims = fetch_claims_create()};
    for (; *targets; targets++)
        VEC_PUSH(&fleet.members, {.fleet = &fleet, .target = *targets});
    TRY(allow_descriptors(fleet.members.count));
    TRY(loop_create(&fleet.base));
    if (start->launch && !start->detach) {
        start->launch->n_stdio = COUNT_OF(pipes);
        start->launch->stdio = pipes;
        TRY(tagger_create(&fleet.tagger));
    }
    bool had_terminal = terminal_available();
    terminal_forgo();
    fleet.tick = event_new(fleet.base, -1, EV_PERSIST, on_tick, &fleet);
    struct timeval tick = timeval_from_ns(TICK_NS);
    event_add(fleet.tick, &tick);
    event_active(fleet.tick, EV_TIMEOUT, 0);
    loop_run(fleet.base, on_signal, &fleet);
    console_progress_clear();
    sum_up(&fleet, had_terminal, outcome);
    return NULL;
}
