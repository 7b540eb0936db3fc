#include "client/view/check.h"
#include "client/cli/console.h"
#include "client/cli/reading.h"
#include "client/cli/recording.h"
#include "client/cli/target.h"
#include "client/cli/values.h"
#include "client/store/temporary.h"

static struct {
    char *pid, *format;
} given;

static const GOptionEntry check_options[] = {
    OPTION_VALUE("pid", 'p', &given.pid, "PID", "answer for this process"),
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "text (default) or json"),
    G_OPTION_ENTRY_NULL,
};

static struct error *prove(struct checkup *checkup, struct result *result, struct reading *reading)
{
    const struct profile *profile = &reading->profile;
    TRY(profile_load(result, &reading->profile));
    checkup->engine = profile->streams.items[0].header->engine;
    checkup->notices = profile->streams.items[0].notices.items;
    checkup->notice_count = profile->streams.items[0].notices.count;
    if (g_str_equal(checkup->engine, "proc"))
        return error_new("no engine may take samples, so a recording has only the threads' times");
    TRY(names_finalize(result, profile, &(struct finalize_options){0}, &reading->names));
    return proof_judge(&checkup->proof, &(struct query){profile, reading->names, &reading->filter});
}

/* Takes over the error, which is the recording's. Returns the exit status. */
static int conclude(struct checkup *checkup, struct result *result, struct error *error,
                    enum format format)
{
    AUTO(reading_deinit) struct reading reading = {0};
    if (!error)
        error = prove(checkup, result, &reading);
    checkup->proof_failure = error ? error->message : NULL;
    view_check(checkup, format, stdout);
    int status = checkup_passed(checkup) ? STATUS_DONE : STATUS_VERDICT;
    error_destroy(error);
    return status;
}

static struct error *run_check(struct invocation *invocation)
{
    static const char *const formats[] = {"text", "json", NULL};
    struct remote_options target;
    size_t json;
    uint64_t pid = 0;
    TRY(target_options_read(invocation->operands[0], &target));
    TRY(parse_choice("--format", given.format, formats, &json));
    if (given.pid)
        TRY(parse_number("-p", given.pid, 1, INT32_MAX, &pid));
    Pb__Start start = PB__START__INIT;
    start.check = true;
    start.check_pid = (uint32_t)pid;

    AUTO(temporary_deinit) struct temporary temporary;
    TRY(temporary_create(&temporary));
    struct recording_outcome outcome;
    struct error *error = recording_run(&target, &start, &temporary.result, &outcome);
    Pb__Survey *survey = outcome.state.survey;
    if (outcome.interrupted) {
        invocation->status = STATUS_INTERRUPTED;
    } else if (survey && survey->host) {
        g_autofree char *words = target_spell(&target);
        struct checkup checkup = {.survey = survey, .target = words, .engine = survey->engine};
        invocation->status =
            conclude(&checkup, &temporary.result, TAKE(error), json ? FORMAT_JSON : FORMAT_TEXT);
    } else if (!error) {
        error = error_new("the agent did not say what works; use one of this release");
    }
    pb__survey__free_unpacked(survey, NULL);
    return error;
}

const struct command check_command = {
    .name = "check",
    .usage = "[TARGET] [options]",
    .summary = "say what works on a target, and how to get more",
    .details = "It tries each engine and analysis, and then profiles a built-in workload whose\n"
               "split is known. It changes no setting and leaves no result. The exit status is 1\n"
               "if that profile is wrong or missing, or if the process of -p is out of reach.\n",
    .examples = "sonde check user@host\n"
                "sonde check user@host -p 4711\n"
                "sonde check --via 'docker exec -i NAME' --format json\n",
    .options = {check_options, target_options},
    .max_operands = 1,
    .run = run_check,
};
