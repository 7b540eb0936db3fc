#include "client/remote/bootstrap.h"

#include "client/remote/embedded.h"
#include "client/remote/terminal.h"

#include <errno.h>

#define MOST_UPLOADS 6 /* one for each place that the script tries */
#define MOST_PASSWORDS 5
#define SLOWEST_BYTES_PER_S (16 * KIB)

struct bootstrap {
    struct link *link;
    const struct remote_options *options;
    char token[17]; /* tells the script's lines from those of login scripts */
};

/* The next thing that the script says, as "WORD" or "WORD TEXT", for g_free(). */
static struct error *hear(struct bootstrap *bootstrap, char **said)
{
    g_autofree char *prefix = g_strconcat(bootstrap->token, ": ", NULL);
    for (;;) {
        g_autofree char *line = NULL;
        TRY(link_read_line(bootstrap->link, &line));
        if (g_str_has_prefix(line, prefix)) {
            if (g_str_has_suffix(line, "\r"))
                return error_new("the stream passes through a terminal, which would damage it; "
                                 "leave out the option that asks for one, such as -t");
            link_settle(bootstrap->link);
            *said = g_strdup(line + strlen(prefix));
            return NULL;
        }
        link_add_noise(bootstrap->link, line, strlen(line));
        link_add_noise(bootstrap->link, "\n", 1);
    }
}

static const char *text_after(const char *said, const char *word)
{
    return g_str_has_prefix(said, word) ? said + strlen(word) : NULL;
}

static struct error *send_text(struct bootstrap *bootstrap, const char *text)
{
    link_allow(bootstrap->link, 0);
    return link_send(bootstrap->link, text, strlen(text));
}

static struct error *send_password(struct bootstrap *bootstrap, const char *account, bool again)
{
    g_autofree char *question = g_strdup_printf(
        "%s[sudo] password for %.100s: ", again ? "Sorry, try again.\n" : "", account);
    AUTO(answer_free) char *password = terminal_ask_secret("sudo", question);
    if (!password)
        return error_new("sudo needs a password, and none was given");
    TRY(send_text(bootstrap, password));
    return send_text(bootstrap, "\n");
}

static struct error *explain_sudo(struct error *error)
{
    if (error->code != EPIPE)
        return error;
    const char *advice = "check that the login user may run /bin/sh through sudo";
    if (strstr(error->message, "password is required"))
        advice = "run Sonde on a terminal, or allow the login user NOPASSWD in sudoers";
    bool wants_terminal = strstr(error->message, "must have a tty");
    if (wants_terminal)
        advice = "run Sonde on a terminal, or add `Defaults:USER !requiretty` to sudoers";
    error->code = wants_terminal && terminal_available() ? ENOTTY : 0;
    return error_advise(error, "%s", advice);
}

/*
 * Starts another shell through sudo. The first stays as its parent, so that the agent can see what
 * the login was like. sudo's stderr joins the stream, for its prompt, so the agent's is discarded.
 */
static struct error *raise_shell(struct bootstrap *bootstrap, unsigned long *login_pid)
{
    g_autofree char *user = g_shell_quote(bootstrap->options->sudo_user);
    g_autofree char *command = g_strdup_printf(
        "{ eval \"set -- ${sonde_command-}\"; printf '\\n%%s: login %%s\\n' %s $$; %ssudo %s -p "
        "'\n'%s': password %%p@%%h\n' -u %s -- "
        "/bin/sh -c 'printf \"\\n%%s: raised\\n\" %s; exec /bin/sh 2>/dev/null' 2>&1; exit; }\n",
        bootstrap->token, bootstrap->options->sudo_terminal ? "\"$1\" terminal " : "",
        terminal_available() ? "-S" : "-n", bootstrap->token, user, bootstrap->token);
    TRY(send_text(bootstrap, command));
    for (unsigned asked = 0; asked <= MOST_PASSWORDS;) {
        g_autofree char *said = NULL;
        struct error *error = hear(bootstrap, &said);
        if (error)
            return *login_pid ? explain_sudo(error) : error;
        const char *text;
        if ((text = text_after(said, "login "))) {
            *login_pid = strtoul(text, NULL, 10);
            g_string_truncate(bootstrap->link->noise, 0);
        } else if ((text = text_after(said, "password ")) && terminal_available()) {
            TRY(send_password(bootstrap, text, asked++ > 0));
        } else {
            return NULL;
        }
    }
    return error_new("sudo keeps asking for a password; check that it works there by hand");
}

/* One compound command: the shell reads all of it before it runs any, and nothing after it. */
static struct error *send_script(struct bootstrap *bootstrap, const char *entry,
                                 unsigned long login_pid)
{
    g_autoptr(GString) script = g_string_new(NULL);
    g_autofree char *installed = g_shell_quote(bootstrap->options->agent_path ?: "");
    g_string_printf(script, "{\n%s%s %s %s '%.0lu'", embedded_bootstrap, entry, bootstrap->token,
                    installed, login_pid);
    for (const struct embedded_agent *agent = embedded_agents; agent->machine; agent++)
        g_string_append_printf(script, " %s %s %zu", agent->machine, agent->sha256, agent->size);
    return send_text(bootstrap, g_string_append(script, "\n}\n")->str);
}

static struct error *send_agent(struct link *link, const char *machine, uint64_t *uploaded_bytes)
{
    for (const struct embedded_agent *agent = embedded_agents; agent->machine; agent++) {
        if (strcmp(agent->machine, machine) != 0 || *uploaded_bytes >= MOST_UPLOADS * agent->size)
            continue;
        *uploaded_bytes += agent->size;
        link_allow(link, agent->size / SLOWEST_BYTES_PER_S);
        return link_send(link, agent->bytes, agent->size);
    }
    return error_new("the target asked for an agent out of turn; check its login scripts");
}

/* Calls that function of the script, and does what it asks until the agent is in place. */
static struct error *place_agent(struct bootstrap *bootstrap, const char *entry,
                                 unsigned long login_pid, uint64_t *uploaded_bytes)
{
    TRY(send_script(bootstrap, entry, login_pid));
    for (;;) {
        g_autofree char *said = NULL;
        TRY(hear(bootstrap, &said));
        const char *text;
        if ((text = text_after(said, "send ")))
            TRY(send_agent(bootstrap->link, text, uploaded_bytes));
        else if ((text = text_after(said, "notice ")))
            bootstrap->options->notice("%s", text);
        else if ((text = text_after(said, "failed ")))
            return error_new("%s", text);
        else
            return NULL;
    }
}

struct error *bootstrap_run(struct link *link, const struct remote_options *options,
                            uint64_t *uploaded_bytes)
{
    struct bootstrap bootstrap = {link, options, ""};
    g_snprintf(bootstrap.token, sizeof(bootstrap.token), "%08x%08x", g_random_int(),
               g_random_int());
    unsigned long login_pid = 0;
    if (options->sudo_terminal) /* the login user's own agent provides it */
        TRY(place_agent(&bootstrap, "sonde_prepare", 0, uploaded_bytes));
    if (options->sudo_user)
        TRY(raise_shell(&bootstrap, &login_pid));
    TRY(place_agent(&bootstrap, "sonde_start", login_pid, uploaded_bytes));
    link_hear(link);
    g_string_truncate(link->noise, 0);
    return NULL;
}
