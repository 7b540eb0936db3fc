#include "agentd/host/facts.h"

#include "agentd/host/virtualization.h"
#include "common/message.h"

#include <stdio.h>

/* Appends the rest of a field's line, without quotes. */
static void append_field(char *to, size_t size, const char *text, const char *key)
{
    const char *value = procfs_field(text, key);
    if (!value)
        return;
    value += *value == '"';
    size_t used = strlen(to);
    (void)snprintf(to + used, size - used, "%s%.*s", used ? " " : "", (int)strcspn(value, "\"\n"),
                   value);
}

void facts_online_cpus(id_list *cpus)
{
    char text[4096];
    procfs_read(text, sizeof(text), "/sys/devices/system/cpu/online");
    procfs_parse_cpus(text, cpus);
    if (cpus->count)
        return;
    for (long cpu = 0, count = sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++)
        VEC_PUSH(cpus, (uint32_t)cpu);
}

void facts_read(struct facts *facts)
{
    *facts = (struct facts){.host = PB__HOST__INIT};
    Pb__Host *host = &facts->host;
    uname(&facts->system);
    host->name = bytes_of(facts->system.nodename);
    host->kernel = bytes_of(facts->system.release);
    host->architecture = facts->system.machine;
    host->virtualization = (char *)detect_hypervisor();
    host->container = (char *)detect_container();
    host->perf_event_paranoid = (int32_t)procfs_number(PARANOID_PATH, 0);
    host->uid = geteuid();

    id_list cpus = {0};
    facts_online_cpus(&cpus);
    host->cpus = (uint32_t)cpus.count;
    VEC_DEINIT(&cpus);

    char text[1024];
    procfs_read(text, sizeof(text), "/proc/cpuinfo");
    static const char *const model_keys[] = {"model name", "CPU implementer", "CPU part"};
    for (size_t i = 0; i < COUNT_OF(model_keys); i++)
        append_field(facts->cpu_model, sizeof(facts->cpu_model), text, model_keys[i]);
    host->cpu_model = bytes_of(facts->cpu_model);

    procfs_read(text, sizeof(text), "/etc/os-release");
    append_field(facts->distribution, sizeof(facts->distribution), text, "ID=");
    append_field(facts->distribution, sizeof(facts->distribution), text, "ID_LIKE=");
    host->distribution = bytes_of(facts->distribution);
}
