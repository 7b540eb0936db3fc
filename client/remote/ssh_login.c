#include "client/remote/ssh_login.h"

#include "client/remote/terminal.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#define TRIES 3
#define MOST_ROUNDS 16

struct login {
    ssh_session session;
    const struct ssh_settings *settings;
    unsigned timeout_s;
    bool may_ask;
    const char *locked_key; /* it needs a passphrase that could not be asked for */
    const char *obstacle;
};

struct watchdog {
    int socket, done, timeout_ms;
};

/* libssh would wait on a silent ssh-agent for ever. */
static void *watch(void *context)
{
    const struct watchdog *watchdog = context;
    if (poll(&(struct pollfd){watchdog->done, POLLIN, 0}, 1, watchdog->timeout_ms) == 0)
        shutdown(watchdog->socket, SHUT_RDWR);
    return NULL;
}

static int try_agent(struct login *login)
{
    g_autofree char *path = ssh_settings_agent(login->settings);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, path ?: "", sizeof(address.sun_path));
    AUTO_CLOSE int agent = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!path || connect(agent, (struct sockaddr *)&address, sizeof(address)) < 0)
        return SSH_AUTH_DENIED;
    AUTO_CLOSE int done = eventfd(0, EFD_CLOEXEC);
    struct watchdog watchdog = {agent, done, (int)login->timeout_s * 1000};
    GThread *thread = g_thread_new("ssh-agent", watch, &watchdog);
    ssh_set_agent_socket(login->session, take_fd(&agent));
    int result = ssh_userauth_agent(login->session, NULL);
    eventfd_write(done, 1);
    g_thread_join(thread);
    return result;
}

static int note_locked(const char *prompt, char *buffer, size_t size, int echo, int verify,
                       void *locked)
{
    *(bool *)locked = true;
    return SSH_ERROR;
}

/* Asks only for the passphrase of a key that the server would take. */
static ssh_key unlock(struct login *login, const char *path)
{
    g_autofree char *public_path = g_strconcat(path, ".pub", NULL);
    ssh_key public = NULL, key = NULL;
    bool useless = ssh_pki_import_pubkey_file(public_path, &public) == SSH_OK &&
                   ssh_userauth_try_publickey(login->session, NULL, public) != SSH_AUTH_SUCCESS;
    ssh_key_free(public);
    if (!useless && !login->may_ask)
        login->locked_key = path;
    g_autofree char *question = g_strdup_printf("Enter passphrase for key '%s': ", path);
    for (int i = 0; i < TRIES && !key && !useless && login->may_ask; i++) {
        AUTO(answer_free) char *passphrase = terminal_ask_secret(question, question);
        if (!passphrase || !*passphrase)
            break;
        ssh_pki_import_privkey_file(path, passphrase, NULL, NULL, &key);
    }
    return key;
}

static int try_key_file(struct login *login, const char *path)
{
    if (access(path, R_OK) < 0)
        return SSH_AUTH_DENIED;
    ssh_key key = NULL;
    bool locked = false;
    ssh_pki_import_privkey_file(path, NULL, note_locked, &locked, &key);
    if (locked)
        key = unlock(login, path);
    bool on_token = key && g_str_has_prefix(ssh_key_type_to_char(ssh_key_type(key)), "sk-");
    if (on_token || (!key && !locked))
        login->obstacle = "a key of this kind";
    int result =
        key && !on_token ? ssh_userauth_publickey(login->session, NULL, key) : SSH_AUTH_DENIED;
    ssh_key_free(key);
    return result;
}

static int try_keys(struct login *login)
{
    if (ssh_setting_is(login->settings, "pubkeyauthentication", "no"))
        return SSH_AUTH_DENIED;
    int result = try_agent(login);
    const GPtrArray *files = login->settings->identities;
    for (unsigned i = 0; i < files->len && result == SSH_AUTH_DENIED; i++)
        result = try_key_file(login, files->pdata[i]);
    return result;
}

static char *account_of(const struct login *login)
{
    return g_strdup_printf("%s@%s", ssh_setting(login->settings, "user"),
                           ssh_setting(login->settings, "hostname"));
}

static bool answer_prompts(struct login *login)
{
    g_autofree char *account = account_of(login);
    const char *instruction = ssh_userauth_kbdint_getinstruction(login->session) ?: "";
    for (int i = 0; i < ssh_userauth_kbdint_getnprompts(login->session); i++) {
        char echo = false;
        const char *prompt = ssh_userauth_kbdint_getprompt(login->session, (unsigned)i, &echo);
        g_autofree char *question = g_strdup_printf(
            "%s%s(%s) %s", instruction, *instruction ? "\n" : "", account, prompt ?: "");
        bool reusable = !echo && prompt && strcasestr(prompt, "password"); /* unlike a code */
        AUTO(answer_free)
        char *answer =
            reusable ? terminal_ask_secret(question, question) : terminal_ask(question, echo);
        if (!answer || ssh_userauth_kbdint_setanswer(login->session, (unsigned)i, answer) < 0)
            return login->may_ask = false;
        instruction = "";
    }
    return true;
}

static int try_interactive(struct login *login)
{
    int result = ssh_userauth_kbdint(login->session, NULL, NULL);
    for (int round = 0; result == SSH_AUTH_INFO && round < MOST_ROUNDS && answer_prompts(login);
         round++)
        result = ssh_userauth_kbdint(login->session, NULL, NULL);
    return result;
}

static int try_password(struct login *login)
{
    g_autofree char *account = account_of(login);
    g_autofree char *question = g_strdup_printf("%s's password: ", account);
    AUTO(answer_free) char *password = terminal_ask_secret(question, question);
    login->may_ask = password != NULL;
    return password ? ssh_userauth_password(login->session, NULL, password) : SSH_AUTH_DENIED;
}

static bool offers(const struct login *login, unsigned method, const char *keyword)
{
    return (unsigned)ssh_userauth_list(login->session, NULL) & method &&
           !ssh_setting_is(login->settings, keyword, "no");
}

static int try_asking(struct login *login, int result)
{
    static const struct {
        unsigned method;
        const char *keyword;
        int (*attempt)(struct login *login);
    } ways[] = {{SSH_AUTH_METHOD_INTERACTIVE, "kbdinteractiveauthentication", try_interactive},
                {SSH_AUTH_METHOD_PASSWORD, "passwordauthentication", try_password}};
    for (size_t i = 0; i < COUNT_OF(ways) * TRIES; i++) {
        __auto_type way = &ways[i / TRIES];
        if ((result == SSH_AUTH_DENIED || result == SSH_AUTH_PARTIAL) && login->may_ask &&
            offers(login, way->method, way->keyword))
            result = way->attempt(login);
    }
    return result;
}

static struct error *refusal(const struct login *login)
{
    struct error *error =
        error_new("the login as %s was refused", ssh_setting(login->settings, "user"));
    if (login->locked_key)
        return error_advise(error, "%s needs a passphrase: run ssh-add, or run Sonde on a terminal",
                            login->locked_key);
    if (!login->may_ask &&
        (offers(login, SSH_AUTH_METHOD_PASSWORD, "passwordauthentication") ||
         offers(login, SSH_AUTH_METHOD_INTERACTIVE, "kbdinteractiveauthentication")))
        return error_advise(error, "give a key with -i, or run Sonde on a terminal to type a "
                                   "password");
    return error_advise(error, "check the user's name, or give a key with -i");
}

struct error *ssh_login(ssh_session session, const struct ssh_settings *settings,
                        unsigned timeout_s, const char **obstacle)
{
    struct login login = {
        .session = session,
        .settings = settings,
        .timeout_s = timeout_s,
        .may_ask = terminal_available() && !ssh_setting_is(settings, "batchmode", "yes"),
    };
    /* Keys go first, since asking which methods there are costs a round trip. */
    int result = try_keys(&login);
    if (result == SSH_AUTH_DENIED)
        result = ssh_userauth_none(session, NULL);
    if (result == SSH_AUTH_SUCCESS)
        return NULL;
    if (offers(&login, SSH_AUTH_METHOD_GSSAPI_MIC, "gssapiauthentication"))
        login.obstacle = "GSSAPI";
    if (result == SSH_AUTH_ERROR)
        login.obstacle = "this server's way of logging in";
    if (!(*obstacle = login.obstacle))
        result = try_asking(&login, result);
    if (result == SSH_AUTH_PARTIAL)
        *obstacle = "a login of several steps";
    if (result == SSH_AUTH_AGAIN)
        return error_new("no answer to the login in %u s; raise --connect-timeout", timeout_s);
    return result == SSH_AUTH_SUCCESS ? NULL : refusal(&login);
}
