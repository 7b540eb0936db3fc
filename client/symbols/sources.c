#include "client/symbols/sources.h"

#include "client/store/cache.h"
#include "client/symbols/inflate.h"
#include "common/debug_files.h"
#include "common/identity.h"
#include "common/io.h"

#include <fcntl.h>
#include <sys/stat.h>

struct held_file {
    Elf *elf;
    struct digest digest;
    bool used;
};

/* The state of gathering one module's files. */
struct gathering {
    struct sources *sources;
    const struct module *module;
    struct finder *finder;
    VEC(struct held_file) held; /* its debug files */
    struct map single_units;    /* a split unit's id -> its .dwo file's index in `held` */
    VEC(size_t) others;         /* the indexes of the rest */
    char *refusal;              /* in the search for the current file */
};

struct error *finder_init(struct finder *finder, struct result *result,
                          const struct finalize_options *options)
{
    *finder = (struct finder){result, options, .root = open("/", O_PATH | O_CLOEXEC)};
    g_autofree char *cache_path = cache_directory("");
    AUTO_CLOSE int cache = cache_path ? open(cache_path, O_PATH | O_CLOEXEC) : -1;
    finder->identities = identity_open_table(cache);
    g_autoptr(GStrvBuilder) directories = g_strv_builder_new();
    for (char **given = options->search_dirs; given && *given; given++) {
        AUTO_FREE char *absolute = realpath(*given, NULL);
        if (absolute)
            g_strv_builder_add(directories, absolute);
    }
    finder->directories = g_strv_builder_end(directories);
    return options->debuginfod ? debuginfod_create(options, &finder->debuginfod) : NULL;
}

void finder_deinit(struct finder *finder)
{
    close_fd(&finder->root);
    close_fd(&finder->identities);
    g_strfreev(finder->directories);
    g_clear_pointer(&finder->builds, g_hash_table_unref);
    debuginfod_destroy(finder->debuginfod);
}

static bool identify(const struct finder *finder, int fd, struct digest *digest)
{
    struct error *error = identity_of(finder->identities, fd, digest);
    error_destroy(error);
    return !error;
}

/* A result that cannot be written still gets its names from the file, this once. */
static void archive(const struct finder *finder, int fd, const struct digest *digest,
                    const struct digest *serves)
{
    bool cached;
    struct digest imported;
    struct error *error = result_link_cached(finder->result, digest, serves, &cached);
    if (!error && !cached)
        error = result_import(finder->result, fd, serves, &imported);
    if (error)
        finalize_notice(finder->options, "%s", error->message);
    error_destroy(error);
}

static void note_refusal(struct gathering *gathering, const char *path, const char *reason)
{
    if (!gathering->refusal)
        gathering->refusal = xasprintf("%s was refused: %s", path, reason);
}

/* A refusal matters only if nothing better turned up. */
static void end_search(struct gathering *gathering, bool found)
{
    if (!found && !gathering->sources->refusal)
        gathering->sources->refusal = TAKE(gathering->refusal);
    free(TAKE(gathering->refusal));
}

static void try_binary(struct gathering *gathering, const char *directory, const char *name)
{
    const struct module *module = gathering->module;
    g_autofree char *path = g_build_filename(directory, name, NULL);
    AUTO_CLOSE int fd = gathering->sources->fd < 0 ? open_regular(AT_FDCWD, path) : -1;
    struct stat status;
    struct digest digest;
    if (fd < 0)
        return;
    /* Files in /proc have size 0, and may never end. */
    if (fstat(fd, &status) < 0 || !status.st_size || (uint64_t)status.st_size != module->size ||
        !identify(gathering->finder, fd, &digest) || !digest_equal(&digest, &module->digest)) {
        note_refusal(gathering, path, "it is not the file that ran");
        return;
    }
    archive(gathering->finder, fd, &digest, NULL);
    gathering->sources->fd = take_fd(&fd);
}

static void find_binary(struct gathering *gathering)
{
    const struct module *module = gathering->module;
    struct finder *finder = gathering->finder;
    bool cached = false;
    error_destroy(result_link_cached(finder->result, &module->digest, NULL, &cached));
    if (cached)
        gathering->sources->fd = result_open_file(finder->result, &module->digest, NULL);
    for (char **directory = finder->directories; *directory; directory++) {
        try_binary(gathering, *directory, module->name);
        try_binary(gathering, *directory, module->path);
    }
    try_binary(gathering, "/", module->path);
    end_search(gathering, gathering->sources->fd >= 0);
}

/* Keeps only the mapping, since split DWARF can be thousands of files. */
static Elf *keep_open(struct sources *sources, Elf *elf)
{
    if (elf) {
        elf_cntl(elf, ELF_C_FDREAD);
        VEC_PUSH(&sources->opened, elf);
    }
    return elf;
}

/* 0 unless it is a .dwo file. */
static uint64_t single_unit_id(Elf *elf)
{
    GElf_Shdr header;
    if (elf_section(elf, ".debug_cu_index", &header))
        return 0;
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
    struct dw_file file = {0};
    inflate_dwarf(elf, true, &file, buffers);
    for (uint64_t offset = 0;;) {
        AUTO(dw_unit_deinit) struct dw_unit unit;
        if (!dw_unit_init(&file, offset, &unit) || unit.split_id)
            return unit.split_id;
        offset = unit.end;
    }
}

static struct held_file *hold(struct gathering *gathering, Elf *elf, struct digest digest)
{
    size_t index = gathering->held.count;
    uint64_t id = single_unit_id(elf);
    if (id && id != UINT64_MAX)
        map_put(&gathering->single_units, id)->number = index;
    else
        VEC_PUSH(&gathering->others, index);
    VEC_PUSH(&gathering->held, {keep_open(gathering->sources, elf), .digest = digest});
    return &gathering->held.items[index];
}

static void hold_archived(struct gathering *gathering, const struct result *result)
{
    size_t count;
    const struct digest *binary = &gathering->module->digest;
    AUTO_FREE struct digest *digests = result_debug_files(result, binary, &count);
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int fd = result_open_file(result, &digests[i], binary);
        Elf *elf = fd < 0 ? NULL : elf_open(fd);
        if (elf)
            hold(gathering, elf, digests[i]);
    }
}

static struct held_file *among_held(struct gathering *gathering, const struct debug_link *link)
{
    const struct map_slot *single = map_find(&gathering->single_units, link->split_id);
    if (single)
        return &gathering->held.items[single->number];
    struct held_file *best = NULL;
    VEC_FOREACH(index, &gathering->others) {
        struct held_file *file = &gathering->held.items[*index];
        if (!debug_link_mismatch(link, file->elf) && (!best || elf_has_dwarf(file->elf)))
            best = file;
    }
    return best;
}

static bool ask_servers(struct gathering *gathering, const struct debug_link *link,
                        struct debug_file *file)
{
    struct debuginfod *debuginfod = gathering->finder->debuginfod;
    int fd =
        debuginfod ? debuginfod_fetch(debuginfod, link->build_id, gathering->module->name) : -1;
    if (fd < 0)
        return false;
    *file = (struct debug_file){xstrdup("debuginfod"), fd, elf_open(fd)};
    const char *reason = debug_link_mismatch(link, file->elf);
    if (reason && *reason)
        note_refusal(gathering, "debuginfod's file", reason);
    return !reason;
}

static GBytes *build_id_key(struct cursor id)
{
    return g_bytes_new(id.at, cursor_left(&id));
}

static void list_builds(GHashTable *builds, const char *directory)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        AUTO_CLOSE int fd = open_regular(AT_FDCWD, path);
        AUTO(elf_close) Elf *elf = fd < 0 ? NULL : elf_open(fd);
        if (!elf)
            continue;
        g_autoptr(GBytes) id = build_id_key(elf_build_id(elf));
        GElf_Shdr header;
        bool is_better = elf_has_dwarf(elf) || (elf_section(elf, ".symtab", &header) &&
                                                !g_hash_table_contains(builds, id));
        if (g_bytes_get_size(id) && is_better)
            g_hash_table_replace(builds, g_steal_pointer(&id), g_steal_pointer(&path));
    }
}

/* A program is often deployed under another name than it was built with. */
static bool find_renamed(struct finder *finder, const struct debug_link *link,
                         struct debug_file *file)
{
    if (!finder->builds) {
        finder->builds = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                               (GDestroyNotify)g_bytes_unref, g_free);
        for (char **directory = finder->directories; *directory; directory++)
            list_builds(finder->builds, *directory);
    }
    g_autoptr(GBytes) id = build_id_key(link->build_id);
    const char *path = g_hash_table_lookup(finder->builds, id);
    int fd = path ? open_regular(AT_FDCWD, path) : -1;
    if (fd < 0)
        return false;
    *file = (struct debug_file){xstrdup(path), fd, elf_open(fd)};
    if (debug_link_mismatch(link, file->elf))
        debug_file_deinit(file);
    return file->path;
}

static struct held_file *search(struct gathering *gathering, const struct debug_link *link)
{
    struct sources *sources = gathering->sources;
    struct finder *finder = gathering->finder;
    const char *path = gathering->module->path;
    struct debug_search places = {finder->root, path, finder->directories, NULL};
    AUTO(debug_file_deinit) struct debug_file file = {0};
    struct digest digest;
    bool found = debug_link_follow(&places, link, sources->separate_path ?: path, &file);
    gathering->refusal = places.refusal;
    found = found || find_renamed(finder, link, &file);
    found = (found || ask_servers(gathering, link, &file)) && identify(finder, file.fd, &digest);
    end_search(gathering, found);
    if (!found)
        return NULL;
    archive(finder, file.fd, &digest, &gathering->module->digest);
    if (link->kind == DEBUG_SEPARATE)
        sources->separate_path = xstrdup(file.path);
    return hold(gathering, TAKE(file.elf), digest);
}

static Elf *follow(struct gathering *gathering, const struct debug_link *link)
{
    struct sources *sources = gathering->sources;
    struct held_file *file = among_held(gathering, link);
    bool is_enough = file && (link->kind != DEBUG_SEPARATE || elf_has_dwarf(file->elf));
    if (!is_enough && gathering->finder && !finalize_is_cancelled(gathering->finder->options))
        file = search(gathering, link) ?: file;
    if (!file && link->kind != DEBUG_SEPARATE && !sources->missing)
        sources->missing = xstrdup(link->name);
    if (!file)
        return NULL;
    if (!file->used)
        VEC_PUSH(&sources->identities, file->digest);
    file->used = true;
    return file->elf;
}

static void follow_links(struct gathering *gathering)
{
    struct sources *sources = gathering->sources;
    struct debug_link link;
    if (debug_link_separate(sources->binary, &link))
        sources->separate = follow(gathering, &link);
    if (!elf_has_dwarf(sources->separate ?: sources->binary))
        return;
    sources->dwarf = sources->separate ?: sources->binary;
    if (debug_link_shared(sources->dwarf, &link))
        sources->shared = follow(gathering, &link);
    AUTO(unit_roots_deinit) struct unit_roots skeletons = {.elf = sources->dwarf};
    while (debug_link_split(&skeletons, &link)) {
        if (link.split_id != UINT64_MAX)
            map_put(&sources->splits, link.split_id)->pointer = follow(gathering, &link);
    }
}

void sources_init(struct sources *sources, const struct result *result, const struct module *module,
                  struct finder *finder)
{
    *sources = (struct sources){.fd = -1};
    if (!module->identified)
        return;
    struct gathering gathering = {.sources = sources, .module = module, .finder = finder};
    sources->fd = result_open_file(result, &module->digest, NULL);
    if (sources->fd < 0 && finder)
        find_binary(&gathering);
    VEC_PUSH(&sources->identities, module->digest);
    if (sources->fd >= 0 && module->kind == PB__MODULE_KIND__MODULE_KIND_ELF)
        sources->binary = keep_open(sources, elf_open(sources->fd));
    if (!sources->binary)
        return;
    sources->has_go_table = go_table_init(&sources->go, sources->binary);
    hold_archived(&gathering, result);
    follow_links(&gathering);
    VEC_DEINIT(&gathering.held);
    VEC_DEINIT(&gathering.others);
    map_deinit(&gathering.single_units);
}

void sources_deinit(struct sources *sources)
{
    VEC_FOREACH(elf, &sources->opened)
        elf_close(elf);
    VEC_DEINIT(&sources->opened);
    VEC_DEINIT(&sources->identities);
    map_deinit(&sources->splits);
    close_fd(&sources->fd);
    free(sources->separate_path);
    free(sources->missing);
    free(sources->refusal);
}

Elf *sources_split_file(const struct sources *sources, uint64_t id)
{
    return map_pointer(&sources->splits, id);
}
