#include "agentd/host/virtualization.h"

#include "agentd/host/procfs.h"

#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

struct signature {
    const char *prefix, *name;
};

/* Clouds and products that run on KVM or imitate it: only the firmware tells them apart. */
static const struct signature products[] = {
    {"Amazon EC2", "amazon"},
    {"Google Compute Engine", "google"},
    {"innotek", "oracle"},
    {"VirtualBox", "oracle"},
    {"Xen", "xen"},
    {"Parallels", "parallels"},
    {NULL, NULL},
};

static const struct signature firmware[] = {
    {"KVM", "kvm"},     {"OpenStack", "kvm"},     {"KubeVirt", "kvm"},
    {"QEMU", "qemu"},   {"VMware", "vmware"},     {"Bochs", "bochs"},
    {"BHYVE", "bhyve"}, {"Hyper-V", "microsoft"}, {"Apple Virtualization", "apple"},
    {NULL, NULL},
};

static const char *match(const struct signature *signature, const char *text)
{
    while (signature->prefix && strncmp(text, signature->prefix, strlen(signature->prefix)) != 0)
        signature++;
    return signature->name;
}

static const char *match_dmi(const struct signature *signatures)
{
    static const char *const files[] = {"product_name", "sys_vendor", "board_vendor", "bios_vendor",
                                        "product_version"};
    const char *name = NULL;
    for (size_t i = 0; i < COUNT_OF(files) && !name; i++) {
        char text[128];
        procfs_read(text, sizeof(text), "/sys/class/dmi/id/%s", files[i]);
        if (strstr(text, ".metal")) /* a cloud's bare-metal instance */
            return NULL;
        name = match(signatures, text);
    }
    return name;
}

/* NULL if the processor does not say. */
static const char *ask_processor(void)
{
#ifdef __x86_64__
    static const struct signature vendors[] = {
        {"KVMKVMKVM", "kvm"}, {"Linux KVM Hv", "kvm"},       {"TCGTCGTCG", "qemu"},
        {"XenVMM", "xen"},    {"VMwareVMware", "vmware"},    {"bhyve", "bhyve"},
        {"ACRNACRN", "acrn"}, {"Microsoft Hv", "microsoft"}, {"VBoxVBox", "oracle"},
        {"", "vm-other"},
    };
    unsigned leaf, words[4] = {0};
    __cpuid(1, leaf, words[0], words[1], words[2]);
    if (!(words[1] >> 31))
        return "none";
    __cpuid(0x40000000, leaf, words[0], words[1], words[2]);
    return match(vendors, (const char *)words);
#else
    return NULL;
#endif
}

static const char *ask_device_tree(void)
{
    static const struct signature hypervisors[] = {
        {"linux,kvm", "kvm"},         {"xen", "xen"}, {"vmware", "vmware"},
        {"linux,dummy-virt", "qemu"}, {NULL, NULL},
    };
    char text[128];
    if (!procfs_read(text, sizeof(text), "/proc/device-tree/hypervisor/compatible"))
        procfs_read(text, sizeof(text), "/proc/device-tree/compatible");
    return match(hypervisors, text);
}

const char *detect_hypervisor(void)
{
    const char *processor = ask_processor();
    if (processor && strcmp(processor, "none") == 0)
        return processor;
    const char *name = match_dmi(products);
    if (!name)
        name = processor;
    if (!name)
        name = match_dmi(firmware);
    if (!name)
        name = ask_device_tree();
    return name ? name : "none";
}

const char *detect_container(void)
{
    static const struct signature managers[] = {
        {"docker", "docker"},
        {"podman", "podman"},
        {"lxc-libvirt", "lxc-libvirt"},
        {"lxc", "lxc"},
        {"systemd-nspawn", "systemd-nspawn"},
        {"", "container-other"},
    };
    char text[256];
    if (access("/proc/vz", F_OK) == 0 && access("/proc/bc", F_OK) != 0)
        return "openvz";
    procfs_read(text, sizeof(text), "/proc/sys/kernel/osrelease");
    if (strstr(text, "Microsoft") || strstr(text, "WSL"))
        return "wsl";
    if (procfs_read(text, sizeof(text), "/run/systemd/container"))
        return match(managers, text);
    if (access("/run/.containerenv", F_OK) == 0)
        return "podman";
    if (access("/.dockerenv", F_OK) == 0)
        return "docker";
    const char *declared = getenv("container");
    if (declared && *declared)
        return match(managers, declared);
    return getenv("KUBERNETES_SERVICE_HOST") ? "container-other" : "none";
}
