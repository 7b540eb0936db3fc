#include "client/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/stat.h>

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction earlier_actions[COUNT_OF(ending_signals)];
static const struct draft *unfinished;

static void remove_draft_and_end(int number)
{
    unlinkat(unfinished->directory, unfinished->name, 0);
    signal(number, SIG_DFL);
    raise(number);
}

static void guard_draft(const struct draft *draft)
{
    unfinished = draft;
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        sigaction(ending_signals[i], NULL, &earlier_actions[i]);
        if (earlier_actions[i].sa_handler == SIG_DFL)
            signal(ending_signals[i], remove_draft_and_end);
    }
}

static FILE *open_draft(struct output *output)
{
    /* A symbolic link stays, and its target is replaced. */
    AUTO_FREE char *target = realpath(output->path, NULL);
    if (target) {
        free(output->path);
        output->path = TAKE(target);
    }
    g_autofree char *parent = g_path_get_dirname(output->path);
    int directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return NULL;
    bool created = draft_create(&output->draft, directory);
    guard_draft(&output->draft);
    return created ? fdopen(fcntl(output->draft.fd, F_DUPFD_CLOEXEC, 0), "w") : NULL;
}

static struct error *cannot_write(const char *path)
{
    return error_advise(error_errno("cannot write %s", path), "choose another place with -o");
}

struct error *output_check_apart(const char *path, char *const *inputs)
{
    struct stat output, input;
    for (; path && *inputs && stat(path, &output) == 0; inputs++) {
        if (stat(*inputs, &input) == 0 && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return error_new("%s is being read, and would be lost; choose another name with -o",
                             path);
    }
    return NULL;
}

bool output_is_stdout(const char *path)
{
    return !path || g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout");
}

struct error *output_open(struct output *output, const char *path, bool binary)
{
    *output = (struct output){.stream = stdout};
    if (!output_is_stdout(path)) {
        struct stat status;
        bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
        output->path = xstrdup(path);
        output->stream = is_special ? fopen(path, "we") : open_draft(output);
        if (!output->stream)
            return cannot_write(path);
    }
    if (binary && isatty(fileno(output->stream)))
        return error_new("this format is not text, and would garble the terminal; add -o FILE");
    return NULL;
}

struct error *output_commit(struct output *output)
{
    if (!output->path)
        return NULL;
    bool failed = ferror(output->stream);
    if ((fclose(TAKE(output->stream)) != 0 || failed) && errno != EPIPE)
        return cannot_write(output->path);
    if (output->draft.name[0] && !draft_publish(&output->draft, AT_FDCWD, output->path))
        return cannot_write(output->path);
    return NULL;
}

void output_deinit(struct output *output)
{
    if (output->path && output->stream)
        fclose(output->stream);
    if (output->draft.name[0]) {
        draft_deinit(&output->draft);
        for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
            sigaction(ending_signals[i], &earlier_actions[i], NULL);
        close(output->draft.directory);
    }
    free(output->path);
    *output = (struct output){0};
}
