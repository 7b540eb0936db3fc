#include "agentd/runtime/jit/switches.h"

#include "agentd/host/procfs.h"
#include "agentd/runtime/jit/dialects.h"
#include "common/elf_file.h"
#include "common/io.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#define MARKER "SONDE_JIT_OUTPUT"
/* The odd spelling marks it as Sonde's. */
#define OWN_MAP_SWITCH "--perf-basic_prof"
/* Node 10 lacks these switches. It knows no quotes either, so it takes them for mere words. */
#define OWN_SPARING_SWITCH "\"" OWN_MAP_SWITCH "-only-functions\""
#define OWN_FRAMES_SWITCH " \"" NODE_FRAMES_SWITCH "\""
/* A map and a jitdump, which alone lists precompiled methods. The 0 marks the value as Sonde's. */
#define DOTNET_VALUE "01"
#define LARGEST_OLD_NODE (48 * MIB)
#define LAST_QUIET_VERSION 12
#define LAST_QUIET_LIBRARY 72
#define LAST_SPARING_VERSION 22
#define LAST_SPARING_LIBRARY 127
#define PIDS_AHEAD 4096
#define LARGEST_LIST (256 * KIB)

/* What follows `part` where it first is among the file's dynamic names, or NULL. */
static const char *after_name(Elf *elf, const char *part)
{
    struct cursor names = elf ? elf_section_bytes(elf, ".dynstr") : (struct cursor){0};
    const uint8_t *found =
        cursor_left(&names) ? memmem(names.at, cursor_left(&names), part, strlen(part)) : NULL;
    return found ? cursor_string_at(names, (size_t)(found - names.at) + strlen(part)) : NULL;
}

/* Until Node got a new parser of options, early in version 10, it refused these switches. */
static bool is_old_node(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || (size_t)status.st_size > LARGEST_OLD_NODE)
        return false;
    AUTO(elf_close) Elf *elf = elf_open(fd);
    return after_name(elf, "_ZN4node14no_deprecationE") && !after_name(elf, "options_parser");
}

/* How a version writes a map. V8 prints its log on stdout if it cannot create it where it runs. */
enum mapping {
    MAPPING_UNKNOWN,
    MAPPING_QUIETLY, /* with a log, which it never prints */
    MAPPING_SPARING, /* with no log, if the map has functions alone */
    MAPPING_WITH_LOG,
};

static enum mapping mapping_of(uint64_t version, uint64_t last_quiet, uint64_t last_sparing)
{
    if (!version)
        return MAPPING_UNKNOWN;
    if (version <= last_quiet)
        return MAPPING_QUIETLY;
    return version <= last_sparing ? MAPPING_SPARING : MAPPING_WITH_LOG;
}

/* By its library's number, or else by its header. */
static enum mapping find_mapping(int fd)
{
    AUTO(elf_close) Elf *elf = elf_open(fd);
    const char *library = after_name(elf, "libnode.so.");
    if (library)
        return mapping_of(strtoul(library, NULL, 10), LAST_QUIET_LIBRARY, LAST_SPARING_LIBRARY);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    AUTO_FREE char *path = realpath(link, NULL);
    char header[8 * KIB] = "";
    if (path)
        procfs_read(header, sizeof(header), "%s/../include/node/node_version.h", dirname(path));
    return mapping_of(procfs_field_number(header, "#define NODE_MAJOR_VERSION"), LAST_QUIET_VERSION,
                      LAST_SPARING_VERSION);
}

/* The command itself, or else the `node` on its PATH; or -1. */
static int open_node(const char *command)
{
    bool by_path = strchr(command, '/') && dialect_of_path(command) == DIALECT_NODE;
    int fd = by_path ? open_regular(AT_FDCWD, command) : -1;
    AUTO_FREE char *list = xstrdup(getenv("PATH") ?: "");
    for (char *rest = list, *folder; fd < 0 && (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/node", folder);
        fd = open_regular(AT_FDCWD, path);
    }
    return fd;
}

/* NULL if none is safe. The command may go on to run Node in any other directory. */
static const char *choose_map_switch(const char *command)
{
    AUTO_CLOSE int fd = open_node(command);
    if (is_old_node(fd))
        return NULL;
    enum mapping mapping = fd >= 0 ? find_mapping(fd) : MAPPING_UNKNOWN;
    bool may_print = mapping == MAPPING_UNKNOWN || mapping == MAPPING_WITH_LOG;
    if (may_print && access(".", W_OK) < 0)
        return NULL;
    return mapping == MAPPING_QUIETLY || mapping == MAPPING_WITH_LOG ? OWN_MAP_SWITCH
                                                                     : OWN_SPARING_SWITCH;
}

/* V8 aborts if it cannot create its map: another user may have left one with an id that is due. */
static bool maps_can_be_written(void)
{
    DIR *directory = access("/tmp", W_OK) == 0 ? opendir("/tmp") : NULL;
    if (!directory)
        return false;
    bool vacant = true;
    unsigned long own = (unsigned long)getpid();
    for (const struct dirent *entry; vacant && (entry = readdir(directory));) {
        struct stat status;
        if (strncmp(entry->d_name, "perf-", 5) == 0 &&
            strtoul(entry->d_name + 5, NULL, 10) - own < PIDS_AHEAD &&
            fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            vacant = status.st_uid == geteuid() && S_ISREG(status.st_mode);
    }
    closedir(directory);
    return vacant;
}

/* Up to Node 20, V8's own sampler deadlocks if interpreted functions have frames of their own. */
static bool mentions_sampler(const char *text)
{
    const char *prof = strstr(text, "--prof");
    return (prof && !isalpha(prof[strlen("--prof")])) || strstr(text, "--cpu-prof") ||
           strstr(text, "--inspect");
}

void switches_set(char *const *arguments, pid_t agent)
{
    if (!maps_can_be_written())
        return;
    AUTO_FREE char *marker = xasprintf("%d", agent);
    setenv(MARKER, marker, 1);
    if (!getenv(DOTNET_VARIABLE) && !getenv("COMPlus_PerfMapEnabled")) {
        setenv(DOTNET_VARIABLE, DOTNET_VALUE, 1);
        /* One stub at a time: .NET 10 breaks off its jitdump at the first whole block of them. */
        setenv("DOTNET_PerfMapStubGranularity", "2", 0);
    }
    const char *own = getenv("NODE_OPTIONS") ?: "";
    const char *map = choose_map_switch(*arguments);
    if (!map || strstr(own, OWN_MAP_SWITCH))
        return;
    bool sampled = mentions_sampler(own);
    for (; *arguments; arguments++)
        sampled |= mentions_sampler(*arguments);
    AUTO_FREE char *options =
        xasprintf("%s%s%s%s", own, *own ? " " : "", map, sampled ? "" : OWN_FRAMES_SWITCH);
    setenv("NODE_OPTIONS", options, 1);
}

/* The strings of /proc/PID/NAME, in `buffer`. */
static struct cursor read_list(uint32_t pid, const char *name, char *buffer)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/%s", pid, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    for (ssize_t got; fd >= 0 && (got = read(fd, buffer + size, LARGEST_LIST - size)) > 0;)
        size += (size_t)got;
    return cursor_over(buffer, size);
}

static const char *value_of(struct cursor environment, const char *name)
{
    size_t length = strlen(name);
    while (cursor_left(&environment)) {
        const char *entry = cursor_string(&environment);
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return "";
}

/* What a switch of the user's own asks for. `certain` is false among a script's arguments. */
static unsigned asked_by(const char *word, bool certain)
{
    char plain[32];
    (void)snprintf(plain, sizeof(plain), "%s", word);
    for (char *at = plain; (at = strchr(at, '_'));)
        *at = '-';
    if (strncmp(plain, NODE_MAP_SWITCH, strlen(NODE_MAP_SWITCH)) == 0)
        return CAUSED_MAP | CAUSED_LOG;
    bool logs = strcmp(plain, "--prof") == 0 || strcmp(plain, "--perf-prof") == 0 ||
                (certain && (strncmp(plain, "--log", 5) == 0 || strncmp(plain, "--prof", 6) == 0));
    return logs ? CAUSED_LOG : 0;
}

static unsigned caused_in_node(uint32_t pid, const char *given, char *buffer)
{
    AUTO_FREE char *options = xstrdup(given);
    char *ours = strstr(options, OWN_MAP_SWITCH);
    if (!ours)
        return 0;
    memset(ours, ' ', strlen(OWN_MAP_SWITCH));
    unsigned asked = 0;
    for (char *rest = options, *word; (word = strsep(&rest, " \""));)
        asked |= asked_by(word, true);
    struct cursor arguments = read_list(pid, "cmdline", buffer);
    cursor_string(&arguments);
    /* The word after a switch may be its value and not the script. In doubt, a log is kept. */
    for (bool certain = true, may_be_value = false; cursor_left(&arguments);) {
        const char *word = cursor_string(&arguments);
        certain &= *word == '-' || may_be_value;
        may_be_value = *word == '-' && !strchr(word, '=');
        asked |= asked_by(word, certain);
    }
    return (CAUSED_MAP | CAUSED_LOG) & ~asked;
}

unsigned switches_caused(uint32_t pid, pid_t agent)
{
    AUTO_FREE char *buffer = xrealloc(NULL, 1, LARGEST_LIST);
    struct cursor environment = read_list(pid, "environ", buffer);
    if (strtol(value_of(environment, MARKER), NULL, 10) != agent)
        return 0;
    unsigned dotnet =
        strcmp(value_of(environment, DOTNET_VARIABLE), DOTNET_VALUE) == 0 ? CAUSED_DUMP : 0;
    return dotnet | caused_in_node(pid, value_of(environment, "NODE_OPTIONS"), buffer);
}
