#include "client/cli/console.h"
#include "client/cli/fetch.h"
#include "client/cli/target.h"
#include "client/cli/values.h"
#include "client/remote/request.h"
#include "client/view/table.h"

static struct {
    char *session, *text, *format, *output;
    gboolean keep, no_finalize, quiet;
} given;

static const GOptionEntry session_options[] = {
    OPTION_VALUE("session", 0, &given.session, "NAME",
                 "which one; not needed if there is only one"),
    OPTION_VALUE("text", 0, &given.text, "TEXT", "what a mark says"),
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "of the list: text (default), csv or json"),
    OPTION_VALUE("output", 'o', &given.output, "RESULT",
                 "where to fetch to; an earlier fetch's result is brought up to date"),
    OPTION_FLAG("keep", 0, &given.keep, "leave an ended session on the target after fetching it"),
    OPTION_FLAG("no-finalize", 0, &given.no_finalize, "fetch, but leave the naming for later"),
    OPTION_FLAG("quiet", 'q', &given.quiet, "print no summary and no notices"),
    G_OPTION_ENTRY_NULL,
};

/* In the order of Pb__Action and of Pb__SessionState. A fetch begins with a flush. */
static const char *const actions[] = {"list", "pause",  "resume", "mark",
                                      "stop", "remove", "fetch",  NULL};
static const char *const outcomes[] = {"",           "is paused",   "is recording",
                                       "has a mark", "has stopped", "is removed"};
static const char *const states[] = {"not answering", "recording", "paused",     "finishing",
                                     "link lost",     "finished",  "interrupted"};

static void print_list(const Pb__Sessions *list, enum format format)
{
    static const struct column columns[] = {
        {"session", "Session", COLUMN_TEXT},
        {"state", "State", COLUMN_TEXT},
        {"elapsed_s", "Elapsed", COLUMN_DURATION},
        {"agent_pid", "Agent", COLUMN_COUNT},
        {"spool_bytes", "Spooled", COLUMN_COUNT},
        {"keep_last_s", NULL, COLUMN_DURATION},
        {"what", "What", COLUMN_TEXT},
    };
    if (format == FORMAT_TEXT && !list->n_sessions) {
        console_notice("this user has no session on the target");
        return;
    }
    struct table table = table_begin(stdout, format, columns, COUNT_OF(columns));
    for (size_t i = 0; i < list->n_sessions; i++) {
        const Pb__Session *session = list->sessions[i];
        AUTO_FREE char *subject = bytes_to_string(session->subject);
        unsigned state = (unsigned)session->state;
        table_add(&table, (struct cell[]){{.text = session->name},
                                          {.text = states[state < COUNT_OF(states) ? state : 0]},
                                          {.decimal = (double)session->elapsed_us / 1e6},
                                          {.count = session->pid},
                                          {.count = session->spool_bytes},
                                          {.decimal = (double)session->keep_us / 1e6},
                                          {.text = subject}});
    }
    table_end(&table);
}

static struct error *read_order(const char *word, Pb__Control *order)
{
    size_t action;
    TRY(parse_choice("the action", word, actions, &action));
    order->action = (Pb__Action)action;
    if (given.session) {
        TRY(wire_check_session_name(given.session));
        order->session = given.session;
    }
    if (given.text && order->action != PB__ACTION__ACTION_MARK)
        return error_new("--text is for `sonde session mark`");
    bool fetches = order->action == PB__ACTION__ACTION_FLUSH ||
                   (order->action == PB__ACTION__ACTION_STOP && given.output);
    if (!fetches && (given.output || given.keep || given.no_finalize))
        return error_new(
            "-o, --keep and --no-finalize are for `sonde session fetch`, or `stop -o`");
    order->text = bytes_of(given.text ?: "mark");
    if (order->text.len > MARK_LIMIT)
        return error_new("--text is too long; a mark holds %d bytes", MARK_LIMIT);
    return NULL;
}

static struct error *run_session(struct invocation *invocation)
{
    Pb__Control order = PB__CONTROL__INIT;
    struct remote_options target;
    size_t format;
    TRY(read_order(invocation->operands[0], &order));
    TRY(parse_choice("--format", given.format, format_names, &format));
    TRY(target_options_read(invocation->operands[1], &target));
    if (given.quiet)
        console_be_quiet();
    struct fetch_options fetch = {order.session, given.output, given.keep, !given.no_finalize,
                                  given.quiet};
    if (order.action == PB__ACTION__ACTION_FLUSH)
        return fetch_run(&target, &fetch, &invocation->status);

    AUTO(request_deinit) struct request request = {0};
    TRY(request_run(&request, &target, MESSAGE(CONTROL, .control = &order),
                    PB__MESSAGE__KIND_SESSIONS));
    const Pb__Sessions *list = request.answer->sessions;
    if (order.action == PB__ACTION__ACTION_LIST || given.format)
        print_list(list, (enum format)format);
    else if (list->n_sessions)
        console_notice("session %s %s, at %.1f s", list->sessions[0]->name, outcomes[order.action],
                       (double)list->sessions[0]->elapsed_us / 1e6);
    if (!given.output || !list->n_sessions)
        return NULL;
    fetch.session = list->sessions[0]->name;
    return fetch_run(&target, &fetch, &invocation->status);
}

const struct command session_command = {
    .name = "session",
    .usage = "list|pause|resume|mark|stop|fetch|remove [TARGET] [--session NAME] [-o RESULT]",
    .summary = "list, steer and fetch the recordings on a target",
    .details =
        "It sees the sessions of the user that it reaches the target as. It returns once the\n"
        "order has taken effect. After `stop`, a launched command runs on unless it was\n"
        "recorded with --kill. `fetch` gets what a detached session or a flight recorder has\n"
        "so far; once it has got all of one that has ended, the target's copy is removed.\n",
    .examples = "sonde record user@host -p 4711 --paused --session load &\n"
                "sonde session resume user@host --session load\n"
                "sonde session mark user@host --text 'cache is warm'\n"
                "sonde session stop user@host\n"
                "sonde session fetch user@host --session night -o night.sonde\n",
    .options = {session_options, target_options},
    .min_operands = 1,
    .max_operands = 2,
    .run = run_session,
};
