/*
 * The library that a program instrumented with Intel's ITT API loads through INTEL_LIBITTNOTIFY64.
 * It is linked against nothing, and turns the calls into those of sonde.h. The structures are the
 * leading parts of the ABI's.
 */
#include "agentd/collector/sonde.h"

#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))
#define SCOPE_HOST 1

struct id {
    uint64_t words[3];
};

/* The two fields of each that the ABI leaves to the collector are `name` and what follows it. */
struct domain {
    int enabled;
    const char *text;
    const void *wide_text;
    uint32_t name;
    uint64_t frame_begin_ns;
    struct domain *next;
};

struct handle {
    const char *text;
    const void *wide_text;
    uint32_t name;
    const void *unused[2];
};

typedef void function(void);

struct entry {
    const char *symbol;
    function **pointer, *first_call, *fallback;
    int group;
};

/* What each module that links Intel's stub passes in, from after the mutex. */
struct module {
    const void *library, *error_handler, *paths;
    struct entry *entries;
    const void *next, *threads;
    struct domain *domains;
};

static struct domain domains[SONDE_NAMES + 1];
static struct handle handles[SONDE_NAMES + 1];

static const char *text_of(const struct sonde_area *area, uint32_t name)
{
    return name ? area->names[name - 1].text : "";
}

/* A handle is made once, so it needs its name even before an agent listens. */
static struct sonde_area *area_for_names(void)
{
    struct sonde_area *area = sonde_connect() ?: SONDE_LOAD(sonde_area_1);
    return area || sonde_head_1->magic != SONDE_MAGIC ? area : sonde_map_area(sonde_head_1);
}

static struct domain *domain_create(const char *text)
{
    struct sonde_area *area = area_for_names();
    uint32_t name = area ? sonde_intern(area, text, SIZE_MAX, SONDE_FRAME) : 0;
    struct domain *domain = &domains[name];
    if (!SONDE_LOAD(domain->text)) {
        domain->name = name;
        domain->enabled = 1;
        SONDE_STORE(domain->text, text_of(area, name));
    }
    return domain;
}

static struct handle *string_handle_create(const char *text)
{
    struct sonde_area *area = area_for_names();
    uint32_t name = area ? sonde_intern(area, text, SIZE_MAX, SONDE_TASK) : 0;
    handles[name].text = text_of(area, name);
    handles[name].name = name;
    return &handles[name];
}

/* What the stub made before it loaded this library has only its text. */
static uint32_t resolve(struct sonde_area *area, uint32_t *name, const char *text, uint16_t kind)
{
    if (!*name && text && *text)
        *name = sonde_intern(area, text, SIZE_MAX, kind);
    return *name;
}

static void begin(uint64_t key, struct handle *handle)
{
    struct sonde_area *area = sonde_connect();
    if (area)
        sonde_begin(area, key, handle ? resolve(area, &handle->name, handle->text, SONDE_TASK) : 0);
}

static uint64_t key_of(const struct domain *domain, const struct id *id)
{
    uint64_t key = (uintptr_t)domain;
    for (size_t i = 0; i < 3; i++)
        key = (key ^ id->words[i]) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return key;
}

static void task_begin(struct domain *domain, struct id id, struct id parent, struct handle *name)
{
    begin((uintptr_t)domain, name);
}

static void task_begin_fn(struct domain *domain, struct id id, struct id parent, void *address)
{
    static struct handle unnamed = {.text = "[function]"};
    begin((uintptr_t)domain, &unnamed);
}

static void task_end(struct domain *domain)
{
    sonde_end((uintptr_t)domain);
}

static void task_begin_overlapped(struct domain *domain, struct id id, struct id parent,
                                  struct handle *name)
{
    begin(key_of(domain, &id), name);
}

static void task_end_overlapped(struct domain *domain, struct id id)
{
    sonde_end(key_of(domain, &id));
}

static void frame_submit(struct domain *domain, struct id *id, uint64_t begin_ns, uint64_t end_ns)
{
    struct sonde_area *area = sonde_connect();
    struct sonde_slot *slot = area ? sonde_enter(area) : NULL;
    if (slot) {
        sonde_record(area, slot, resolve(area, &domain->name, domain->text, SONDE_FRAME), begin_ns,
                     end_ns == UINT64_MAX ? sonde_now() : end_ns);
        sonde_leave(slot);
    } else if (area) {
        SONDE_ADD(area->head.dropped, 1);
    }
}

/* A frame with no id is the domain's one open frame, which any thread may end. */
static void frame_begin(struct domain *domain, struct id *id)
{
    struct sonde_area *area = sonde_connect();
    if (area && id)
        sonde_begin(area, key_of(domain, id),
                    resolve(area, &domain->name, domain->text, SONDE_FRAME));
    else if (area)
        (void)__sync_bool_compare_and_swap(&domain->frame_begin_ns, 0, sonde_now());
}

static void frame_end(struct domain *domain, struct id *id)
{
    uint64_t begin_ns = id ? 0 : __atomic_exchange_n(&domain->frame_begin_ns, 0, __ATOMIC_RELAXED);
    if (id)
        sonde_end(key_of(domain, id));
    else if (begin_ns)
        frame_submit(domain, NULL, begin_ns, UINT64_MAX);
}

/* An event is its name's id plus 1. */
static int event_create(const char *text, int size)
{
    struct sonde_area *area = area_for_names();
    return 1 + (int)(area
                         ? sonde_intern(area, text, size > 0 ? (size_t)size : SIZE_MAX, SONDE_EVENT)
                         : 0);
}

/* An event need not be ended: then it is counted, with no length, when it next starts. */
static int event_start(int event)
{
    struct sonde_area *area = sonde_connect();
    if (!area || event < 1 || event > SONDE_NAMES + 1)
        return 0;
    struct sonde_slot *slot = sonde_enter(area);
    uint32_t name;
    uint64_t begin_ns;
    if (slot && slot->depth <= SONDE_DEPTH && sonde_take(slot, (uint64_t)event, &name, &begin_ns))
        sonde_record(area, slot, name, begin_ns, begin_ns);
    if (slot)
        sonde_leave(slot);
    sonde_begin(area, (uint64_t)event, (uint32_t)event - 1);
    return 0;
}

static int event_end(int event)
{
    sonde_end((uint64_t)event);
    return 0;
}

static void marker(struct domain *domain, struct id id, struct handle *name, int scope)
{
    sonde_mark(name ? name->text : NULL);
}

static void pause_scoped(int scope)
{
    if (scope & SCOPE_HOST)
        sonde_pause();
}

static void resume_scoped(int scope)
{
    if (scope & SCOPE_HOST)
        sonde_resume();
}

#define CALL(name, implementation)                                                                 \
    {                                                                                              \
        "__itt_" name, (function *)(implementation)                                                \
    }

static const struct {
    const char *symbol;
    function *implementation;
} calls[] = {
    CALL("domain_create", domain_create),
    CALL("string_handle_create", string_handle_create),
    CALL("task_begin", task_begin),
    CALL("task_begin_fn", task_begin_fn),
    CALL("task_end", task_end),
    CALL("task_begin_overlapped", task_begin_overlapped),
    CALL("task_end_overlapped", task_end_overlapped),
    CALL("frame_begin_v3", frame_begin),
    CALL("frame_end_v3", frame_end),
    CALL("frame_submit_v3", frame_submit),
    CALL("get_timestamp", sonde_now),
    CALL("event_create", event_create),
    CALL("event_start", event_start),
    CALL("event_end", event_end),
    CALL("marker", marker),
    CALL("thread_set_name", sonde_name_thread),
    CALL("pause", sonde_pause),
    CALL("resume", sonde_resume),
    CALL("pause_scoped", pause_scoped),
    CALL("resume_scoped", resume_scoped),
    CALL("detach", sonde_pause),
};

static bool are_equal(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return *a == *b;
}

/* Some stubs leave every new domain off for the collector; in the others, off is deliberate. */
static void enable_domains(struct domain *first)
{
    for (const struct domain *domain = first; domain; domain = domain->next) {
        if (domain->enabled)
            return;
    }
    for (struct domain *domain = first; domain; domain = domain->next)
        domain->enabled = 1;
}

EXPORTED void __itt_api_init(void **global, int groups);

void __itt_api_init(void **global, int groups)
{
    /* Seven words and a mutex come first. That has five, or six in glibc on aarch64, and then the
     * list of entries would be read from `paths`, which is always NULL. */
    struct module *module = (struct module *)(global + 12);
    if (!module->entries)
        module = (struct module *)(global + 13);
    for (const struct entry *entry = module->entries; entry->symbol; entry++) {
        function *chosen = entry->fallback;
        for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
            if ((entry->group & groups) && are_equal(entry->symbol, calls[i].symbol))
                chosen = calls[i].implementation;
        }
        SONDE_STORE(*entry->pointer, chosen);
    }
    enable_domains(module->domains);
}
