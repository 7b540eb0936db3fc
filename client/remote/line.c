#include "client/remote/line.h"

#include "client/remote/bootstrap.h"
#include "client/remote/ssh.h"
#include "client/remote/terminal.h"
#include "common/clock.h"

#include <errno.h>

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 1600

/* srun holds output back until a newline comes, which in a binary stream may be never. */
static char **unbuffer_srun(char **words)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **word = words; *word; word++) {
        g_strv_builder_add(builder, *word);
        bool is_srun = g_str_equal(*word, "srun") || g_str_has_suffix(*word, "/srun");
        if (is_srun && (word == words || (word[1] && *word[1] == '-')))
            g_strv_builder_add(builder, "--unbuffered");
    }
    return g_strv_builder_end(builder);
}

static struct error *open_prefix(struct link *link, const char *prefix)
{
    g_autofree char *command = g_strconcat(prefix, " sh", NULL);
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL) || g_strv_length(words) < 2)
        return error_new("that is not a command; check its quotes, as in --via 'docker exec -i "
                         "NAME'");
    g_auto(GStrv) amended = unbuffer_srun(words);
    return link_spawn(link, (const char *const *)amended, 0);
}

struct error *line_open_shell(struct line *line, const struct remote_options *options)
{
    if (options->target)
        return ssh_open_shell(options, &line->link, &line->pump);
    if (options->via)
        return open_prefix(&line->link, options->via);
    line->shares_stdio = !options->sudo_user; /* sudo closes other descriptors */
    return link_spawn(&line->link, (const char *[]){"/bin/sh", NULL},
                      LINK_DETACHED | (line->shares_stdio ? LINK_SHARES_STDIO : 0));
}

static struct error *explain(struct error *error, const struct remote_options *options)
{
    if (error->code == EPIPE && options->via)
        error = error_advise(error, "check that `%s sh` gives a shell that reads its input",
                             options->via);
    else if (error->code == EPIPE && options->target)
        error = error_advise(error, "check that ssh can run a command there");
    /* As ssh's first words, these mean that it was dropped before any login was tried. */
    if (options->target && g_str_has_prefix(error->message, "kex_exchange_identification"))
        error->code = EBUSY;
    if (options->target)
        return error_wrap(error, "cannot reach %s", options->target);
    return error_wrap(error, options->via ? "cannot reach the target through --via"
                                          : "cannot start the agent");
}

struct error *line_open(struct remote_options *options, struct line **line)
{
    terminal_begin_login(options->target ?: options->via ?: "");
    struct line *opened = NEW(struct line);
    link_init(&opened->link, options->timeout_s);
    struct error *error = line_open_shell(opened, options)
                              ?: bootstrap_run(&opened->link, options, &opened->uploaded_bytes);
    if (!error) {
        *line = opened;
        return NULL;
    }
    line_close(opened);
    if (error->code != ENOTTY || !options->sudo_user || options->sudo_terminal)
        return explain(error, options);
    error_destroy(error);
    options->sudo_terminal = true;
    return line_open(options, line);
}

struct error *line_open_patiently(struct remote_options *options, struct line **line)
{
    uint64_t end_ns = now_ns() + options->timeout_s * NS_PER_S;
    for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        struct error *error = line_open(options, line);
        if (!error || error->code != EBUSY)
            return error;
        if (now_ns() >= end_ns)
            return error_advise(error, "if it is busy, raise its MaxStartups or --connect-timeout");
        error_destroy(error);
        g_usleep((gulong)g_random_int_range(pause_ms / 2, pause_ms) * G_TIME_SPAN_MILLISECOND);
    }
}

void line_close(struct line *line)
{
    if (!line)
        return;
    link_deinit(&line->link);
    ssh_pump_destroy(line->pump);
    free(line);
}
