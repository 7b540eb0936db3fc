/*
 * Loads the collector as Intel's stub does, for the C libraries and processors that no build of
 * that is packaged for. It runs a task named "loaded" here and in a child.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct id {
    unsigned long long words[3];
};

static void *(*create_domain)(const char *), *(*create_handle)(const char *);
static void (*begin)(void *, struct id, struct id, void *), (*end)(void *);

static struct {
    const char *symbol;
    void *pointer, *first_call, *fallback;
    int group;
} entries[] = {
    {"__itt_domain_create", &create_domain, .group = 1},
    {"__itt_string_handle_create", &create_handle, .group = 1},
    {"__itt_task_begin", &begin, .group = 1},
    {"__itt_task_end", &end, .group = 1},
    {0},
};

static struct {
    long words[7];
    pthread_mutex_t mutex;
    void *library, *error_handler, *paths, *entries, *rest[8];
} global = {.entries = entries};

int main(void)
{
    global.library = dlopen(getenv("INTEL_LIBITTNOTIFY64"), RTLD_LAZY);
    if (!global.library)
        return 1;
    ((void (*)(void *, int))dlsym(global.library, "__itt_api_init"))(&global, -1);
    void *domain = create_domain("test");
    pid_t child = fork();
    begin(domain, (struct id){{0}}, (struct id){{0}}, create_handle("loaded"));
    end(domain);
    return child && wait(NULL) < 0;
}
