#include "client/remote/terminal.h"

#include "common/io.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <termios.h>

#define LONGEST_ANSWER 4096

static bool forgone;

void terminal_forgo(void)
{
    forgone = true;
}

static int open_terminal(void)
{
    return forgone ? -1 : open("/dev/tty", O_RDWR | O_CLOEXEC);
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

/* The process can end while another thread awaits an answer. */
static struct termios *_Atomic modes_to_restore;

__attribute__((destructor)) static void restore_modes(void)
{
    const struct termios *modes = modes_to_restore;
    AUTO_CLOSE int terminal = modes ? open_terminal() : -1;
    /* Modes without line editing were Sonde's own, which it has undone by now. */
    if (modes && modes->c_lflag & ICANON)
        tcsetattr(terminal, TCSANOW, modes);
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
    modes.c_iflag |= ICRNL; /* a launched command's terminal leaves it raw */
    modes.c_cc[VEOL] = saved.c_cc[VINTR];
    modes_to_restore = &saved;
    tcsetattr(terminal, TCSANOW, &modes);
    char *answer = xcalloc(1, LONGEST_ANSWER + 1);
    ssize_t size = show(terminal, question) ? read(terminal, answer, LONGEST_ANSWER) : 0;
    tcsetattr(terminal, TCSANOW, &saved);
    modes_to_restore = NULL;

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

struct secret {
    char *answer;
    unsigned login; /* the last that used it */
};

static struct {
    GMutex lock; /* so questions come one at a time too */
    GHashTable *by_name;
    _Atomic unsigned logins;
} secrets;

static _Thread_local struct {
    const char *target;
    unsigned number;
} login;

void terminal_begin_login(const char *target)
{
    login.target = target;
    login.number = ++secrets.logins;
}

char *terminal_ask_secret(const char *name, const char *question)
{
    g_mutex_lock(&secrets.lock);
    secrets.by_name = secrets.by_name ?: g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *key = g_strdup_printf("%zu %s%s", strlen(login.target), login.target, name);
    struct secret *secret = g_hash_table_lookup(secrets.by_name, key);
    if (!secret)
        g_hash_table_insert(secrets.by_name, TAKE(key), secret = NEW(struct secret));
    if (!secret->answer || secret->login == login.number) {
        answer_free(&secret->answer);
        secret->answer = terminal_ask(question, false);
    }
    secret->login = login.number;
    char *copy = secret->answer
                     ? memcpy(xcalloc(1, LONGEST_ANSWER + 1), secret->answer, LONGEST_ANSWER)
                     : NULL;
    g_mutex_unlock(&secrets.lock);
    return copy;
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
