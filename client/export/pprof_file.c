/* Joined messages read as one, so each sample, location and string is packed as it is reached. */
#include "client/export/pprof_file.h"

#include "client/export/string_table.h"
#include "client/symbols/index.h"
#include "client/view/text.h"
#include "common/clock.h"
#include "common/elf_file.h"
#include "proto/pprof.pb-c.h"

#include <libdeflate.h>
#include <math.h>

#define MAX_SIZE (1024 * MIB)
#define MAPPING_ALIGNMENT MIB

/* Addresses on the target are not kept, so the modules are laid out one after another. */
struct mapping {
    uint64_t start, size;
    char *build_id; /* NULL until it is needed */
};

struct pprof_writer {
    const struct export_job *job;
    struct mapping *mappings; /* by module */
    struct libdeflate_compressor *compressor;
};

struct file {
    struct pprof_writer *writer;
    const struct query *query;
    VEC(uint8_t) bytes;
    struct string_table strings;
    struct map mapping_ids, location_ids, function_ids;
    VEC(uint64_t) stack;
    double owed[PPROF_VALUES]; /* what rounding takes from one sample it gives to the next */
};

struct pprof_writer *pprof_writer_create(const struct export_job *job)
{
    const struct profile *profile = job->query->profile;
    struct pprof_writer *writer = NEW(struct pprof_writer);
    *writer = (struct pprof_writer){job, xcalloc(profile->modules.count, sizeof(struct mapping)),
                                    libdeflate_alloc_compressor(1)};
    VEC_FOREACH(location, &profile->locations) {
        uint64_t *size = &writer->mappings[location->module].size;
        if (!(location->offset & LOCATION_OF_DATA))
            *size = MAX(*size, location->offset + 1);
    }
    uint64_t start = MAPPING_ALIGNMENT;
    for (size_t i = 0; i < profile->modules.count; i++) {
        struct mapping *mapping = &writer->mappings[i];
        mapping->start = start;
        mapping->size = MAX(mapping->size, profile->modules.items[i].size);
        start += roundup(mapping->size, MAPPING_ALIGNMENT) + MAPPING_ALIGNMENT;
    }
    return writer;
}

void pprof_writer_destroy(struct pprof_writer **writer)
{
    for (size_t i = 0; i < (*writer)->job->query->profile->modules.count; i++)
        g_free((*writer)->mappings[i].build_id);
    free((*writer)->mappings);
    libdeflate_free_compressor((*writer)->compressor);
    free(*writer);
}

static void file_deinit(struct file *file)
{
    VEC_DEINIT(&file->bytes);
    string_table_deinit(&file->strings);
    map_deinit(&file->mapping_ids);
    map_deinit(&file->location_ids);
    map_deinit(&file->function_ids);
    VEC_DEINIT(&file->stack);
}

static void append(struct file *file, const Pprof__Profile *part)
{
    VEC_RESERVE(&file->bytes, file->bytes.count + pprof__profile__get_packed_size(part));
    file->bytes.count += pprof__profile__pack(part, file->bytes.items + file->bytes.count);
}

#define APPEND_ONE(file, field, pointer)                                                           \
    do {                                                                                           \
        Pprof__Profile part_ = PPROF__PROFILE__INIT;                                               \
        __auto_type one_ = (pointer);                                                              \
        part_.n_##field = 1;                                                                       \
        part_.field = &one_;                                                                       \
        append(file, &part_);                                                                      \
    } while (0)

static char *read_build_id(const struct profile *profile, const struct module *module)
{
    AUTO_CLOSE int fd =
        module->identified && module->kind == PB__MODULE_KIND__MODULE_KIND_ELF
            ? result_open_file(module_result(profile, module), &module->digest, NULL)
            : -1;
    AUTO(elf_close) Elf *elf = fd < 0 ? NULL : elf_open(fd);
    GString *text = g_string_new(NULL);
    for (struct cursor id = elf ? elf_build_id(elf) : cursor_over(NULL, 0); cursor_left(&id);)
        g_string_append_printf(text, "%02x", cursor_u8(&id));
    return g_string_free(text, false);
}

static uint64_t mapping_for(struct file *file, uint32_t index)
{
    size_t known = file->mapping_ids.count, id = map_id(&file->mapping_ids, index) + 1;
    if (id <= known)
        return id;
    const struct module *module = &file->query->profile->modules.items[index];
    struct mapping *place = &file->writer->mappings[index];
    place->build_id = place->build_id ?: read_build_id(file->query->profile, module);
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = id;
    mapping.start = place->start;
    mapping.end = place->start + place->size;
    mapping.path = string_id(&file->strings, module->path);
    mapping.build_id = string_id(&file->strings, place->build_id);
    mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlining = true;
    APPEND_ONE(file, mappings, &mapping);
    return id;
}

static uint64_t function_for(struct file *file, const char *name, const char *source)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = string_id(&file->strings, name);
    function.file = string_id(&file->strings, source);
    size_t known = file->function_ids.count;
    function.id = map_id(&file->function_ids, function.name << 32 | function.file) + 1;
    if (function.id > known)
        APPEND_ONE(file, functions, &function);
    return function.id;
}

static void add_location(struct file *file, uint32_t node, uint64_t id)
{
    const struct query *query = file->query;
    Pprof__Line lines[MAX_NAMES_AT_LOCATION], *pointers[MAX_NAMES_AT_LOCATION];
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id;
    location.lines = pointers;
    location.n_lines = 1;
    const struct name *names = NULL;
    if (node >= NODE_FIRST_FRAME) {
        uint32_t index = query->profile->nodes.items[node].location;
        const struct location *place = &query->profile->locations.items[index];
        location.mapping = mapping_for(file, place->module);
        location.address = file->writer->mappings[place->module].start + place->offset;
        names = query_names_at(query, index, &location.n_lines);
    }
    for (size_t i = 0; i < location.n_lines; i++) {
        Pprof__Line *line = pointers[location.n_lines - 1 - i] = &lines[i];
        pprof__line__init(line);
        line->line = names ? names[i].line : 0;
        line->function = names ? function_for(file, names_string(query->names, names[i].function),
                                              names_string(query->names, names[i].file))
                               : function_for(file, special_node_name(node), "");
    }
    APPEND_ONE(file, locations, &location);
}

static void fill_stack(struct file *file, uint32_t node)
{
    const struct node *nodes = file->query->profile->nodes.items;
    file->stack.count = 0;
    do {
        uint64_t key = node < NODE_FIRST_FRAME ? node : NODE_FIRST_FRAME + nodes[node].location;
        size_t known = file->location_ids.count, id = map_id(&file->location_ids, key) + 1;
        if (id > known)
            add_location(file, node, id);
        VEC_PUSH(&file->stack, id);
        node = nodes[node].parent;
    } while (node != PB__STACK_END__STACK_END_WHOLE);
}

static size_t value_count(const struct export_job *job)
{
    if (!job->selection->in_seconds || !job->query->profile->has_waits)
        return 1;
    return job->selection->first_metric == job->selection->last_metric ? 2 : 3;
}

static void add_sample(struct file *file, const struct pprof_row *row)
{
    const struct export_job *job = file->writer->job;
    uint64_t values[PPROF_VALUES + 1] = {0};
    for (size_t i = 0; i < PPROF_VALUES; i++) {
        if (row->values[i] == 0)
            continue;
        file->owed[i] += row->values[i] * (job->selection->in_seconds ? 1e9 : 1);
        double amount = CLAMP(round(file->owed[i]), 0, 0x1p61);
        file->owed[i] = fmin(file->owed[i] - amount, 1);
        values[PPROF_VALUES] += values[i] = (uint64_t)amount;
    }
    const struct thread *thread = &file->query->profile->threads.items[row->thread];
    const char *const texts[][2] = {
        {"host", file->query->profile->streams.items[thread->stream].host},
        {"service_name", job->service ?: thread->process},
        {"process", thread->process}};
    Pprof__Label labels[COUNT_OF(texts)], *pointers[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        pprof__label__init(pointers[i] = &labels[i]);
        labels[i].key = string_id(&file->strings, texts[i][0]);
        labels[i].text = string_id(&file->strings, texts[i][1]);
    }
    fill_stack(file, row->node);
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.n_locations = file->stack.count;
    sample.locations = file->stack.items;
    sample.n_values = value_count(job);
    sample.values = values;
    sample.n_labels = COUNT_OF(labels);
    sample.labels = pointers;
    APPEND_ONE(file, samples, &sample);
}

static void add_heading(struct file *file, const struct pprof_slice *slice)
{
    const struct selection *selection = file->writer->job->selection;
    const char *names[] = {selection->in_seconds ? "cpu" : selection->metric, "wait", "wall"};
    Pprof__Unit units[COUNT_OF(names)], *pointers[COUNT_OF(names)];
    Pprof__Profile heading = PPROF__PROFILE__INIT;
    heading.units = pointers;
    heading.n_units = value_count(file->writer->job);
    for (size_t i = 0; i < heading.n_units; i++) {
        pprof__unit__init(pointers[i] = &units[i]);
        units[i].name = string_id(&file->strings, names[i]);
        units[i].unit = string_id(&file->strings, selection->in_seconds ? "nanoseconds" : "count");
        if (g_str_equal(names[i], selection->metric))
            heading.default_value = units[i].name;
    }
    uint32_t frequency = file->query->profile->streams.items->header->frequency;
    heading.period_unit = units;
    heading.period = selection->in_seconds && frequency ? NS_PER_S / frequency : 1;
    heading.start_unix_ns = slice->begin_unix_us * NS_PER_US;
    heading.duration_ns = (slice->end_unix_us - slice->begin_unix_us) * NS_PER_US;
    append(file, &heading);
}

/* Readers take the first mapping for the program, and the heaviest stack has its entry point. */
static void add_main_mapping(struct file *file, const struct pprof_slice *slice)
{
    const struct profile *profile = file->query->profile;
    const struct pprof_row *heaviest = NULL;
    for (const struct pprof_row *row = slice->rows; row < slice->rows + slice->count; row++) {
        if (row->node >= NODE_FIRST_FRAME && (!heaviest || row->values[0] > heaviest->values[0]))
            heaviest = row;
    }
    if (!heaviest)
        return;
    const char *process = profile->threads.items[heaviest->thread].process;
    uint32_t module = 0;
    for (uint32_t id = heaviest->node; id >= NODE_FIRST_FRAME;
         id = profile->nodes.items[id].parent) {
        module = profile->locations.items[profile->nodes.items[id].location].module;
        if (g_str_has_prefix(profile->modules.items[module].name, process))
            break;
    }
    mapping_for(file, module);
}

struct error *pprof_write(struct pprof_writer *writer, const struct pprof_slice *slice,
                          GBytes **gzipped)
{
    AUTO(file_deinit) struct file file = {.writer = writer, .query = writer->job->query};
    string_id(&file.strings, "");
    add_heading(&file, slice);
    add_main_mapping(&file, slice);
    for (size_t i = 0; i < slice->count; i++) {
        add_sample(&file, &slice->rows[i]);
        if (file.bytes.count > MAX_SIZE)
            return error_new("the profile is past pprof's limit of 1 GiB; choose a part of it "
                             "with --time or --pid");
    }
    VEC_FOREACH(text, &file.strings.list) {
        g_autofree char *safe = text_safe(*text);
        APPEND_ONE(&file, strings, safe);
    }
    size_t room = libdeflate_gzip_compress_bound(writer->compressor, file.bytes.count);
    void *packed = g_malloc(room);
    *gzipped =
        g_bytes_new_take(packed, libdeflate_gzip_compress(writer->compressor, file.bytes.items,
                                                          file.bytes.count, packed, room));
    return NULL;
}
