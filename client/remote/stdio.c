#include "client/remote/stdio.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

static bool same_destination(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool stdio_measure(struct stdio_plan *plan)
{
    struct winsize size;
    if (plan->terminal < 0 || ioctl(plan->terminal, TIOCGWINSZ, &size) < 0)
        return false;
    plan->size.rows = size.ws_row;
    plan->size.columns = size.ws_col;
    return true;
}

void stdio_plan(struct stdio_plan *plan, bool shared, bool with_terminal)
{
    *plan = (struct stdio_plan){.size = PB__TERMINAL_SIZE__INIT, .terminal = -1};
    for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--) {
        if (with_terminal && isatty(fd) &&
            (plan->terminal < 0 || same_destination(fd, plan->terminal))) {
            plan->modes[fd] = PB__STDIO__STDIO_TERMINAL;
            plan->terminal = plan->terminal < 0 ? fd : plan->terminal;
        } else if (shared) {
            plan->modes[fd] = PB__STDIO__STDIO_INHERITED;
        } else if (fd == STDERR_FILENO && same_destination(fd, STDOUT_FILENO)) {
            plan->modes[fd] = PB__STDIO__STDIO_AS_STDOUT;
        }
    }
    /* A background job that reads its terminal is stopped, so its command gets an empty input. */
    if (plan->modes[STDIN_FILENO] == PB__STDIO__STDIO_TERMINAL) {
        pid_t foreground = tcgetpgrp(STDIN_FILENO);
        plan->keyboard = foreground < 0 || foreground == getpgrp();
        if (!plan->keyboard)
            plan->modes[STDIN_FILENO] = PB__STDIO__STDIO_PIPE;
        if (!plan->keyboard && plan->terminal == STDIN_FILENO)
            plan->terminal = -1;
    }
    stdio_measure(plan);
}

static void pass_keys_through(struct stdio_plan *plan)
{
    if (tcgetattr(STDIN_FILENO, &plan->saved) < 0)
        return;
    struct termios modes = plan->saved;
    cfmakeraw(&modes);
    modes.c_oflag = plan->saved.c_oflag;
    modes.c_lflag |= ISIG;
    modes.c_cc[VQUIT] = modes.c_cc[VSUSP] = _POSIX_VDISABLE;
    plan->raw = tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

void stdio_connect(struct stdio_plan *plan, struct channels *channels)
{
    if (plan->modes[STDIN_FILENO] == PB__STDIO__STDIO_PIPE)
        channels_send_from(channels, STDIN_FILENO,
                           isatty(STDIN_FILENO) ? open("/dev/null", O_RDONLY | O_CLOEXEC)
                                                : duplicate(STDIN_FILENO));
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (plan->modes[fd] == PB__STDIO__STDIO_PIPE)
            channels_receive_to(channels, (unsigned)fd, duplicate(fd));
    }
    if (plan->terminal >= 0)
        channels_receive_to(channels, CHANNEL_TERMINAL, duplicate(plan->terminal));
    if (plan->keyboard) {
        pass_keys_through(plan);
        channels_send_from(channels, CHANNEL_TERMINAL, duplicate(STDIN_FILENO));
    }
}

void stdio_restore(struct stdio_plan *plan)
{
    if (plan->raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &plan->saved);
    plan->raw = false;
}
