/* Stops real programs at arbitrary moments, and compares each stack with eu-stack's. */
#include "tests/unit/agentd/unwind_tracee.h"

#define STOPS 12

static void stop_after_a_moment(pid_t pid)
{
    int status;
    ptrace(PTRACE_CONT, pid, 0, 0);
    usleep(5000 + random_below(50000));
    kill(pid, SIGSTOP);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFSTOPPED(status));
}

/* eu-stack prints return addresses, where the unwinder gives the byte before. */
static bool same_as_eu_stack(const struct tracee *tracee)
{
    AUTO_FREE char *command = xasprintf("DEBUGINFOD_URLS= eu-stack -q -n 0 -1 -p %d", tracee->pid);
    FILE *peer = popen(command, "re"); /* NOLINT(cert-env33-c) */
    size_t count = 0;
    bool same = true;
    for (char line[256]; fgets(line, sizeof(line), peer);) {
        uint64_t address;
        if (sscanf(line, "#%*d %" SCNx64, &address) != 1)
            continue;
        same &=
            count < tracee->output.count && tracee_frame_is(tracee, count, address - (count > 0));
        count++;
    }
    /* It gives up where there is no CFI, and then only the frames that it found can be compared. */
    return pclose(peer) == 0 ? same && count == tracee->output.count : count > 0 && same;
}

static void agrees_with_eu_stack(void **state)
{
    if (geteuid() != 0) {
        print_message("eu-stack attaches to a process that is not its child, so it needs root\n");
        skip();
    }
    for (int stop = 0; stop < STOPS; stop++) {
        struct tracee *tracee = tracee_launch(*state);
        stop_after_a_moment(tracee->pid);
        tracee_read_maps(tracee);
        tracee_unwind(tracee, tracee->pid, sizeof(tracee->stack));
        /* It stays stopped while it changes hands. */
        ptrace(PTRACE_DETACH, tracee->pid, 0, SIGSTOP);
        waitpid(tracee->pid, NULL, WUNTRACED);
        bool right = same_as_eu_stack(tracee) && tracee->output.end == END(WHOLE);
        kill(tracee->pid, SIGKILL);
        waitpid(tracee->pid, NULL, 0);
        if (!right)
            tracee_print_stack(tracee);
        tracee_destroy(tracee);
        assert_true(right);
    }
}

#define PROGRAM(...)                                                                               \
    {                                                                                              \
        (const char *[]){__VA_ARGS__}[0], agrees_with_eu_stack, NULL, NULL, (const char *[])       \
        {                                                                                          \
            __VA_ARGS__, NULL                                                                      \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROGRAM("bash", "-c", "f() { (($1)) && f $(($1 - 1)); }; while :; do f 5; done"),
        PROGRAM("perl", "-e", "my %h; $h{rand 999} = join ',', sort map {time . $_} 1..9 while 1"),
        PROGRAM("/usr/bin/python3", "-c",
                "import json, re\n"
                "while True: re.findall('[0-9]+', json.dumps(sorted(range(99), key=str)))"),
        PROGRAM("sqlite3", ":memory:",
                "with recursive n(i) as (values(1) union select i % 9999999 + 1 from n) "
                "select sum(length(printf('%x', i))) from n"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
