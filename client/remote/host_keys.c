#include "client/remote/host_keys.h"

#include "client/remote/terminal.h"
#include "common/io.h"

#include <fcntl.h>

static void read_line(struct host_keys *keys, char *line, const char *file)
{
    const char *marker =
        *g_strstrip(g_strdelimit(line, "\t", ' ')) == '@' ? strsep(&line, " ") : "";
    struct ssh_knownhosts_entry *entry = NULL;
    if (!line || *line == '#' || ssh_known_hosts_parse_line(keys->name, line, &entry) != SSH_OK)
        return;
    if (strchr(entry->unparsed, '!')) {
        keys->obstacle = "a negated pattern among the known hosts";
    } else if (g_str_equal(marker, "@cert-authority")) {
        keys->obstacle = "@cert-authority";
    } else if (g_str_equal(marker, "@revoked")) {
        g_ptr_array_add(keys->revoked, TAKE(entry->publickey));
    } else if (!*marker) {
        g_ptr_array_add(keys->trusted, TAKE(entry->publickey));
        keys->file = keys->file ?: file;
    }
    ssh_knownhosts_entry_free(entry);
}

void host_keys_read(struct host_keys *keys, const struct ssh_settings *settings)
{
    g_autofree char *host = g_ascii_strdown(ssh_setting(settings, "hostname"), -1);
    *keys = (struct host_keys){
        .name = ssh_setting_is(settings, "port", "22")
                    ? g_strdup(host)
                    : g_strdup_printf("[%s]:%s", host, ssh_setting(settings, "port")),
        .trusted = g_ptr_array_new_with_free_func((GDestroyNotify)ssh_key_free),
        .revoked = g_ptr_array_new_with_free_func((GDestroyNotify)ssh_key_free),
    };
    for (unsigned i = 0; i < settings->known_hosts->len; i++) {
        const char *file = settings->known_hosts->pdata[i];
        g_autofree char *text = NULL;
        g_file_get_contents(file, &text, NULL, NULL);
        for (char *rest = text; rest;)
            read_line(keys, strsep(&rest, "\n"), file);
    }
}

void host_keys_deinit(struct host_keys *keys)
{
    g_free(keys->name);
    g_ptr_array_unref(keys->trusted);
    g_ptr_array_unref(keys->revoked);
}

static gboolean signs_with(const void *key, const void *algorithm)
{
    return g_str_equal(ssh_key_type_to_char(ssh_key_type((ssh_key)key)),
                       g_str_has_prefix(algorithm, "rsa-sha2-") ? "ssh-rsa" : algorithm);
}

char *host_keys_algorithms(const struct host_keys *keys, const char *allowed)
{
    g_auto(GStrv) names = g_strsplit(allowed, ",", -1);
    GString *list = g_string_new(NULL);
    for (int known = true; known >= false; known--) {
        for (char **name = names; *name; name++) {
            if (!strstr(*name, "-cert-") &&
                g_ptr_array_find_with_equal_func(keys->trusted, *name, signs_with, NULL) == known)
                g_string_append_printf(list, "%s%s", list->len ? "," : "", *name);
        }
    }
    return g_string_free(list, false);
}

static gboolean same_key(const void *a, const void *b)
{
    return ssh_key_cmp((ssh_key)a, (ssh_key)b, SSH_KEY_CMP_PUBLIC) == 0;
}

static char *fingerprint_of(ssh_key key)
{
    unsigned char *hash = NULL;
    size_t size = 0;
    ssh_get_publickey_hash(key, SSH_PUBLICKEY_HASH_SHA256, &hash, &size);
    char *text = ssh_get_fingerprint_hash(SSH_PUBLICKEY_HASH_SHA256, hash, size);
    ssh_clean_pubkey_hash(&hash);
    return text;
}

static char *hash_name(const char *name)
{
    uint8_t salt[20], sum[20];
    size_t size = sizeof(sum);
    for (size_t i = 0; i < sizeof(salt); i++)
        salt[i] = (uint8_t)g_random_int();
    GHmac *hmac = g_hmac_new(G_CHECKSUM_SHA1, salt, sizeof(salt));
    g_hmac_update(hmac, (const uint8_t *)name, -1);
    g_hmac_get_digest(hmac, sum, &size);
    g_hmac_unref(hmac);
    g_autofree char *salt_text = g_base64_encode(salt, sizeof(salt));
    g_autofree char *sum_text = g_base64_encode(sum, size);
    return g_strdup_printf("|1|%s|%s", salt_text, sum_text);
}

static bool remember(const char *name, ssh_key key, const struct ssh_settings *settings)
{
    AUTO_FREE char *encoded = NULL;
    if (!settings->user_known_hosts || ssh_pki_export_pubkey_base64(key, &encoded) != SSH_OK)
        return false;
    g_autofree char *directory = g_path_get_dirname(settings->user_known_hosts);
    g_mkdir_with_parents(directory, 0700);
    AUTO_CLOSE int file =
        open(settings->user_known_hosts, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    char last;
    bool unfinished = pread(file, &last, 1, lseek(file, 0, SEEK_END) - 1) == 1 && last != '\n';
    g_autofree char *hashed =
        ssh_setting_is(settings, "hashknownhosts", "yes") ? hash_name(name) : NULL;
    g_autofree char *line = g_strdup_printf("%s%s %s %s\n", unfinished ? "\n" : "", hashed ?: name,
                                            ssh_key_type_to_char(ssh_key_type(key)), encoded);
    return write_all(file, line, strlen(line));
}

static struct error *confirm(const char *name, const char *fingerprint,
                             const struct ssh_settings *settings)
{
    const char *policy = ssh_setting(settings, "stricthostkeychecking");
    if (g_str_equal(policy, "accept-new") || g_str_equal(policy, "no"))
        return NULL;
    if (g_str_equal(policy, "yes") || ssh_setting_is(settings, "batchmode", "yes") ||
        !terminal_available())
        return error_new(
            "the host key of %s is unknown (%s); check that fingerprint, and accept it "
            "by connecting once with ssh",
            name, fingerprint);
    g_autofree char *question = g_strdup_printf("The host key of %s is unknown. Its fingerprint is "
                                                "%s.\nTrust it and continue connecting (yes/no)? ",
                                                name, fingerprint);
    AUTO(answer_free) char *answer = terminal_ask(question, true);
    if (answer && (g_ascii_strcasecmp(answer, "yes") == 0 || g_str_equal(answer, fingerprint)))
        return NULL;
    return error_new("the host key was not accepted; answer \"yes\" to trust it");
}

struct error *host_keys_check(const struct host_keys *keys, ssh_key key,
                              const struct ssh_settings *settings,
                              const struct remote_options *options)
{
    AUTO_FREE char *fingerprint = fingerprint_of(key);
    if (g_ptr_array_find_with_equal_func(keys->revoked, key, same_key, NULL))
        return error_new("the host key of %s is revoked (%s); ask the host's administrator",
                         keys->name, fingerprint);
    if (g_ptr_array_find_with_equal_func(keys->trusted, key, same_key, NULL))
        return NULL;
    if (keys->trusted->len)
        return error_new("the host key of %s has changed (it is now %s), so someone may be in "
                         "between; if the change is expected, run: ssh-keygen -f '%s' -R '%s'",
                         keys->name, fingerprint, keys->file, keys->name);
    TRY(confirm(keys->name, fingerprint, settings));
    options->notice(remember(keys->name, key, settings) ? "added %s to the known hosts"
                                                        : "could not add %s to the known hosts",
                    keys->name);
    return NULL;
}
