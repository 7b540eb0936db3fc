#include "client/remote/ssh.h"

#include "client/remote/host_keys.h"
#include "client/remote/ssh_login.h"
#include "client/remote/terminal.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

/* It means the same to every login shell. All else travels on its stdin. */
#define SHELL_COMMAND "exec /bin/sh"
#define QUICKEST_CIPHER "aes128-gcm@openssh.com"

struct attempt {
    const struct remote_options *options;
    const struct ssh_settings *settings;
    const struct host_keys *keys;
    unsigned connect_s;
    int socket; /* until the session owns it */
    ssh_session session;
    const char *obstacle; /* set with an error that OpenSSH might not meet */
};

static void attempt_deinit(struct attempt *attempt)
{
    ssh_free(TAKE(attempt->session));
    close_fd(&attempt->socket);
}

/* Returns an errno, or 0. */
static int connect_to(struct attempt *attempt, const struct addrinfo *address)
{
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return errno;
    int code = ETIMEDOUT;
    if (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, (int)attempt->connect_s * 1000) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (!code)
        attempt->socket = take_fd(&fd);
    return code;
}

static struct error *dial(struct attempt *attempt)
{
    const struct ssh_settings *settings = attempt->settings;
    const char *host = ssh_setting(settings, "hostname"), *port = ssh_setting(settings, "port");
    struct addrinfo *addresses, wanted = {.ai_socktype = SOCK_STREAM};
    if (ssh_setting_is(settings, "addressfamily", "inet"))
        wanted.ai_family = AF_INET;
    if (ssh_setting_is(settings, "addressfamily", "inet6"))
        wanted.ai_family = AF_INET6;
    int code = getaddrinfo(host, port, &wanted, &addresses);
    if (code)
        return error_new("cannot resolve %s: %s; check the host's name", host, gai_strerror(code));
    for (struct addrinfo *each = addresses; each && attempt->socket < 0; each = each->ai_next)
        code = connect_to(attempt, each);
    freeaddrinfo(addresses);
    if (!code)
        return NULL;
    return error_new("cannot connect to %s port %s: %s; check that the host is up and that sshd "
                     "listens there",
                     host, port, strerror(code));
}

/* libssh drops the names that it does not know, and fails if none is left. */
static bool allow(ssh_session session, enum ssh_options_e option, const char *list)
{
    return !*list || ssh_options_set(session, option, list) == SSH_OK;
}

static bool configure(const struct attempt *attempt)
{
    ssh_session session = attempt->session;
    const struct ssh_settings *settings = attempt->settings;
    ssh_options_set(session, SSH_OPTIONS_PROCESS_CONFIG, &(bool){false});
    ssh_options_set(session, SSH_OPTIONS_FD, &attempt->socket);
    ssh_options_set(session, SSH_OPTIONS_HOST, "target"); /* the socket and the keys are ours */
    ssh_options_set(session, SSH_OPTIONS_TIMEOUT, &(long){attempt->connect_s});

    const char *ciphers = ssh_setting(settings, "ciphers"), *macs = ssh_setting(settings, "macs");
    g_autofree char *ordered =
        g_strconcat(strstr(ciphers, QUICKEST_CIPHER) ? QUICKEST_CIPHER "," : "", ciphers, NULL);
    g_autofree char *host_keys = host_keys_algorithms(
        attempt->keys, *ssh_setting(settings, "hostkeyalgorithms")
                           ? ssh_setting(settings, "hostkeyalgorithms")
                           : "ssh-ed25519,ecdsa-sha2-nistp256,rsa-sha2-512,rsa-sha2-256");
    return *host_keys && allow(session, SSH_OPTIONS_HOSTKEYS, host_keys) &&
           allow(session, SSH_OPTIONS_USER, ssh_setting(settings, "user")) &&
           allow(session, SSH_OPTIONS_KEY_EXCHANGE, ssh_setting(settings, "kexalgorithms")) &&
           allow(session, SSH_OPTIONS_CIPHERS_C_S, ordered) &&
           allow(session, SSH_OPTIONS_CIPHERS_S_C, ordered) &&
           allow(session, SSH_OPTIONS_HMAC_C_S, macs) &&
           allow(session, SSH_OPTIONS_HMAC_S_C, macs) &&
           allow(session, SSH_OPTIONS_PUBLICKEY_ACCEPTED_TYPES,
                 ssh_setting(settings, "pubkeyacceptedkeytypes")) &&
           allow(session, SSH_OPTIONS_PUBLICKEY_ACCEPTED_TYPES,
                 ssh_setting(settings, "pubkeyacceptedalgorithms"));
}

static struct error *handshake(struct attempt *attempt)
{
    bool configured = configure(attempt);
    if (configured)
        attempt->socket = -1;
    if (configured && ssh_connect(attempt->session) == SSH_OK)
        return NULL;
    const char *cause = ssh_get_error(attempt->session);
    if (strstr(cause, "host key algo: server [ssh-rsa"))
        return error_new("its sshd is old and signs only with SHA-1; to allow that, add "
                         "`HostKeyAlgorithms +ssh-rsa` and `PubkeyAcceptedKeyTypes +ssh-rsa` for "
                         "this host to the SSH configuration");
    if (!configured || strstr(cause, "no match for method"))
        attempt->obstacle = "the algorithms that are allowed";
    bool timed_out = g_str_has_prefix(cause, "Timeout");
    struct error *error = error_new("no SSH handshake with %s: %s; check that sshd listens there",
                                    attempt->keys->name, timed_out ? "timed out" : cause);
    if (configured && !timed_out && !ssh_get_serverbanner(attempt->session))
        error->code = EBUSY; /* as past its MaxStartups */
    return error;
}

/* A server may refuse any of them, as it may with ssh. */
static void send_variables(ssh_channel channel, const GPtrArray *patterns)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++) {
        if (g_ptr_array_find_with_equal_func((GPtrArray *)patterns, *name,
                                             (GEqualFunc)g_pattern_match_simple, NULL))
            ssh_channel_request_env(channel, *name, getenv(*name));
    }
}

static struct error *open_with_libssh(struct attempt *attempt, struct link *link,
                                      struct ssh_pump **pump)
{
    TRY(dial(attempt));
    ssh_session session = attempt->session = ssh_new();
    TRY(handshake(attempt));
    ssh_key key = NULL;
    if (ssh_get_server_publickey(session, &key) != SSH_OK)
        return error_new("the server showed no host key; check that sshd listens there");
    struct error *error = host_keys_check(attempt->keys, key, attempt->settings, attempt->options);
    ssh_key_free(key);
    TRY(error);
    ssh_options_set(session, SSH_OPTIONS_TIMEOUT, &(long){link->timeout_s});
    TRY(ssh_login(session, attempt->settings, link->timeout_s, &attempt->obstacle));

    ssh_channel channel = ssh_channel_new(session);
    bool opened = channel && ssh_channel_open_session(channel) == SSH_OK;
    if (opened)
        send_variables(channel, attempt->settings->sent_variables);
    if (!opened || ssh_channel_request_exec(channel, SHELL_COMMAND) != SSH_OK)
        return error_new("the server would not run a command: %s; check that ssh can run one there",
                         ssh_get_error(session));
    TRY(ssh_pump_start(channel, link, pump));
    attempt->session = NULL;
    return NULL;
}

static struct error *open_with_openssh(const struct attempt *attempt,
                                       const struct destination *destination, struct link *link)
{
    attempt->options->notice("connecting through the system's ssh, because of %s",
                             attempt->obstacle);
    const char *extra[8] = {"-x", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no"};
    size_t count = 3;
    if (!terminal_available())
        extra[count++] = "-oBatchMode=yes";
    if (*ssh_setting(attempt->settings, "remotecommand"))
        extra[count++] = "-oRemoteCommand=none";
    /* That would let a changed key pass. */
    if (ssh_setting_is(attempt->settings, "stricthostkeychecking", "no"))
        extra[count++] = "-oStrictHostKeyChecking=accept-new";
    /* A master that ends with this recording would take other logins with it. */
    if (ssh_setting_is(attempt->settings, "controlpersist", "no"))
        extra[count++] = "-oControlMaster=no";
    g_autoptr(GStrvBuilder) builder = ssh_command(attempt->options, destination, extra);
    g_strv_builder_add(builder, SHELL_COMMAND);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    return link_spawn(link, (const char *const *)words, 0);
}

struct error *ssh_open_shell(const struct remote_options *options, struct link *link,
                             struct ssh_pump **pump)
{
    AUTO(destination_deinit) struct destination destination = {0};
    TRY(destination_parse(options->target, &destination));
    AUTO(ssh_settings_deinit) struct ssh_settings settings = {0};
    TRY(ssh_settings_read(&settings, options, &destination));
    AUTO(host_keys_deinit) struct host_keys keys;
    host_keys_read(&keys, &settings);

    unsigned connect_s = (unsigned)strtoul(ssh_setting(&settings, "connecttimeout"), NULL, 10);
    AUTO(attempt_deinit)
    struct attempt attempt = {
        .options = options,
        .settings = &settings,
        .keys = &keys,
        .connect_s = connect_s ?: options->timeout_s,
        .socket = -1,
        .obstacle = options->needs_status ? "the need for an exit status" : settings.obstacle ?: keys.obstacle,
    };
    if (!attempt.obstacle) {
        struct error *error = open_with_libssh(&attempt, link, pump);
        if (!attempt.obstacle)
            return error;
        error_destroy(error);
        attempt_deinit(&attempt);
    }
    return open_with_openssh(&attempt, &destination, link);
}
