#include "agentd/engine/perf/perf_rings.h"

#include "agentd/host/facts.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define RING_SMALLEST (16 * KIB)
#define MANY_CPUS 4

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

void perf_rings_deinit(struct perf_rings *rings)
{
    for (size_t i = 0; i < rings->count; i++) {
        munmap(rings->rings[i].control, page_size() + rings->size);
        close(rings->owners[i]);
    }
    free(rings->rings);
    free(rings->owners);
    *rings = (struct perf_rings){0};
}

static struct error *map_all(struct perf_rings *rings, const struct perf_source *source,
                             const id_list *cpus, size_t size)
{
    *rings = (struct perf_rings){.rings = xcalloc(cpus->count, sizeof(struct ring)),
                                 .owners = xcalloc(cpus->count, sizeof(int)),
                                 .size = size,
                                 .watermark = size > RING_USUAL_SIZE ? size / 2 : size / 4};
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_type = RING_SAMPLE_ID,
        .sample_id_all = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .comm = 1,
        .watermark = 1,
        .wakeup_watermark = (uint32_t)rings->watermark,
        .use_clockid = source->attr.use_clockid,
        .clockid = source->attr.clockid,
    };
    VEC_FOREACH(cpu, cpus) {
        AUTO_CLOSE int fd = perf_open(&attr, 0, (int)*cpu);
        if (fd < 0 && errno == ENODEV) /* it has just gone offline */
            continue;
        if (fd < 0)
            return error_errno("cannot open a perf event on CPU %u", *cpu);
        uint8_t *memory = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (memory == MAP_FAILED)
            return error_errno("cannot lock %zu KiB of memory for each CPU", size / KIB);
        rings->rings[rings->count] = (struct ring){
            .control = (void *)memory, .data = memory + page_size(), .size = size, .cpu = *cpu};
        rings->owners[rings->count++] = take_fd(&fd);
    }
    return NULL;
}

struct error *perf_rings_init(struct perf_rings *rings, const struct perf_source *source)
{
    id_list cpus = {0};
    facts_online_cpus(&cpus);
    struct error *error = NULL;
    for (size_t size = cpus.count > MANY_CPUS ? MIB : 2 * MIB;
         size >= MAX(RING_SMALLEST, page_size()); size /= 2) {
        error_destroy(error);
        error = map_all(rings, source, &cpus, size);
        if (!error)
            break;
        perf_rings_deinit(rings);
    }
    VEC_DEINIT(&cpus);
    return error_advise(error, "end this user's other profilers there, or raise `ulimit -l`");
}

void perf_rings_prompt_losses(struct perf_rings *rings)
{
    cpu_set_t before;
    char name[TASK_NAME_SIZE] = "";
    if (sched_getaffinity(0, sizeof(before), &before) < 0 || prctl(PR_GET_NAME, name) < 0)
        return;
    for (size_t i = 0; i < rings->count; i++) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(rings->rings[i].cpu, &only);
        if (!rings->rings[i].may_have_lost || sched_setaffinity(0, sizeof(only), &only) < 0)
            continue;
        ioctl(rings->owners[i], PERF_EVENT_IOC_ENABLE, 0);
        prctl(PR_SET_NAME, name);
        ioctl(rings->owners[i], PERF_EVENT_IOC_DISABLE, 0);
        sched_setaffinity(0, sizeof(before), &before);
    }
}
