#include "client/cli/target.h"

#include "client/cli/console.h"
#include "client/cli/values.h"
#include "common/clock.h"

#define DEFAULT_TIMEOUT_S 20
#define LONGEST_TIMEOUT_S 86400

static struct remote_options given;
static gboolean given_sudo;
static char *given_timeout;

const GOptionEntry target_options[] = {
    OPTION_VALUE("via", 0, &given.via, "PREFIX",
                 "instead of TARGET: a command such that `PREFIX sh` is a shell there"),
    OPTION_VALUE("ssh-config", 0, &given.ssh_config, "FILE", "use this instead of ~/.ssh/config"),
    OPTION_LIST("identity", 'i', &given.identities, "KEY", "a private key to log in with"),
    OPTION_FLAG("sudo", 0, &given_sudo, "run the agent as root; a command keeps the login's user"),
    OPTION_VALUE("sudo-user", 0, &given.sudo_user, "USER", "run the agent as USER, through sudo"),
    OPTION_VALUE("agent-path", 0, &given.agent_path, "FILE",
                 "run this agent, already on the target, and send none"),
    OPTION_VALUE("connect-timeout", 0, &given_timeout, "DURATION",
                 "how long each step of reaching the target may take (default: 20)"),
    G_OPTION_ENTRY_NULL,
};

static struct error *check_files(void)
{
    if (given.ssh_config && strcmp(given.ssh_config, "none") != 0 &&
        access(given.ssh_config, R_OK) < 0)
        return error_advise(error_errno("cannot read %s", given.ssh_config), "check --ssh-config");
    for (char **key = given.identities; key && *key; key++) {
        if (access(*key, R_OK) < 0)
            return error_advise(error_errno("cannot read %s", *key), "check -i");
    }
    return NULL;
}

struct error *target_options_read(char *operand, struct remote_options *options)
{
    if (operand && given.via)
        return error_new("%s and --via each name a target; give one of them", operand);
    if (!operand && (given.ssh_config || given.identities))
        return error_new("--ssh-config and -i are for a TARGET reached over SSH; name one");
    TRY(check_files());
    uint64_t timeout_ns = DEFAULT_TIMEOUT_S * NS_PER_S;
    if (given_timeout)
        TRY(parse_duration("--connect-timeout", given_timeout, &timeout_ns));
    if (timeout_ns < NS_PER_S || timeout_ns > LONGEST_TIMEOUT_S * NS_PER_S)
        return error_new("--connect-timeout must be from a second to a day");

    *options = given;
    options->target = operand;
    options->timeout_s = (unsigned)(timeout_ns / NS_PER_S);
    options->notice = console_notice;
    if (given_sudo && !given.sudo_user)
        options->sudo_user = "root";
    return NULL;
}

static void spell(GString *words, const char *option, const char *value)
{
    if (!value)
        return;
    bool plain = !value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "@:/._-")];
    g_autofree char *quoted = plain && *value ? g_strdup(value) : g_shell_quote(value);
    g_string_append_printf(words, " %s%s", option, quoted);
}

char *target_spell(const struct remote_options *options)
{
    GString *words = g_string_new(NULL);
    spell(words, "", options->target);
    spell(words, "--via ", options->via);
    spell(words, "--ssh-config ", options->ssh_config);
    for (char **key = options->identities; key && *key; key++)
        spell(words, "-i ", *key);
    spell(words, "--agent-path ", options->agent_path);
    return g_string_free(words, false);
}
