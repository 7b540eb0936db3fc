/*
 * The file is a header, then arrays of 32-bit words (three for each module, two for each location,
 * four for each name), then the strings, each with its terminator.
 */
#include "client/symbols/index.h"

#include "common/cursor.h"
#include "common/io.h"

#include <libdeflate.h>
#include <nettle/sha2.h>
#include <sys/stat.h>

#define INDEX_FILE "index"
#define MAGIC "sonde names 1"
#define MAX_INDEX_SIZE (2048 * MIB)

struct header {
    char magic[16];
    struct digest fingerprint;
    uint32_t name_count, text_size;
    uint32_t checksum; /* of all that follows the header */
};

enum {
    FLAG_INLINED = 1,
    FLAG_UNNAMED = 2,
};

static struct digest fingerprint_of(const struct profile *profile)
{
    struct sha256_ctx hash;
    sha256_init(&hash);
    VEC_FOREACH(module, &profile->modules) {
        const uint64_t facts[] = {module->kind, module->symbols.count + module->renamings.count,
                                  module->identified};
        sha256_update(&hash, sizeof(facts), (const uint8_t *)facts);
        sha256_update(&hash, strlen(module->path) + 1, (const uint8_t *)module->path);
        sha256_update(&hash, module->identified ? DIGEST_SIZE : 0, module->digest.bytes);
    }
    VEC_FOREACH(location, &profile->locations) {
        const uint64_t facts[] = {location->module, location->offset};
        sha256_update(&hash, sizeof(facts), (const uint8_t *)facts);
    }
    struct digest digest;
    sha256_digest(&hash, DIGEST_SIZE, digest.bytes);
    return digest;
}

struct names *index_create(const struct profile *profile)
{
    struct names *names = NEW(struct names);
    names->fingerprint = fingerprint_of(profile);
    names->modules.count = profile->modules.count;
    names->modules.items = xcalloc(names->modules.count, sizeof(struct module_strings));
    names->locations.count = profile->locations.count;
    names->locations.items = xcalloc(names->locations.count, sizeof(struct location_names));
    return names;
}

static uint32_t read_string_id(const struct names *names, struct cursor *bytes)
{
    uint32_t id = cursor_u32(bytes);
    bytes->failed |= id >= names->strings.count;
    return id;
}

static bool parse(struct names *names, struct cursor bytes, const struct header *header)
{
    if (header->text_size > cursor_left(&bytes))
        return false;
    bytes.end -= header->text_size;
    struct cursor text = cursor_over(bytes.end, header->text_size);
    while (cursor_left(&text))
        VEC_PUSH(&names->strings, cursor_string(&text));
    VEC_FOREACH(module, &names->modules) {
        module->symbols = read_string_id(names, &bytes);
        module->origin = read_string_id(names, &bytes);
        module->advice = read_string_id(names, &bytes);
    }
    VEC_FOREACH(location, &names->locations) {
        location->first = cursor_u32(&bytes);
        location->count = cursor_u32(&bytes);
        bytes.failed |= !location->count || location->count > MAX_NAMES_AT_LOCATION ||
                        (uint64_t)location->first + location->count > header->name_count;
    }
    while (names->list.count < header->name_count && !bytes.failed) {
        struct name name = {.function = read_string_id(names, &bytes)};
        name.file = read_string_id(names, &bytes);
        name.line = cursor_u32(&bytes);
        uint32_t flags = cursor_u32(&bytes);
        name.inlined = flags & FLAG_INLINED;
        name.unnamed = flags & FLAG_UNNAMED;
        VEC_PUSH(&names->list, name);
    }
    return !bytes.failed && !text.failed && !cursor_left(&bytes);
}

struct names *index_read(const struct result *result, const struct profile *profile)
{
    AUTO_CLOSE int fd = result_open_member(result, INDEX_FILE);
    struct stat status;
    struct header header;
    if (fd < 0 || fstat(fd, &status) < 0 || (size_t)status.st_size > MAX_INDEX_SIZE ||
        (size_t)status.st_size < sizeof(header) || !read_all_at(fd, &header, sizeof(header), 0) ||
        memcmp(header.magic, MAGIC, sizeof(MAGIC)) != 0)
        return NULL;
    struct names *names = index_create(profile);
    size_t size = (size_t)status.st_size - sizeof(header);
    names->text = xcalloc(size, 1);
    if (digest_equal(&header.fingerprint, &names->fingerprint) &&
        read_all_at(fd, names->text, size, sizeof(header)) &&
        libdeflate_crc32(0, names->text, size) == header.checksum &&
        parse(names, cursor_over(names->text, size), &header))
        return names;
    names_destroy(names);
    return NULL;
}

static void append(GString *file, const void *bytes, size_t size)
{
    g_string_append_len(file, bytes, (gssize)size);
}

struct error *index_write(struct result *result, const struct names *names)
{
    struct header header = {MAGIC, names->fingerprint, .name_count = (uint32_t)names->list.count};
    g_autoptr(GString) file = g_string_new(NULL);
    append(file, &header, sizeof(header));
    append(file, names->modules.items, names->modules.count * sizeof(struct module_strings));
    append(file, names->locations.items, names->locations.count * sizeof(struct location_names));
    VEC_FOREACH(name, &names->list) {
        uint32_t flags = (name->inlined ? FLAG_INLINED : 0U) | (name->unnamed ? FLAG_UNNAMED : 0U);
        const uint32_t words[] = {name->function, name->file, name->line, flags};
        append(file, words, sizeof(words));
    }
    size_t text_start = file->len;
    VEC_FOREACH(string, &names->strings)
        append(file, *string, strlen(*string) + 1);
    header.text_size = (uint32_t)(file->len - text_start);
    header.checksum = libdeflate_crc32(0, file->str + sizeof(header), file->len - sizeof(header));
    memcpy(file->str, &header, sizeof(header));
    return result_write_member(result, INDEX_FILE, file->str, file->len);
}

void names_destroy(struct names *names)
{
    if (!names)
        return;
    VEC_DEINIT(&names->modules);
    VEC_DEINIT(&names->locations);
    VEC_DEINIT(&names->list);
    VEC_DEINIT(&names->strings);
    g_clear_pointer(&names->chunk, g_string_chunk_free);
    free(names->text);
    free(names);
}

const struct name *names_at(const struct names *names, uint32_t location, size_t *count)
{
    *count = names->locations.items[location].count;
    return &names->list.items[names->locations.items[location].first];
}

const char *names_string(const struct names *names, uint32_t id)
{
    return names->strings.items[id];
}

struct module_names names_of_module(const struct names *names, uint32_t module)
{
    const struct module_strings *ids = &names->modules.items[module];
    return (struct module_names){names_string(names, ids->symbols),
                                 names_string(names, ids->origin),
                                 names_string(names, ids->advice)};
}
