#include "client/symbols/assess.h"
#include "client/symbols/index.h"
#include "client/symbols/label.h"
#include "client/symbols/listed.h"
#include "client/symbols/variables.h"

/* A location on its way to a name. Those of one unit are taken together, to read it only once. */
struct pending {
    uint32_t location, unit;
    uint64_t address;
};

typedef VEC(struct pending) pending_list;

struct finalizing {
    const struct profile *profile;
    struct finder finder;
    struct names *names;
    struct names *earlier;  /* the index that is being replaced, once it is needed */
    GHashTable *ids;        /* a string -> its id */
    GHashTable *symbol_ids; /* a symbol as a binary has it -> the id of its name */
    size_t done;

    const struct module *module;
    struct symbolizer symbolizer;
    struct table unit;
    struct map seen; /* a string's place in the outline or in the unit -> its id */
};

static uint32_t intern(struct finalizing *state, const char *text)
{
    void *id;
    if (g_hash_table_lookup_extended(state->ids, text, NULL, &id))
        return GPOINTER_TO_UINT(id);
    struct names *names = state->names;
    char *copy = g_string_chunk_insert(names->chunk, text);
    g_hash_table_insert(state->ids, copy, GUINT_TO_POINTER(names->strings.count));
    VEC_PUSH(&names->strings, copy);
    return (uint32_t)names->strings.count - 1;
}

static uint32_t intern_symbol(struct finalizing *state, const char *symbol)
{
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(state->symbol_ids, symbol));
    if (!id) {
        g_autofree char *name = label_of_symbol(state->module, symbol);
        id = intern(state, name);
        g_hash_table_insert(state->symbol_ids, g_strdup(symbol), GUINT_TO_POINTER(id));
    }
    return id;
}

static uint32_t id_of(struct finalizing *state, const char *text,
                      uint32_t (*make)(struct finalizing *, const char *))
{
    struct map_slot *slot = map_put(&state->seen, (uintptr_t)text);
    if (!slot->number && *text)
        slot->number = make(state, text);
    return (uint32_t)slot->number;
}

/* The function that the address is in: by its symbol, else by its DWARF, else by its bounds. */
static void name_function(struct finalizing *state, uint64_t address, const char *in_dwarf,
                          struct name *name)
{
    const struct table *outline = &state->symbolizer.outline;
    const struct span *function = spans_find(&outline->code, address);
    const char *symbol = table_string(outline, function ? function->value : 0);
    if (!*symbol)
        symbol = in_dwarf;
    const struct module_symbol *listed = listed_symbol_at(state->module, address);
    name->inlined = listed && listed->inlined;
    name->unnamed = !*symbol;
    g_autofree char *label = *symbol ? NULL
                                     : label_of_unnamed(state->module, &state->symbolizer.sources,
                                                        function ? function->start : address);
    name->function = label ? intern(state, label) : id_of(state, symbol, intern_symbol);
}

static void name_location(struct finalizing *state, const struct pending *pending)
{
    struct place places[MAX_NAMES_AT_LOCATION];
    size_t count = table_places_at(&state->unit, pending->address, places, COUNT_OF(places));
    struct names *names = state->names;
    names->locations.items[pending->location] =
        (struct location_names){(uint32_t)names->list.count, (uint32_t)count};
    for (size_t i = count; i--;) {
        struct name name = {.file = id_of(state, places[i].file, intern),
                            .line = places[i].line,
                            .inlined = i + 1 < count};
        if (name.inlined)
            name.function = id_of(state, places[i].symbol, intern_symbol);
        else
            name_function(state, pending->address, places[i].symbol, &name);
        VEC_PUSH(&names->list, name);
    }
}

static int compare_pending(const void *left, const void *right)
{
    const struct pending *a = left, *b = right;
    if (a->unit != b->unit)
        return a->unit < b->unit ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

static bool report_progress(const struct finalizing *state)
{
    const struct finalize_options *options = state->finder.options;
    if (options->progress)
        options->progress(state->module->name, state->done, state->profile->locations.count);
    return !finalize_is_cancelled(options);
}

/* Takes the locations of data off the list. */
static void name_variables(struct finalizing *state, pending_list *list)
{
    AUTO(table_deinit) struct table variables = {0};
    struct names *names = state->names;
    size_t kept = 0;
    VEC_FOREACH(pending, list) {
        uint64_t offset = state->profile->locations.items[pending->location].offset;
        if (!(offset & LOCATION_OF_DATA) ||
            state->module->kind != PB__MODULE_KIND__MODULE_KIND_ELF) {
            list->items[kept++] = *pending;
            continue;
        }
        if (pending == list->items + kept)
            variables_list(&state->symbolizer.sources, &variables);
        g_autofree char *name =
            variables_name(&variables, state->module->name, offset - LOCATION_OF_DATA);
        names->locations.items[pending->location] =
            (struct location_names){(uint32_t)names->list.count, 1};
        VEC_PUSH(&names->list, {.function = intern(state, name)});
        state->done++;
    }
    list->count = kept;
}

static void name_locations(struct finalizing *state, pending_list *list)
{
    name_variables(state, list);
    VEC_FOREACH(pending, list) {
        uint64_t offset = state->profile->locations.items[pending->location].offset;
        pending->address = symbolizer_address(&state->symbolizer, offset);
        pending->unit = symbolizer_unit_at(&state->symbolizer, pending->address);
    }
    if (list->count)
        qsort(list->items, list->count, sizeof(struct pending), compare_pending);
    VEC_FOREACH(pending, list) {
        if (pending == list->items || pending->unit != pending[-1].unit) {
            if (!report_progress(state))
                return;
            symbolizer_load_unit(&state->symbolizer, pending->unit, &state->unit);
            map_deinit(&state->seen);
        }
        name_location(state, pending);
        state->done++;
    }
}

static void describe_module(struct finalizing *state, uint32_t module, struct module_names found)
{
    struct module_strings *ids = &state->names->modules.items[module];
    ids->symbols = intern(state, found.symbols);
    ids->origin = intern(state, found.origin);
    ids->advice = intern(state, found.advice);
}

/* A result that has since lost a binary keeps the names that it had from it. */
static bool keep_earlier(struct finalizing *state, uint32_t module, const pending_list *list)
{
    if (!state->module->identified || state->symbolizer.sources.fd >= 0)
        return false;
    if (!state->earlier)
        state->earlier = index_read(state->finder.result, state->profile);
    const struct names *earlier = state->earlier;
    if (!earlier || !*names_of_module(earlier, module).origin)
        return false;
    describe_module(state, module, names_of_module(earlier, module));
    VEC_FOREACH(pending, list) {
        size_t count;
        const struct name *name = names_at(earlier, pending->location, &count);
        state->names->locations.items[pending->location] =
            (struct location_names){(uint32_t)state->names->list.count, (uint32_t)count};
        for (; count--; name++) {
            struct name copy = *name;
            copy.function = intern(state, names_string(earlier, name->function));
            copy.file = intern(state, names_string(earlier, name->file));
            VEC_PUSH(&state->names->list, copy);
        }
    }
    state->done += list->count;
    return true;
}

static void name_module(struct finalizing *state, uint32_t index, pending_list *list)
{
    const struct module *module = state->module = &state->profile->modules.items[index];
    struct symbolizer *symbolizer = &state->symbolizer;
    if (!report_progress(state))
        return;
    symbolizer_init(symbolizer, state->finder.result, module, &state->finder);
    if (symbolizer->sources.refusal)
        finalize_notice(state->finder.options, "%s: %s", module->name, symbolizer->sources.refusal);
    if (!keep_earlier(state, index, list)) {
        ProtobufCBinaryData ids =
            state->profile->streams.items[module->stream].header->host->distribution;
        AUTO_FREE char *distribution = xstrndup(ids.data, ids.len);
        struct assessment found = assess_module(module, symbolizer, distribution);
        describe_module(state, index,
                        (struct module_names){found.symbols, found.origin, found.advice});
        g_free(found.advice);
        name_locations(state, list);
        symbolizer_finish(symbolizer, state->finder.options);
    }
    g_hash_table_remove_all(state->symbol_ids);
    symbolizer_deinit(symbolizer);
}

static void name_modules(struct finalizing *state)
{
    const struct profile *profile = state->profile;
    AUTO_FREE pending_list *lists = xcalloc(profile->modules.count, sizeof(*lists));
    for (uint32_t i = 0; i < profile->locations.count; i++)
        VEC_PUSH(&lists[profile->locations.items[i].module], {.location = i});
    state->names->chunk = g_string_chunk_new(64 * KIB);
    intern(state, "");
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        name_module(state, i, &lists[i]);
        VEC_DEINIT(&lists[i]);
    }
}

static void finalizing_deinit(struct finalizing *state)
{
    finder_deinit(&state->finder);
    names_destroy(state->names);
    names_destroy(state->earlier);
    g_hash_table_unref(state->ids);
    g_hash_table_unref(state->symbol_ids);
    table_deinit(&state->unit);
    map_deinit(&state->seen);
}

static struct error *resolve(struct result *result, const struct profile *profile,
                             const struct finalize_options *options, struct names **names)
{
    AUTO(finalizing_deinit)
    struct finalizing state = {
        .profile = profile,
        .names = index_create(profile),
        .ids = g_hash_table_new(g_str_hash, g_str_equal),
        .symbol_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    TRY(finder_init(&state.finder, result, options));
    name_modules(&state);
    if (finalize_is_cancelled(options))
        return error_new("finalizing was interrupted, and %s is intact; `sonde finalize` starts "
                         "it again",
                         result->path);
    *names = TAKE(state.names);
    return NULL;
}

struct error *names_finalize(struct result *result, const struct profile *profile,
                             const struct finalize_options *options, struct names **names)
{
    TRY(resolve(result, profile, options, names));
    struct error *error = index_write(result, *names);
    if (error)
        names_destroy(TAKE(*names));
    return error;
}

struct error *names_load(struct result *result, const struct profile *profile,
                         const struct finalize_options *options, struct names **names)
{
    if ((*names = index_read(result, profile)))
        return NULL;
    TRY(resolve(result, profile, options, names));
    error_destroy(index_write(result, *names));
    return NULL;
}

/* Units are read in their own order, so that each is read once. */
static bool *find_lines(struct symbolizer *symbolizer)
{
    const span_list *functions = &symbolizer->outline.code;
    AUTO_FREE struct pending *list = xcalloc(functions->count, sizeof(*list));
    for (uint32_t i = 0; i < functions->count; i++) {
        uint64_t start = functions->items[i].start;
        list[i] = (struct pending){i, symbolizer_unit_at(symbolizer, start), start};
    }
    qsort(list, functions->count, sizeof(*list), compare_pending);
    bool *has_lines = xcalloc(functions->count, sizeof(*has_lines));
    AUTO(table_deinit) struct table unit = {0};
    for (size_t i = 0; i < functions->count; i++) {
        if (!i || list[i].unit != list[i - 1].unit)
            symbolizer_load_unit(symbolizer, list[i].unit, &unit);
        has_lines[list[i].location] = table_row_at(&unit, list[i].address).file;
    }
    return has_lines;
}

struct error *names_list_functions(const struct result *result, const struct module *module,
                                   function_fn *each, void *context)
{
    AUTO(symbolizer_deinit) struct symbolizer symbolizer;
    symbolizer_init(&symbolizer, result, module, NULL);
    const struct table *outline = &symbolizer.outline;
    if (symbolizer.sources.fd < 0 && !outline->code.count)
        return error_new("%s has no file for %s; --view modules says why", result->path,
                         module->name);
    AUTO_FREE bool *has_lines = find_lines(&symbolizer);
    for (size_t i = 0; i < outline->code.count; i++) {
        const struct span *function = &outline->code.items[i];
        const char *symbol = table_string(outline, function->value);
        g_autofree char *name =
            *symbol ? label_of_symbol(module, symbol)
                    : label_of_unnamed(module, &symbolizer.sources, function->start);
        each(context, name, function->start, function->end - function->start, has_lines[i]);
    }
    return NULL;
}

void names_list_symbols(const struct result *result, const struct module *module,
                        void (*each)(void *context, const char *name), void *context)
{
    AUTO(symbolizer_deinit) struct symbolizer symbolizer;
    symbolizer_init(&symbolizer, result, module, NULL);
    VEC_FOREACH(function, &symbolizer.outline.code) {
        const char *symbol = table_string(&symbolizer.outline, function->value);
        g_autofree char *name = *symbol ? label_of_symbol(module, symbol) : NULL;
        if (name)
            each(context, name);
    }
}
