#include "client/cli/command.h"
#include "client/cli/console.h"
#include "client/cli/control.h"
#include "client/cli/events.h"
#include "client/cli/fallback.h"
#include "client/cli/fleet.h"
#include "client/cli/host_list.h"
#include "client/cli/overview.h"
#include "client/cli/repeat.h"
#include "client/cli/target.h"
#include "client/cli/values.h"
#include "client/cli/what.h"

#define LONGEST_PERIOD (UINT64_C(1) << 40)

static struct {
    char *output, *frequency, *period, *engine, *hosts;
    gboolean no_waits, native, slow_syscalls, no_finalize, best_effort, quiet;
} given;

static const GOptionEntry record_options[] = {
    OPTION_VALUE("output", 'o', &given.output, "RESULT",
                 "where to put it (default: the next free r000.sonde)"),
    OPTION_VALUE("frequency", 'F', &given.frequency, "HZ",
                 "samples a second (default: 999; less with ptrace)"),
    OPTION_VALUE("period", 0, &given.period, "N",
                 "sample each event once in N (default: at a rate)"),
    OPTION_VALUE("engine", 0, &given.engine, "ENGINE", "auto, pmu, cpu-clock or ptrace"),
    OPTION_FLAG("no-waits", 0, &given.no_waits, "record only time on a CPU"),
    OPTION_FLAG("native", 0, &given.native, "only native frames: profile an interpreter itself"),
    OPTION_FLAG(
        "slow-syscalls", 0, &given.slow_syscalls,
        "RHEL 6 and 7, as root: get the callers of system calls by slowing all on the host"),
    OPTION_FLAG("no-finalize", 0, &given.no_finalize,
                "archive the binaries, but leave the naming for later"),
    OPTION_VALUE("hosts", 0, &given.hosts, "FILE", "instead of TARGET: all in this list, at once"),
    OPTION_FLAG("best-effort", 0, &given.best_effort,
                "run the command and return its status even if profiling fails"),
    OPTION_FLAG("quiet", 'q', &given.quiet, "print nothing but errors"),
    G_OPTION_ENTRY_NULL,
};

static struct error *parse_sampling(Pb__Start *start)
{
    static const char *const engines[] = {"auto", "pmu", "cpu-clock", "ptrace", NULL};
    size_t engine;
    TRY(parse_choice("--engine", given.engine, engines, &engine));
    start->engine = engine ? (char *)engines[engine] : "";

    uint64_t frequency = 0;
    if (given.frequency)
        TRY(parse_number("-F", given.frequency, 1, HIGHEST_FREQUENCY, &frequency));
    start->frequency = (uint32_t)frequency;
    start->slow_syscalls = given.slow_syscalls;
    start->no_waits = given.no_waits;
    start->native = given.native;
    TRY(events_read(start));
    if (given.period && !start->n_events && !*start->analysis)
        return error_new(
            "--period is for events; name one with -e, or set CPU time's rate with -F");
    if (given.period)
        TRY(parse_number("--period", given.period, 1, LONGEST_PERIOD, &start->period));
    return NULL;
}

static struct error *conclude(struct result *result)
{
    if (given.no_finalize) {
        console_notice("recorded %s; `sonde report %s` finalizes and shows it", result->path,
                       result->path);
        return NULL;
    }
    console_catch_interrupt();
    return overview_finalize(result, given.quiet ? NULL : stderr);
}

static struct error *detach(const struct remote_options *target, Pb__Start *start,
                            struct invocation *invocation)
{
    struct recording_outcome outcome;
    struct error *error = recording_run(target, start, NULL, &outcome);
    if (error && outcome.state.exited)
        invocation->failure = (int)outcome.state.status;
    TRY(error);
    if (outcome.abandoned) {
        invocation->status = STATUS_INTERRUPTED;
        return NULL;
    }
    TRY(wire_check_session_name(outcome.state.session));
    g_autofree char *words = target_spell(target);
    g_autofree char *sudo =
        target->sudo_user ? g_strconcat(" --sudo-user ", target->sudo_user, NULL) : g_strdup("");
    console_notice("session %s is recording; `sonde session fetch%s%s --session %s` gets its "
                   "samples so far, and `stop` ends it",
                   outcome.state.session, words, sudo, outcome.state.session);
    if (!*start->session)
        puts(outcome.state.session);
    return NULL;
}

static struct error *leave_early(const struct result *result, struct invocation *invocation)
{
    if (result->path)
        console_notice("left early; what was recorded is kept in %s", result->path);
    invocation->status = STATUS_INTERRUPTED;
    return NULL;
}

static struct error *record_one(uint32_t runs, const struct remote_options *target,
                                Pb__Start *start, struct recording_outcome *outcome,
                                struct invocation *invocation)
{
    AUTO(result_deinit) struct result result = {0};
    TRY(result_create(given.output, &result));
    struct error *error = repeat_run(runs, target, start, &result, outcome);
    if (error && outcome->state.exited && !outcome->state.headed)
        invocation->failure = (int)outcome->state.status;
    if (outcome->state.begun)
        error = error_advise(error, "what was recorded is kept in %s", result.path);
    else
        result_discard(&result);
    TRY(error);
    if (outcome->abandoned)
        return leave_early(&result, invocation);
    invocation->status = start->launch ? (int)outcome->state.status : STATUS_DONE;
    if (outcome->state.files.failed)
        console_notice("%u of the files changed on the target before they could be archived",
                       outcome->state.files.failed);
    return conclude(&result);
}

static struct error *record_at_best(const struct remote_options *target, Pb__Start *start,
                                    struct invocation *invocation)
{
    g_autofree char *keeper = start->launch->keeper = g_uuid_string_random();
    struct recording_outcome outcome = {0};
    struct error *error = record_one(1, target, start, &outcome, invocation);
    if (!error)
        return NULL;
    console_error(error);
    uint32_t status = outcome.state.status;
    if (!outcome.state.exited)
        TRY(fallback_run(target, start->launch, &outcome, &status));
    invocation->status = (int)status;
    return NULL;
}

static struct error *record_many(char **hosts, const struct remote_options *how, Pb__Start *start,
                                 struct invocation *invocation)
{
    AUTO(result_deinit) struct result result = {0};
    if (!start->detach)
        TRY(result_create(given.output, &result));
    struct fleet_outcome outcome;
    struct error *error = fleet_run(hosts, how, start, start->detach ? NULL : &result, &outcome);
    if (!outcome.recorded)
        result_discard(&result);
    TRY(error);
    if (outcome.abandoned)
        return leave_early(&result, invocation);
    if (!outcome.recorded) {
        invocation->failure = (int)outcome.status ?: invocation->failure;
        return error_new("no host could be recorded");
    }
    int shortfall = start->launch ? STATUS_LAUNCHER_ERROR : STATUS_VERDICT;
    invocation->status = (int)outcome.status ?: outcome.failed ? shortfall : STATUS_DONE;
    if (outcome.failed)
        console_notice("%zu of the %zu hosts failed", outcome.failed, outcome.hosts);
    if (!start->detach)
        return conclude(&result);
    console_notice("session %s is recording; `sonde session fetch HOST --session %s` gets a "
                   "host's samples so far",
                   start->session, start->session);
    return NULL;
}

static struct error *check_combination(const Pb__Start *start, uint32_t runs)
{
    if (start->detach && given.output)
        return error_new("--detach makes no result yet; give -o to `sonde session fetch`");
    if (given.hosts && runs > 1)
        return error_new("--repeat is for one target; record the hosts several times, and give "
                         "`sonde diff` all the results");
    if (given.hosts && start->detach && !*start->session)
        return error_new(
            "the sessions of --hosts need a name to be fetched by; add --session NAME");
    if (given.best_effort && start->launch && (given.hosts || start->detach || runs > 1))
        return error_new("--best-effort runs one command once and waits for it; leave out %s",
                         given.hosts     ? "--hosts"
                         : start->detach ? "--detach"
                                         : "--repeat");
    return NULL;
}

static struct error *read_hosts(char *operand, char ***hosts, struct remote_options *target)
{
    if (!given.hosts)
        return target_options_read(operand, target);
    if (operand)
        return error_new("%s and --hosts each name targets; give one of them", operand);
    TRY(host_list_read(given.hosts, hosts));
    return target_options_read(**hosts, target);
}

static struct error *run_record(struct invocation *invocation)
{
    if (given.quiet)
        console_be_quiet();
    AUTO(what_deinit) struct what what = {0};
    Pb__Start start = PB__START__INIT;
    struct remote_options target;
    g_auto(GStrv) hosts = NULL;
    TRY(read_hosts(invocation->operands[0], &hosts, &target));
    TRY(what_read(&what, invocation->launch, &start));
    TRY(parse_sampling(&start));
    TRY(control_read(&target, &start));
    uint32_t runs;
    TRY(repeat_read(&start, &runs));
    TRY(check_combination(&start, runs));
    if (given.best_effort && start.launch)
        return record_at_best(&target, &start, invocation);

    struct recording_outcome outcome;
    struct error *error = hosts          ? record_many(hosts, &target, &start, invocation)
                          : start.detach ? detach(&target, &start, invocation)
                                         : record_one(runs, &target, &start, &outcome, invocation);
    if (given.best_effort) {
        invocation->failure = STATUS_DONE;
        invocation->status = invocation->status == STATUS_VERDICT ? 0 : invocation->status;
    }
    return error;
}

const struct command record_command = {
    .name = "record",
    .usage = "[TARGET] [options] (-p PID | --name PROGRAM | --cgroup PATH | -a | -- COMMAND...)",
    .summary = "profile a process, here or over SSH, and print its hottest functions",
    .details = "TARGET is [user@]host[:port], ssh://... or an alias from the SSH configuration;\n"
               "left out, it is this machine. Child processes are followed. Ctrl-C ends the\n"
               "recording and keeps it. With a command, the exit status is the command's, or 125\n"
               "if Sonde itself failed.\n",
    .examples = "sonde record user@host -p 4711 -d 30\n"
                "sonde record user@host --cwd /srv/app -- ./server --port 80\n"
                "sonde record --via 'kubectl exec -i POD --' -p 1 -d 10\n"
                "sonde record user@host -p 4711 -d 10 -e cache-misses,page-faults\n"
                "sonde record user@host -a --detach --session night --keep-last 10m\n"
                "sonde record --hosts web.txt --name nginx -d 30\n"
                "sonde record -o build.sonde -- make -j8\n",
    .options = {what_options, record_options, repeat_options, event_options, control_options,
                target_options},
    .max_operands = 1,
    .launches = true,
    .run = run_record,
};
