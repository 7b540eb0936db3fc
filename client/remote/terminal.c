#include "client/remote/terminal.h"

#include "common/io.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <termios.h>

#define LONGEST_ANSWER 4096

static int open_terminal(void)
{
    return open("/dev/tty", O_RDWR | O_CLOEXEC);
}

bool terminal_available(void)
{
    AUTO_CLOSE int terminal = open_terminal();
    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

/* A server chooses the words of its prompts. */
static bool show(int terminal, const char *question)
{
    g_autofree char *valid = g_utf8_make_valid(question, -1);
    g_autoptr(GString) safe = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        g_string_append_unichar(safe, letter == '\n' || g_unichar_isprint(letter) ? letter : ' ');
    }
    return write_all(terminal, safe->str, safe->len);
}

char *terminal_ask(const char *question, bool echo)
{
    AUTO_CLOSE int terminal = open_terminal();
    struct termios saved;
    if (tcgetattr(terminal, &saved) < 0)
        return NULL;
    /* Ctrl-C ends the line instead of the process, so that the echo can be restored first. */
    struct termios modes = saved;
    modes.c_lflag = (modes.c_lflag | ICANON) & ~(tcflag_t)(ISIG | (echo ? 0 : ECHO));
    modes.c_cc[VEOL] = saved.c_cc[VINTR];
    tcsetattr(terminal, TCSANOW, &modes);
    char *answer = xcalloc(1, LONGEST_ANSWER + 1);
    ssize_t size = show(terminal, question) ? read(terminal, answer, LONGEST_ANSWER) : 0;
    tcsetattr(terminal, TCSANOW, &saved);

    cc_t last = size > 0 ? (cc_t)answer[size - 1] : 0;
    if (!echo || last != '\n')
        show(terminal, "\n");
    if (last == '\n') {
        answer[size - 1] = '\0';
        return answer;
    }
    answer_free(&answer);
    if (last && last == saved.c_cc[VINTR])
        (void)raise(SIGINT);
    return NULL;
}

void answer_free(char **answer)
{
    if (*answer)
        explicit_bzero(*answer, LONGEST_ANSWER);
    free(TAKE(*answer));
}

void terminal_give(pid_t group)
{
    AUTO_CLOSE int terminal = open_terminal();
    sighandler_t handler = signal(SIGTTOU, SIG_IGN);
    tcsetpgrp(terminal, group);
    (void)signal(SIGTTOU, handler);
}
