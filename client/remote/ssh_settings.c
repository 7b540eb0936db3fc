#include "client/remote/ssh_settings.h"

#include "client/remote/link.h"

#include <errno.h>
#include <libssh/libssh.h>
#include <pwd.h>

/* Settings that only OpenSSH acts on, and the value with which each does nothing. */
static const struct {
    const char *name, *idle;
} beyond_libssh[] = {
    {"ProxyJump", "none"},
    {"ProxyCommand", "none"},
    {"ControlPath", "none"},
    {"CertificateFile", "none"},
    {"HostKeyAlias", ""},
    {"RevokedHostKeys", "none"},
    {"KnownHostsCommand", "none"},
    {"VerifyHostKeyDNS", "no"},
    {"CheckHostIP", "no"},
    {"PKCS11Provider", "none"},
    {"HostbasedAuthentication", "no"},
    {"PreferredAuthentications", ""},
    {"GSSAPIKeyExchange", "no"},
    {"ForwardAgent", "no"},
    {"AddKeysToAgent", "no"},
    {"BindAddress", ""},
    {"BindInterface", ""},
    {"SetEnv", ""},
    {"ConnectionAttempts", "1"},
    {"RequiredRSASize", "1024"},
};

GStrvBuilder *ssh_command(const struct remote_options *options,
                          const struct destination *destination, const char *const *extra)
{
    GStrvBuilder *words = g_strv_builder_new();
    g_strv_builder_add_many(words, "ssh", "-T", NULL);
    g_strv_builder_addv(words, (const char **)extra);
    if (options->ssh_config)
        g_strv_builder_add_many(words, "-F", options->ssh_config, NULL);
    for (char **identity = options->identities; identity && *identity; identity++)
        g_strv_builder_add_many(words, "-i", *identity, NULL);
    if (destination->user)
        g_strv_builder_add_many(words, "-l", destination->user, NULL);
    if (destination->port)
        g_strv_builder_add_many(words, "-p", destination->port, NULL);
    g_strv_builder_add_many(words, "--", destination->host, NULL);
    return words;
}

const char *ssh_setting(const struct ssh_settings *settings, const char *keyword)
{
    const char *value = g_hash_table_lookup(settings->values, keyword) ?: "";
    return g_str_equal(value, "true") ? "yes" : g_str_equal(value, "false") ? "no" : value;
}

bool ssh_setting_is(const struct ssh_settings *settings, const char *keyword, const char *value)
{
    return g_str_equal(ssh_setting(settings, keyword), value);
}

/* As in OpenSSH, the home is the account's, whatever HOME says. */
static char *expand_home(const char *path)
{
    const struct passwd *account = g_str_has_prefix(path, "~/") ? getpwuid(getuid()) : NULL;
    return account ? g_strconcat(account->pw_dir, path + 1, NULL) : g_strdup(path);
}

char *ssh_settings_agent(const struct ssh_settings *settings)
{
    const char *agent = ssh_setting(settings, "identityagent");
    if (!*agent || g_str_equal(agent, "SSH_AUTH_SOCK"))
        agent = getenv("SSH_AUTH_SOCK");
    else if (*agent == '$')
        agent = getenv(agent + 1);
    return agent && *agent && !g_str_equal(agent, "none") ? expand_home(agent) : NULL;
}

static void add_identity(struct ssh_settings *settings, const char *value)
{
    char *path = expand_home(value);
    g_autofree char *certificate = g_strconcat(path, "-cert.pub", NULL);
    if (access(certificate, F_OK) == 0)
        settings->obstacle = "a certificate";
    if (*path == '~' || strpbrk(path, "%$"))
        settings->obstacle = "a token in IdentityFile";
    g_ptr_array_add(settings->identities, path);
}

static void add_known_hosts(struct ssh_settings *settings, const char *value, bool users)
{
    g_auto(GStrv) files = g_strsplit(value, " ", -1);
    for (char **file = files; *file && !g_str_equal(*file, "none"); file++) {
        char *path = expand_home(*file);
        if (*path != '/' || strchr(path, '%'))
            settings->obstacle = "the name of a known-hosts file";
        if (users && file == files)
            settings->user_known_hosts = path;
        g_ptr_array_add(settings->known_hosts, path);
    }
}

static void set(struct ssh_settings *settings, const char *keyword, const char *value)
{
    if (!value)
        return;
    g_hash_table_replace(settings->values, g_strdup(keyword), g_strdup(value));
    if (g_str_equal(keyword, "identityfile"))
        add_identity(settings, value);
    else if (g_str_has_suffix(keyword, "knownhostsfile"))
        add_known_hosts(settings, value, g_str_has_prefix(keyword, "user"));
    else if (g_str_equal(keyword, "sendenv"))
        g_ptr_array_add(settings->sent_variables, g_strdup(value));
}

static struct error *ask_openssh(struct ssh_settings *settings,
                                 const struct remote_options *options,
                                 const struct destination *destination)
{
    g_autoptr(GStrvBuilder) builder =
        ssh_command(options, destination, (const char *[]){"-G", NULL});
    g_auto(GStrv) words = g_strv_builder_end(builder);
    AUTO(link_deinit) struct link link;
    link_init(&link, options->timeout_s);
    struct error *error = link_spawn(&link, (const char *const *)words, 0);
    for (char *line; !error && !(error = link_read_line(&link, &line)); g_free(line)) {
        g_auto(GStrv) pair = g_strsplit(line, " ", 2);
        if (pair[0])
            set(settings, pair[0], pair[1]);
    }
    if (error->code == EPIPE && *ssh_setting(settings, "hostname")) {
        error_destroy(error);
        return NULL;
    }
    error->code = 0;
    return error_wrap(error, "cannot read the SSH configuration");
}

static void copy_option(struct ssh_settings *settings, const char *keyword, ssh_session session,
                        enum ssh_options_e option, const char *fallback)
{
    char *value = NULL;
    ssh_options_get(session, option, &value);
    set(settings, keyword, value && !g_str_has_prefix(value, "%d") ? value : fallback);
    ssh_string_free_char(value);
}

static struct error *ask_libssh(struct ssh_settings *settings, const struct remote_options *options,
                                const struct destination *destination)
{
    ssh_session session = ssh_new();
    if (ssh_options_set(session, SSH_OPTIONS_HOST, destination->host) < 0 ||
        ssh_options_parse_config(session, options->ssh_config) < 0) {
        struct error *error = error_new("cannot read the SSH configuration: %s; install OpenSSH's "
                                        "client",
                                        ssh_get_error(session));
        ssh_free(session);
        return error;
    }
    for (char **identity = options->identities; identity && *identity; identity++)
        add_identity(settings, *identity);
    copy_option(settings, "identityfile", session, SSH_OPTIONS_IDENTITY, "~/.ssh/id_ed25519");
    add_identity(settings, "~/.ssh/id_ecdsa");
    add_identity(settings, "~/.ssh/id_rsa");
    copy_option(settings, "hostname", session, SSH_OPTIONS_HOST, NULL);
    copy_option(settings, "user", session, SSH_OPTIONS_USER, g_get_user_name());
    copy_option(settings, "proxycommand", session, SSH_OPTIONS_PROXYCOMMAND, NULL);
    copy_option(settings, "userknownhostsfile", session, SSH_OPTIONS_KNOWNHOSTS,
                "~/.ssh/known_hosts");
    copy_option(settings, "globalknownhostsfile", session, SSH_OPTIONS_GLOBAL_KNOWNHOSTS,
                "/etc/ssh/ssh_known_hosts");
    unsigned port = 0;
    ssh_options_get_port(session, &port);
    g_autofree char *number = g_strdup_printf("%u", port);
    set(settings, "port", destination->port ?: number);
    set(settings, "user", destination->user);
    ssh_free(session);
    return NULL;
}

struct error *ssh_settings_read(struct ssh_settings *settings, const struct remote_options *options,
                                const struct destination *destination)
{
    *settings = (struct ssh_settings){
        .values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .identities = g_ptr_array_new_with_free_func(g_free),
        .known_hosts = g_ptr_array_new_with_free_func(g_free),
        .sent_variables = g_ptr_array_new_with_free_func(g_free),
    };
    g_autofree char *openssh = g_find_program_in_path("ssh");
    TRY((openssh ? ask_openssh : ask_libssh)(settings, options, destination));

    /* libssh offers all of an agent's keys or none. */
    g_autofree char *agent = ssh_settings_agent(settings);
    if (agent && ssh_setting_is(settings, "identitiesonly", "yes"))
        settings->obstacle = "IdentitiesOnly with an ssh-agent";
    for (size_t i = 0; i < COUNT_OF(beyond_libssh); i++) {
        g_autofree char *keyword = g_ascii_strdown(beyond_libssh[i].name, -1);
        const char *value = ssh_setting(settings, keyword);
        if (*value && !g_str_equal(value, beyond_libssh[i].idle)) {
            settings->obstacle = beyond_libssh[i].name;
            break;
        }
    }
    return NULL;
}

void ssh_settings_deinit(struct ssh_settings *settings)
{
    if (!settings->values)
        return;
    g_hash_table_unref(settings->values);
    g_ptr_array_unref(settings->identities);
    g_ptr_array_unref(settings->known_hosts);
    g_ptr_array_unref(settings->sent_variables);
}
