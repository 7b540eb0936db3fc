#include "client/symbols/debuginfod.h"

#include "common/clock.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <glib.h>

#define LIBRARY "libdebuginfod.so.1"
#define SILENCE_LIMIT_S 10

#define FUNCTION(name) __typeof__(debuginfod_##name) *name
#define LOAD(functions, library, name) ((functions)->name = dlsym(library, "debuginfod_" #name))

/* The library's callback carries no context that could be reached without these. */
static struct functions {
    FUNCTION(begin);
    FUNCTION(end);
    FUNCTION(find_debuginfo);
    FUNCTION(set_progressfn);
    FUNCTION(set_user_data);
    FUNCTION(get_user_data);
    FUNCTION(get_url);
} call;

struct debuginfod {
    debuginfod_client *client;
    const struct finalize_options *options;
    const char *module;
    long received;
    uint64_t heard_ns;
    bool timed_out;
};

static int on_progress(debuginfod_client *client, long done, long total)
{
    struct debuginfod *debuginfod = call.get_user_data(client);
    /* Until a server answers there is no URL, and `done` counts the library's own polls. */
    bool receiving = call.get_url(client);
    if (receiving && done != debuginfod->received) {
        debuginfod->received = done;
        debuginfod->heard_ns = now_ns();
    }
    uint64_t silence_s = (now_ns() - debuginfod->heard_ns) / NS_PER_S;
    debuginfod->timed_out |= silence_s >= SILENCE_LIMIT_S;
    const struct finalize_options *options = debuginfod->options;
    if (options->progress) {
        g_autofree char *what = g_strdup_printf(
            "%s for %s", receiving ? "KiB from debuginfod" : "seconds of waiting on debuginfod",
            debuginfod->module);
        options->progress(what, receiving ? (size_t)done / KIB : silence_s,
                          receiving ? (size_t)MAX(total, done) / KIB : SILENCE_LIMIT_S);
    }
    return debuginfod->timed_out || finalize_is_cancelled(options);
}

struct error *debuginfod_create(const struct finalize_options *options,
                                struct debuginfod **debuginfod)
{
    if (!*(g_getenv(DEBUGINFOD_URLS_ENV_VAR) ?: ""))
        return error_new("--debuginfod has no server to ask; put its URL in DEBUGINFOD_URLS");
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (!library || !LOAD(&call, library, begin) || !LOAD(&call, library, end) ||
        !LOAD(&call, library, find_debuginfo) || !LOAD(&call, library, set_progressfn) ||
        !LOAD(&call, library, set_user_data) || !LOAD(&call, library, get_user_data) ||
        !LOAD(&call, library, get_url))
        return error_new("--debuginfod: %s; install elfutils' libdebuginfod", dlerror());
    debuginfod_client *client = call.begin();
    if (!client)
        return error_errno("cannot start the debuginfod client");
    *debuginfod = NEW(struct debuginfod);
    **debuginfod = (struct debuginfod){.client = client, .options = options};
    call.set_user_data(client, *debuginfod);
    call.set_progressfn(client, on_progress);
    return NULL;
}

void debuginfod_destroy(struct debuginfod *debuginfod)
{
    if (debuginfod)
        call.end(debuginfod->client);
    free(debuginfod);
}

int debuginfod_fetch(struct debuginfod *debuginfod, struct cursor build_id, const char *module)
{
    size_t size = cursor_left(&build_id);
    if (debuginfod->timed_out || !size || size > INT16_MAX)
        return -1;
    debuginfod->module = module;
    debuginfod->received = 0;
    debuginfod->heard_ns = now_ns();
    int fd = call.find_debuginfo(debuginfod->client, build_id.at, (int)size, NULL);
    if (fd < 0 && debuginfod->timed_out)
        finalize_notice(debuginfod->options,
                        "debuginfod sent nothing for %d s, so it is not asked again; check "
                        "DEBUGINFOD_URLS",
                        SILENCE_LIMIT_S);
    return MAX(fd, -1);
}
