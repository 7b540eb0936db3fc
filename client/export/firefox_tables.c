#include "client/export/firefox_tables.h"

#include "client/export/string_table.h"
#include "client/query/call_tree.h"

#define NONE UINT32_MAX

struct stack_row {
    uint32_t frame, prefix;
};

struct frame_row {
    uint32_t function, category, inline_depth, line;
};

struct function_row {
    uint32_t name, resource, source;
};

/* Each module is a library and a resource, at the same index. */
struct resource_row {
    uint32_t name, library, module;
};

struct source_row {
    uint32_t path;
};

struct firefox_tables {
    const struct query *query;
    uint32_t *kin;         /* by module */
    uint32_t *first_frame; /* by location, plus 1 */
    uint32_t *stack_of;    /* by node */
    struct string_table strings;
    struct map function_ids, resource_ids, source_ids;
    VEC(struct stack_row) stacks;
    VEC(struct frame_row) frames;
    VEC(struct function_row) functions;
    VEC(struct resource_row) resources;
    VEC(struct source_row) sources;
};

uint32_t firefox_string(struct firefox_tables *tables, const char *text)
{
    return string_id(&tables->strings, text);
}

static uint32_t resource_for(struct firefox_tables *tables, uint32_t module)
{
    uint32_t id = (uint32_t)map_id(&tables->resource_ids, tables->kin[module]);
    const char *name = tables->query->profile->modules.items[module].name;
    if (id == tables->resources.count)
        VEC_PUSH(&tables->resources, {firefox_string(tables, name), id, module});
    return id;
}

static uint32_t source_for(struct firefox_tables *tables, const char *path)
{
    if (!*path)
        return NONE;
    uint32_t id = (uint32_t)map_id(&tables->source_ids, (uintptr_t)path);
    if (id == tables->sources.count)
        VEC_PUSH(&tables->sources, {firefox_string(tables, path)});
    return id;
}

static uint32_t function_for(struct firefox_tables *tables, const char *name, uint32_t resource,
                             const char *path)
{
    uint32_t text = firefox_string(tables, name);
    uint32_t id = (uint32_t)map_id(&tables->function_ids, (uint64_t)text << 32 | resource);
    if (id == tables->functions.count)
        VEC_PUSH(&tables->functions, {text, resource, source_for(tables, path)});
    return id;
}

static enum firefox_category category_of(const struct module *module)
{
    if (module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL)
        return CATEGORY_KERNEL;
    return module->kind == PB__MODULE_KIND__MODULE_KIND_ELF ? CATEGORY_NATIVE : CATEGORY_RUNTIME;
}

static void add_frames(struct firefox_tables *tables, uint32_t location, const struct name *names,
                       size_t count)
{
    const struct query *query = tables->query;
    uint32_t module = query->profile->locations.items[location].module;
    tables->first_frame[location] = (uint32_t)tables->frames.count + 1;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t function =
            function_for(tables, names_string(query->names, names[i].function),
                         resource_for(tables, module), names_string(query->names, names[i].file));
        VEC_PUSH(&tables->frames, {function, category_of(&query->profile->modules.items[module]),
                                   i ?: names[i].inlined, names[i].line ?: NONE});
    }
}

static void add_stack(struct firefox_tables *tables, uint32_t id)
{
    if (id < NODE_FIRST_FRAME) {
        VEC_PUSH(&tables->stacks, {(uint32_t)tables->frames.count, NONE});
        VEC_PUSH(&tables->frames, {function_for(tables, special_node_name(id), NONE, ""),
                                   id == NODE_KERNEL ? CATEGORY_KERNEL : CATEGORY_OTHER, 0, NONE});
        return;
    }
    const struct node *node = &tables->query->profile->nodes.items[id];
    size_t count;
    const struct name *names = query_names_at(tables->query, node->location, &count);
    if (!tables->first_frame[node->location])
        add_frames(tables, node->location, names, count);
    uint32_t prefix = node->parent ? tables->stack_of[node->parent] : NONE;
    for (uint32_t i = 0; i < count; i++) {
        VEC_PUSH(&tables->stacks, {tables->first_frame[node->location] - 1 + i, prefix});
        prefix = (uint32_t)tables->stacks.count - 1;
    }
}

struct firefox_tables *firefox_tables_create(const struct query *query,
                                             const struct selection *selection)
{
    const struct profile *profile = query->profile;
    struct firefox_tables *tables = NEW(struct firefox_tables);
    tables->query = query;
    tables->kin = module_kin(profile);
    tables->first_frame = xcalloc(profile->locations.count, sizeof(uint32_t));
    tables->stack_of = selection_nodes(selection, profile);
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        if (!tables->stack_of[id])
            continue;
        add_stack(tables, id);
        tables->stack_of[id] = (uint32_t)tables->stacks.count - 1;
    }
    return tables;
}

void firefox_tables_destroy(struct firefox_tables **pointer)
{
    struct firefox_tables *tables = *pointer;
    free(tables->kin);
    free(tables->first_frame);
    free(tables->stack_of);
    string_table_deinit(&tables->strings);
    map_deinit(&tables->function_ids);
    map_deinit(&tables->resource_ids);
    map_deinit(&tables->source_ids);
    VEC_DEINIT(&tables->stacks);
    VEC_DEINIT(&tables->frames);
    VEC_DEINIT(&tables->functions);
    VEC_DEINIT(&tables->resources);
    VEC_DEINIT(&tables->sources);
    free(tables);
}

uint32_t firefox_stack(const struct firefox_tables *tables, uint32_t node)
{
    return tables->stack_of[node];
}

struct rows {
    const char *items;
    size_t count, size;
};

#define ROWS(vec) ((struct rows){(const char *)(vec).items, (vec).count, sizeof(*(vec).items)})
#define FIELD(type, name) .offset = offsetof(struct type, name)

/* A field of the rows, with `text` in place of NONE; or with `constant`, that text in every row. */
struct field_column {
    const char *key, *text;
    bool constant;
    size_t offset;
};

static void write_table(struct json_stream *json, const char *key, struct rows rows,
                        const struct field_column *columns)
{
    json_open(json, key, '{');
    json_number(json, "length", rows.count, 0);
    for (const struct field_column *column = columns; column->key; column++) {
        json_open(json, column->key, '[');
        for (size_t i = 0; rows.items && i < rows.count; i++) {
            uint32_t value;
            memcpy(&value, rows.items + i * rows.size + column->offset, sizeof(value));
            if (column->constant || value == NONE)
                json_raw(json, NULL, column->text ?: "null");
            else
                json_number(json, NULL, value, 0);
        }
        json_close(json, ']');
    }
    json_close(json, '}');
}

static const struct field_column stack_columns[] = {
    {"frame", FIELD(stack_row, frame)}, {"prefix", FIELD(stack_row, prefix)}, {0}};

/* With no addresses, the viewer asks no server for names. */
static const struct field_column frame_columns[] = {
    {"func", FIELD(frame_row, function)},
    {"category", FIELD(frame_row, category)},
    {"inlineDepth", FIELD(frame_row, inline_depth)},
    {"line", FIELD(frame_row, line)},
    {"address", "-1", .constant = true},
    {"subcategory", "0", .constant = true},
    {"innerWindowID", "0", .constant = true},
    {"nativeSymbol", .constant = true},
    {"column", .constant = true},
    {0},
};

static const struct field_column function_columns[] = {
    {"name", FIELD(function_row, name)},          {"resource", "-1", FIELD(function_row, resource)},
    {"source", FIELD(function_row, source)},      {"isJS", "false", .constant = true},
    {"relevantForJS", "false", .constant = true}, {"lineNumber", .constant = true},
    {"columnNumber", .constant = true},           {0},
};

static const struct field_column resource_columns[] = {
    {"name", FIELD(resource_row, name)},
    {"lib", FIELD(resource_row, library)},
    {"type", "1", .constant = true},
    {"host", .constant = true},
    {0},
};

static const struct field_column source_columns[] = {
    {"filename", FIELD(source_row, path)}, {"uuid", .constant = true}, {0}};

static void write_libraries(const struct firefox_tables *tables, struct json_stream *json)
{
    const struct profile *profile = tables->query->profile;
    json_open(json, "libs", '[');
    VEC_FOREACH(resource, &tables->resources) {
        const struct module *module = &profile->modules.items[resource->module];
        json_open(json, NULL, '{');
        json_text(json, "name", module->name);
        json_text(json, "debugName", module->name);
        json_text(json, "path", module->path);
        json_text(json, "debugPath", module->path);
        json_text(json, "arch", profile->streams.items[module->stream].header->host->architecture);
        json_raw(json, NULL, "\"breakpadId\":\"\",\"codeId\":null");
        json_close(json, '}');
    }
    json_close(json, ']');
}

void firefox_tables_write(const struct firefox_tables *tables, struct json_stream *json)
{
    write_libraries(tables, json);
    json_open(json, "shared", '{');
    write_table(json, "stackTable", ROWS(tables->stacks), stack_columns);
    write_table(json, "frameTable", ROWS(tables->frames), frame_columns);
    write_table(json, "funcTable", ROWS(tables->functions), function_columns);
    write_table(json, "resourceTable", ROWS(tables->resources), resource_columns);
    write_table(json, "sources", ROWS(tables->sources), source_columns);
    json_raw(json, "nativeSymbols",
             "{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[]}");
    json_open(json, "stringArray", '[');
    VEC_FOREACH(text, &tables->strings.list)
        json_text(json, NULL, *text);
    json_close(json, ']');
    json_close(json, '}');
}
