#include "client/query/function.h"

#include "client/query/call_tree.h"
#include "common/nearest.h"

#define MOST_NEAR 3

enum closeness {
    MATCH_UNTRIED,
    MATCH_NONE,
    MATCH_INNER_SCOPES,
    MATCH_BARE,
    MATCH_WITHOUT_PARAMETERS,
    MATCH_WHOLE,
};

struct search {
    const struct query *query;
    char *name;
    const char *module; /* NULL for any */
    GString *bare;
    bool suggests; /* finding the nearest name is slow, so it waits for a search to fail */
    struct nearest nearest;
    GPtrArray *containing; /* a few names that have the typed one in them */
    char *unsampled;       /* a match in a binary */
};

static void search_deinit(struct search *search)
{
    g_free(search->name);
    g_string_free(search->bare, true);
    g_ptr_array_unref(search->containing);
    g_free(search->unsampled);
}

/* The length of a C++ name less its parameters and what follows them, such as " const". */
static size_t length_without_parameters(const char *name)
{
    const char *close = strrchr(name, ')');
    if (!close || close[1 + strspn(close + 1, " &constvlaie")])
        return strlen(name);
    int depth = 0;
    for (const char *at = close; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return (size_t)(at - name);
    }
    return strlen(name);
}

/* Also less template arguments, ABI tags and the return type. Rust's <T as Trait>::f is T::f. */
static const char *bare_name(GString *bare, const char *name)
{
    g_string_truncate(bare, 0);
    if (*name == '<' && strstr(name, ">::"))
        g_string_append_len(bare, name + 1, (gssize)strcspn(name + 1, "<> "));
    const char *end = name + length_without_parameters(name);
    int angles = 0, others = 0;
    for (const char *at = name; at < end; at++) {
        if (!angles && !others && g_str_has_suffix(bare->str, "operator") && !g_ascii_isalnum(*at))
            return g_string_append_len(bare, at, end - at)->str;
        bool opens = *at == '<' || g_str_has_prefix(at, "[abi:");
        others += angles ? 0 : (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        if (opens || angles)
            angles += (*at == '<' || *at == '[') - (*at == '>' || *at == ']');
        else if (*at == ' ' && !others)
            g_string_truncate(bare, 0);
        else
            g_string_append_c(bare, *at);
    }
    return bare->str;
}

static bool ends_at_scope(const char *name, size_t length, const char *tail)
{
    size_t size = strlen(tail);
    return size && length > size && !memcmp(name + length - size, tail, size) &&
           strchr(":. ", name[length - size - 1]);
}

static enum closeness closeness(struct search *search, const char *name)
{
    const char *typed = search->name;
    if (g_str_equal(name, typed))
        return MATCH_WHOLE;
    size_t length = length_without_parameters(name);
    if (length == strlen(typed) && !memcmp(name, typed, length))
        return MATCH_WITHOUT_PARAMETERS;
    const char *bare = bare_name(search->bare, name);
    if (g_str_equal(bare, typed))
        return MATCH_BARE;
    if (ends_at_scope(bare, strlen(bare), typed) || ends_at_scope(name, length, typed) ||
        ends_at_scope(name, strlen(name), typed))
        return MATCH_INNER_SCOPES;
    if (search->containing->len < MOST_NEAR && *typed && strcasestr(bare, typed) &&
        !g_ptr_array_find_with_equal_func(search->containing, bare, g_str_equal, NULL))
        g_ptr_array_add(search->containing, g_strdup(bare));
    if (!search->suggests)
        return MATCH_NONE;
    nearest_offer(&search->nearest, bare);
    if (!strchr(typed, ':') && strchr(bare, ':'))
        nearest_offer(&search->nearest, strrchr(bare, ':') + 1);
    return MATCH_NONE;
}

static bool is_module(const struct module *module, const char *typed)
{
    return !typed || g_str_equal(module->name, typed) || g_str_equal(module->path, typed);
}

static int compare_functions(const void *left, const void *right, void *names)
{
    const struct function *a = left, *b = right;
    return strcmp(names_string(names, a->name), names_string(names, b->name))
               ?: (a->module > b->module) - (a->module < b->module);
}

static void find_sampled(struct search *search, struct functions *functions)
{
    const struct query *query = search->query;
    const struct profile *profile = query->profile;
    AUTO_FREE uint32_t *kin = module_kin(profile);
    AUTO(map_deinit) struct map verdicts = {0}, found = {0};
    uint64_t best = MATCH_INNER_SCOPES;
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        struct location location = profile->locations.items[id];
        if (location.offset & LOCATION_OF_DATA ||
            !is_module(&profile->modules.items[location.module], search->module))
            continue;
        size_t count;
        for (const struct name *name = names_at(query->names, id, &count); count--; name++) {
            uint64_t *verdict = &map_put(&verdicts, name->function)->number;
            *verdict = *verdict ?: closeness(search, names_string(query->names, name->function));
            if (*verdict < best ||
                map_put(&found, (uint64_t)kin[location.module] << 32 | name->function)->number++)
                continue;
            if (*verdict > best)
                functions->list.count = 0;
            best = *verdict;
            VEC_PUSH(&functions->list, {name->function, location.module});
        }
    }
}

static void try_symbol(void *context, const char *name)
{
    struct search *search = context;
    if (!search->unsampled && closeness(search, name) != MATCH_NONE)
        search->unsampled = g_strdup(name);
}

static struct error *explain_absence(struct search *search)
{
    const struct profile *profile = search->query->profile;
    AUTO(map_deinit) struct map tried = {0};
    VEC_FOREACH(module, &profile->modules) {
        uint64_t content = map_hash_words(module->digest.bytes, DIGEST_SIZE);
        if (!is_module(module, search->module) ||
            (module->identified && map_put(&tried, content)->number++))
            continue;
        names_list_symbols(module_result(profile, module), module, try_symbol, search);
        if (search->unsampled)
            return error_new("%s is in %s, but was never sampled: it did not run, or too briefly; "
                             "record for longer, or raise -F",
                             search->unsampled, module->name);
    }
    struct error *error = error_new("there is no function '%s' in %s", search->name,
                                    search->module ?: "the binaries that were sampled");
    g_autoptr(GString) near = g_string_new(search->nearest.name);
    for (size_t i = 0; i < search->containing->len; i++) {
        const char *name = search->containing->pdata[i];
        if (!g_str_equal(name, search->nearest.name))
            g_string_append_printf(near, "%s%s", near->len ? ", " : "", name);
    }
    return near->len ? error_advise(error, "the nearest %s %s",
                                    strstr(near->str, ", ") ? "are" : "is", near->str)
                     : error_advise(error, "`sonde report --functions MODULE` lists a module's");
}

struct error *functions_find(struct functions *functions, const struct query *query,
                             const char *typed)
{
    *functions = (struct functions){0};
    AUTO(search_deinit)
    struct search search = {.query = query,
                            .name = g_strdup(typed),
                            .bare = g_string_new(NULL),
                            .containing = g_ptr_array_new_with_free_func(g_free)};
    search.nearest.typed = search.name;
    char *at = strrchr(search.name, '@');
    VEC_FOREACH(module, &query->profile->modules) {
        if (at && is_module(module, at + 1)) {
            *at = 0;
            search.module = at + 1;
        }
    }
    find_sampled(&search, functions);
    if (!functions->list.count) {
        search.suggests = true;
        find_sampled(&search, functions);
        return explain_absence(&search);
    }
    qsort_r(functions->list.items, functions->list.count, sizeof(struct function),
            compare_functions, (void *)query->names);
    return NULL;
}

void functions_deinit(struct functions *functions)
{
    VEC_DEINIT(&functions->list);
}
