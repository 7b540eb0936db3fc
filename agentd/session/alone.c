#include "agentd/session/alone.h"

#include "agentd/session/session.h"
#include "common/clock.h"
#include "common/message.h"
#include "common/quantity.h"
#include "common/vec.h"

#include <getopt.h>
#include <stdio.h>

#define STATUS_ERROR 2
#define STATUS_LAUNCHER_ERROR 125

struct request {
    Pb__Start start;
    Pb__Launch launch;
    const char *result;
    struct keeping_words keeping;
    VEC(uint32_t) pids;
    VEC(char *) triggers;
    VEC(ProtobufCBinaryData) command;
};

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'},
    {"pid", required_argument, NULL, 'p'},
    {"name", required_argument, NULL, 'n'},
    {"cgroup", required_argument, NULL, 'c'},
    {"all", no_argument, NULL, 'a'},
    {"no-children", no_argument, NULL, 'C'},
    {"duration", required_argument, NULL, 'd'},
    {"frequency", required_argument, NULL, 'F'},
    {"engine", required_argument, NULL, 'E'},
    {"no-waits", no_argument, NULL, 'W'},
    {"native", no_argument, NULL, 'N'},
    {"kill", no_argument, NULL, 'k'},
    {"session", required_argument, NULL, 's'},
    {"max-size", required_argument, NULL, 'm'},
    {"keep-last", required_argument, NULL, 'l'},
    {"trigger", required_argument, NULL, 't'},
    {NULL, 0, NULL, 0},
};

static struct error *parse_pids(struct request *request, char *list)
{
    for (const char *word; (word = strsep(&list, ", \t\n"));) {
        uint32_t pid = 0;
        if (!*word)
            continue;
        TRY(parse_count("-p", word, INT32_MAX, &pid));
        VEC_PUSH(&request->pids, pid);
    }
    return NULL;
}

static struct error *parse_length(const char *text, uint64_t *us)
{
    uint64_t ns = 0;
    TRY(parse_duration("-d", text, &ns));
    *us = ns / NS_PER_US;
    return *us ? NULL : error_new("-d must be more than 0; leave it out to record until Ctrl-C");
}

static void take_plain_option(struct request *request, int letter)
{
    Pb__Start *start = &request->start;
    start->system |= letter == 'a';
    start->no_children |= letter == 'C';
    start->no_waits |= letter == 'W';
    start->native |= letter == 'N';
    start->kill |= letter == 'k';
    if (letter == 'n' || letter == 'c')
        *(letter == 'n' ? &start->name : &start->cgroup) = bytes_of(optarg);
    if (letter == 'm' || letter == 'l')
        *(letter == 'm' ? &request->keeping.max_size : &request->keeping.keep_last) = optarg;
    if (letter == 'E')
        start->engine = strcmp(optarg, "auto") == 0 ? "" : optarg;
    if (letter == 's')
        start->session = optarg;
    if (letter == 'o')
        request->result = optarg;
    if (letter == 't')
        VEC_PUSH(&request->triggers, optarg);
}

static struct error *parse_options(struct request *request, int argc, char **argv)
{
    opterr = 0;
    for (int letter; (letter = getopt_long(argc, argv, "+o:p:ad:F:", options, NULL)) != -1;) {
        if (letter == '?')
            return error_new("'%s' is unknown or lacks its value; see `sonde-agentd --help`",
                             argv[optind - 1]);
        if (letter == 'p')
            TRY(parse_pids(request, optarg));
        if (letter == 'd')
            TRY(parse_length(optarg, &request->start.duration_us));
        if (letter == 'F')
            TRY(parse_count("-F", optarg, HIGHEST_FREQUENCY, &request->start.frequency));
        take_plain_option(request, letter);
    }
    return optind == argc
               ? NULL
               : error_new("'%s' is not an option; a command comes last, after `--`", argv[optind]);
}

static struct error *complete(struct request *request, bool stands)
{
    Pb__Start *start = &request->start;
    start->n_pids = request->pids.count;
    start->pids = request->pids.items;
    if (request->command.count) {
        pb__launch__init(start->launch = &request->launch);
        request->launch.n_arguments = request->command.count;
        request->launch.arguments = request->command.items;
    }
    if (!!start->launch + !!start->n_pids + !!start->name.len + !!start->cgroup.len +
            start->system !=
        1)
        return error_new("there is not one thing to profile; choose one of -p PID, --name PROGRAM, "
                         "--cgroup PATH, -a and -- COMMAND");
    VEC_PUSH(&request->triggers, NULL);
    request->keeping.triggers = request->triggers.items;
    TRY(parse_keeping(&request->keeping, start));
    if (stands && (!start->keep_us || !*start->session || request->result))
        return error_new("`stand` keeps a flight recording; give --session and --keep-last, and "
                         "no -o");
    if (!stands && start->keep_us)
        return error_new("`record` keeps everything; for a flight recording use `stand`");
    return stands || request->result ? NULL : error_new("there is no place to record to; give -o");
}

int alone_main(const char *directory, int argc, char **argv)
{
    static struct request request = {.start = PB__START__INIT};
    int count = 1;
    while (count < argc && strcmp(argv[count], "--") != 0)
        count++;
    for (int i = count + 1; i < argc; i++)
        VEC_PUSH(&request.command, bytes_of(argv[i]));
    uint32_t status = 0;
    struct error *error = parse_options(&request, count, argv) ?: complete(&request, directory);
    if (!error)
        error = directory ? session_stand(&request.start, directory, &(bool){false})
                          : session_record(&request.start, request.result, &status);
    if (!error)
        return (int)status;
    (void)fprintf(stderr, "sonde-agentd: %s\n", error->message);
    error_destroy(error);
    return status ? (int)status : count < argc ? STATUS_LAUNCHER_ERROR : STATUS_ERROR;
}
