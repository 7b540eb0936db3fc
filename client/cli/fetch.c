#include "client/cli/fetch.h"

#include "client/cli/command.h"
#include "client/cli/console.h"
#include "client/cli/overview.h"
#include "client/cli/recording.h"
#include "client/store/sequel.h"

#include <inttypes.h>

static void describe(const struct result *result, const struct recording *state)
{
    console_notice("fetched %" PRIu64 " new samples into %s%s", state->samples, result->path,
                   state->ongoing ? "; the session is still recording" : "");
    if (state->files.failed)
        console_notice("%u of the files are no longer on the target; `sonde finalize %s "
                       "--search-dir DIR` takes copies",
                       state->files.failed, result->path);
    if (state->exited)
        console_notice("the command has ended with status %u", state->status);
    if (state->has_output)
        console_notice("the last of what the command printed is in %s/output", result->path);
}

struct error *fetch_run(const struct remote_options *target, const struct fetch_options *options,
                        int *status)
{
    Pb__Retrieve request = PB__RETRIEVE__INIT;
    request.session = options->session;
    request.keep = options->keep;
    Pb__Start start = PB__START__INIT;
    start.retrieve = &request;
    AUTO(result_deinit) struct result result = {0};
    bool is_new = !options->output || access(options->output, F_OK) < 0;
    if (!is_new && !g_file_test(options->output, G_FILE_TEST_IS_DIR))
        return error_new("%s exists, and is not a result's directory; give -o a new name",
                         options->output);
    TRY(is_new ? result_create(options->output, &result) : result_open(options->output, &result));
    struct sequel earlier = sequel_describe(&result);
    if (!*request.session)
        request.session = earlier.session;

    struct recording_outcome outcome;
    struct error *error = recording_run(target, &start, &result, &outcome);
    if (error && !outcome.state.begun && outcome.state.status == FAILURE_NO_SESSION &&
        earlier.complete && g_str_equal(request.session, earlier.session)) {
        error_destroy(error);
        console_notice("%s already has all of the session, which has ended", result.path);
        return NULL;
    }
    if (!outcome.state.begun && is_new)
        result_discard(&result);
    else if (outcome.state.begun)
        error = error_advise(error, "fetching to %s again goes on from there", result.path);
    TRY(error);
    if (outcome.abandoned) {
        *status = STATUS_INTERRUPTED;
        return NULL;
    }
    describe(&result, &outcome.state);
    if (!options->finalize)
        return NULL;
    console_catch_interrupt();
    return overview_finalize(&result, options->quiet ? NULL : stderr);
}
