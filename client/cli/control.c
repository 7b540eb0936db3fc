#include "client/cli/control.h"

#include "client/cli/console.h"
#include "client/cli/values.h"
#include "common/clock.h"

#define USUAL_LINGER_NS (120 * NS_PER_S)

static struct {
    gboolean paused, detach;
    char *resume_after, *session, *linger;
    struct keeping_words keeping;
} given;

const GOptionEntry control_options[] = {
    OPTION_FLAG("paused", 0, &given.paused, "take no samples until resumed"),
    OPTION_VALUE("resume-after", 0, &given.resume_after, "DURATION",
                 "start paused, and resume after this long"),
    OPTION_VALUE("session", 0, &given.session, "NAME", "its name for `sonde session`"),
    OPTION_FLAG("detach", 0, &given.detach,
                "return at once; `sonde session fetch` gets the result"),
    OPTION_VALUE("keep-last", 0, &given.keeping.keep_last, "DURATION",
                 "a flight recorder: keep only this much, by default at 49 Hz"),
    OPTION_LIST("trigger", 0, &given.keeping.triggers, "EVENT",
                "end that soon after cpu:PERCENT:DURATION, task:DURATION[:NAME] or exit"),
    OPTION_VALUE("linger", 0, &given.linger, "DURATION",
                 "how long to try to resume when the link drops (default: 2m)"),
    OPTION_VALUE("max-size", 0, &given.keeping.max_size, "SIZE",
                 "of the samples, and of the target's spool (default: 1G for that)"),
    G_OPTION_ENTRY_NULL,
};

static struct error *read_delivery(const struct remote_options *target, Pb__Start *start)
{
    if (given.detach && given.linger)
        return error_new("--linger is for a client that stays; leave it out with --detach");
    /* A local client's link ends only when the client does. */
    uint64_t linger_ns = (target->target || target->via) && !given.detach ? USUAL_LINGER_NS : 0;
    if (given.linger)
        TRY(parse_duration("--linger", given.linger, &linger_ns));
    start->linger_us = linger_ns / NS_PER_US;
    start->detach = given.detach;
    return parse_keeping(&given.keeping, start);
}

struct error *control_read(const struct remote_options *target, Pb__Start *start)
{
    TRY(read_delivery(target, start));
    if (given.session) {
        TRY(wire_check_session_name(given.session));
        start->session = given.session;
    }
    uint64_t delay_ns = 0;
    if (given.resume_after)
        TRY(parse_duration("--resume-after", given.resume_after, &delay_ns));
    start->resume_after_us = delay_ns / NS_PER_US;
    start->paused = given.resume_after ? start->resume_after_us > 0 : given.paused;
    if (start->duration_us && start->resume_after_us >= start->duration_us)
        return error_new("-d counts from the start, so it would end before --resume-after; make "
                         "it the sum of the delay and the time to sample");
    return NULL;
}

static bool is_foreground(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static void on_key(int fd, short what, void *context)
{
    struct keys *keys = context;
    char key;
    if (!is_foreground() || read(fd, &key, 1) != 1) {
        event_del(keys->typed);
        return;
    }
    Pb__Control order = PB__CONTROL__INIT;
    g_autofree char *text = NULL;
    switch (g_ascii_tolower(key)) {
    case 'p':
        order.action = PB__ACTION__ACTION_PAUSE;
        break;
    case 'r':
        order.action = PB__ACTION__ACTION_RESUME;
        break;
    case 'q':
        order.action = PB__ACTION__ACTION_STOP;
        break;
    case 'm':
        order.action = PB__ACTION__ACTION_MARK;
        order.text = bytes_of(text = g_strdup_printf("mark %u", ++keys->marks));
        console_notice("set %s", text);
        break;
    default:
        return;
    }
    recorder_control(keys->recorder, &order);
}

/* A shell sets its own modes while the job is stopped. */
static void take_terminal(int number, short what, void *context)
{
    struct keys *keys = context;
    struct termios modes = keys->saved;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = modes.c_cc[VTIME] = 0;
    if (is_foreground() && tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0)
        event_add(keys->typed, NULL);
}

void keys_listen(struct keys *keys, struct event_base *base, struct recorder *recorder)
{
    if (!isatty(STDERR_FILENO) || !is_foreground() || tcgetattr(STDIN_FILENO, &keys->saved) < 0)
        return;
    keys->recorder = recorder;
    keys->typed = event_new(base, STDIN_FILENO, EV_READ | EV_PERSIST, on_key, keys);
    keys->continued = evsignal_new(base, SIGCONT, take_terminal, keys);
    event_add(keys->continued, NULL);
    take_terminal(0, 0, keys);
}

void keys_hold(struct keys *keys, bool held)
{
    if (keys->typed && held)
        event_del(keys->typed);
    else if (keys->typed)
        take_terminal(0, 0, keys);
}

void keys_deinit(struct keys *keys)
{
    if (!keys->typed)
        return;
    if (is_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &keys->saved);
    event_free(TAKE(keys->typed));
    event_free(TAKE(keys->continued));
}
