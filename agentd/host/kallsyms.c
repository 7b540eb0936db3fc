#include "agentd/host/kallsyms.h"

#include "agentd/host/procfs.h"
#include "agentd/host/scratch.h"
#include "common/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define FILE_PREFIX "kernel-"
#define LAST_LINE " _etext\n"

void kallsyms_each(kallsym_fn *each, void *context)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return;
    char buffer[4096], line[1024];
    (void)setvbuf(file, buffer, _IOFBF, sizeof(buffer));
    for (bool more = true; more && fgets(line, sizeof(line), file);) {
        char *at;
        struct kallsym symbol = {.address = strtoull(line, &at, 16)};
        if (strlen(at) < sizeof(" T x"))
            continue;
        symbol.code = strchr("tTwW", at[1]);
        at += 3;
        at[strcspn(at, "\n")] = '\0';
        symbol.name = strsep(&at, "\t");
        symbol.owner = at ? at : "";
        more = each(context, &symbol);
    }
    (void)fclose(file);
}

static bool find_start(void *context, const struct kallsym *symbol)
{
    bool found = strcmp(symbol->name, "_stext") == 0;
    if (found)
        *(uint64_t *)context = symbol->address;
    return !found;
}

struct listing {
    FILE *out;
    uint64_t start;
};

static bool list_symbol(void *context, const struct kallsym *symbol)
{
    const struct listing *listing = context;
    bool last = strcmp(symbol->name, "_etext") == 0;
    bool padding = strncmp(symbol->name, "__pfx_", strlen("__pfx_")) == 0;
    if ((symbol->code || last) && !padding && !*symbol->owner && symbol->address >= listing->start)
        (void)fprintf(listing->out, "%" PRIx64 " %s\n", symbol->address - listing->start,
                      symbol->name);
    return !last;
}

/* The offset on the last line, or 0 if the file is not whole. */
static uint64_t text_size(int fd)
{
    char tail[64] = "";
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_size < (off_t)sizeof(tail) ||
        !read_all_at(fd, tail, sizeof(tail) - 1, (uint64_t)status.st_size - (sizeof(tail) - 1)))
        return 0;
    const char *end = strstr(tail, LAST_LINE);
    const char *line = end ? memrchr(tail, '\n', (size_t)(end - tail)) : NULL;
    return line ? strtoull(line + 1, NULL, 16) : 0;
}

static bool write_listing(int fd, uint64_t start)
{
    struct listing listing = {fd < 0 ? NULL : fdopen(dup(fd), "w"), start};
    if (!listing.out)
        return false;
    kallsyms_each(list_symbol, &listing);
    bool failed = ferror(listing.out);
    return fclose(listing.out) == 0 && !failed;
}

static void remove_earlier_boots(int directory)
{
    DIR *entries = fdopendir(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (strncmp(entry->d_name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0)
            unlinkat(directory, entry->d_name, 0);
    }
    closedir(entries);
}

static int create_listing(int directory, const char *name, uint64_t start)
{
    remove_earlier_boots(directory);
    AUTO_FREE char *draft = xasprintf("%s.%d", name, getpid());
    AUTO_CLOSE int fd = openat(directory, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (write_listing(fd, start)) {
        renameat(directory, draft, directory, name);
        return take_fd(&fd);
    }
    unlinkat(directory, draft, 0);
    close_fd(&fd);
    fd = scratch_file(directory);
    return write_listing(fd, start) ? take_fd(&fd) : -1;
}

uint64_t kallsyms_text_start(void)
{
    uint64_t start = 0;
    kallsyms_each(find_start, &start);
    return start;
}

struct kernel_text kallsyms_open_text(int directory)
{
    struct kernel_text text = {.start = kallsyms_text_start(), .fd = -1};
    if (!text.start)
        return text;
    char boot[64];
    procfs_read(boot, sizeof(boot), "/proc/sys/kernel/random/boot_id");
    AUTO_FREE char *name = xasprintf(FILE_PREFIX "%s", boot);
    text.fd = *boot ? open_regular(directory, name) : -1;
    if (!text_size(text.fd)) {
        close_fd(&text.fd);
        text.fd = create_listing(directory, name, text.start);
    }
    text.size = text_size(text.fd);
    return text;
}
