#include "agentd/serve/check/remedies.h"

#include "agentd/host/facts.h"

#include <errno.h>
#include <string.h>

static void add(Pb__Ability *ability, Pb__Place place, char *command)
{
    Pb__Remedy *remedy = NEW(Pb__Remedy);
    pb__remedy__init(remedy);
    remedy->place = place;
    remedy->command = command;
    ability->remedies = xrealloc(ability->remedies, ability->n_remedies + 1, sizeof(Pb__Remedy *));
    ability->remedies[ability->n_remedies++] = remedy;
}

static bool is_contained(const Pb__Host *host)
{
    return strcmp(host->container, "none") != 0;
}

/* A container cannot change the kernel's settings. */
static void add_sysctl(Pb__Ability *ability, const Pb__Host *host, const char *name, int value,
                       const char *more)
{
    add(ability, is_contained(host) ? PB__PLACE__PLACE_CONTAINER : PB__PLACE__PLACE_TARGET,
        xasprintf("%ssysctl kernel.%s=%d%s", host->uid || is_contained(host) ? "sudo " : "", name,
                  value, more));
}

static void add_capability(Pb__Ability *ability, const Pb__Host *host, const char *name)
{
    add(ability, PB__PLACE__PLACE_CONTAINER,
        xasprintf("%s run --cap-add %s IMAGE",
                  strcmp(host->container, "podman") == 0 ? "podman" : "docker", name));
}

void remedy_sudo(Pb__Ability *ability, const Pb__Host *host)
{
    if (host->uid)
        add(ability, PB__PLACE__PLACE_OPTION, xstrdup("--sudo"));
}

void remedy_perf(Pb__Ability *ability, const Pb__Host *host, int code, int paranoid)
{
    if (code == EPERM || (code == ENOSYS && access(PARANOID_PATH, F_OK) == 0))
        add_capability(ability, host, "PERFMON");
    if (code != EACCES || host->perf_event_paranoid <= paranoid)
        return;
    remedy_sudo(ability, host);
    if (!host->uid && is_contained(host))
        add_capability(ability, host, "PERFMON");
    add_sysctl(ability, host, "perf_event_paranoid", paranoid, "");
}

void remedy_ptrace(Pb__Ability *ability, const Pb__Host *host, bool own)
{
    long yama = procfs_number(YAMA_PATH, 0);
    if (yama >= YAMA_CLOSED)
        return;
    remedy_sudo(ability, host);
    if (own && yama)
        add_sysctl(ability, host, "yama.ptrace_scope", 0, "");
    if (!host->uid)
        add_capability(ability, host, "SYS_PTRACE");
}

void remedy_kernel_addresses(Pb__Ability *ability, const Pb__Host *host)
{
    if (procfs_number(KPTR_PATH, 0) < 2)
        remedy_sudo(ability, host);
    if (!host->uid && is_contained(host))
        add_capability(ability, host, "SYSLOG");
    add_sysctl(ability, host, "kptr_restrict", !host->uid,
               host->uid && host->perf_event_paranoid > 1 ? " kernel.perf_event_paranoid=1" : "");
}

void remedy_tracefs(Pb__Ability *ability, const Pb__Host *host)
{
    remedy_sudo(ability, host);
    if (!host->uid && is_contained(host))
        add_capability(ability, host, "SYS_ADMIN");
    else if (!host->uid)
        add(ability, PB__PLACE__PLACE_TARGET, xstrdup("mount -t tracefs none /sys/kernel/tracing"));
}

#define LIBVIRT                                                                                    \
    "virt-xml DOMAIN --edit --cpu host-passthrough && "                                            \
    "virt-xml DOMAIN --edit --features pmu.state=on"

void remedy_pmu(Pb__Ability *ability, const Pb__Host *host)
{
    static const struct {
        const char *hypervisor, *command;
    } settings[] = {
        {"kvm", LIBVIRT},
        {"qemu", LIBVIRT},
        {"vmware", "govc vm.change -vm NAME -vpmc-enabled=true"},
        {"microsoft", "Set-VMProcessor NAME -Perfmon @(\"pmu\")"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (strcmp(host->virtualization, settings[i].hypervisor) == 0)
            add(ability, PB__PLACE__PLACE_HOST, xstrdup(settings[i].command));
    }
}
