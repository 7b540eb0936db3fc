/*
 * symbolize RESULT BINARY [SEARCH_DIR]... < ADDRESSES
 *
 * Finalizes a new result in which each of the binary's virtual addresses was sampled. It prints
 * the module's symbols, origin and advice, and then for each address a line of FUNCTION, FILE and
 * LINE for each frame, innermost first. Tabs separate the fields, and an empty line each group.
 */
#include "client/symbols/names.h"
#include "common/elf_file.h"
#include "common/io.h"

#include <fcntl.h>
#include <stdio.h>

static void print_notice(const char *message)
{
    (void)fprintf(stderr, "%s\n", message);
}

static void read_addresses(int fd, struct profile *profile)
{
    AUTO(elf_close) Elf *elf = elf_open(fd);
    const uint8_t *image = elf_bytes(elf, 0, 0).at;
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        uint64_t address = strtoull(line, NULL, 16);
        const uint8_t *code = elf_bytes_at(elf, address).at;
        VEC_PUSH(&profile->locations, {.offset = code ? (uint64_t)(code - image) : address});
    }
}

static void print_names(const struct names *names, size_t location_count)
{
    static char buffer[MIB];
    (void)setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
    struct module_names module = names_of_module(names, 0);
    printf("%s\t%s\t%s\n\n", module.symbols, module.origin, module.advice);
    for (uint32_t location = 0; location < location_count; location++) {
        size_t count;
        const struct name *chain = names_at(names, location, &count);
        while (count--)
            printf("%s\t%s\t%u\n", names_string(names, chain[count].function),
                   names_string(names, chain[count].file), chain[count].line);
        putchar('\n');
    }
}

static struct error *symbolize(char **arguments, struct profile *profile)
{
    AUTO(result_deinit) struct result result = {0};
    TRY(result_create(arguments[0], &result));
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, arguments[1]);
    struct module module = {
        .path = arguments[1], .name = basename(arguments[1]), .identified = true};
    TRY(result_import(&result, fd, NULL, &module.digest));
    VEC_PUSH(&profile->modules, module);
    read_addresses(fd, profile);

    struct finalize_options options = {.search_dirs = &arguments[2], .notice = print_notice};
    struct names *names;
    TRY(names_finalize(&result, profile, &options, &names));
    print_names(names, profile->locations.count);
    names_destroy(names);
    return NULL;
}

int main(int count, char **arguments)
{
    Pb__Host host = PB__HOST__INIT;
    Pb__Header header = PB__HEADER__INIT;
    header.host = &host;
    struct profile profile = {0};
    VEC_PUSH(&profile.streams, {.header = &header});
    struct error *error = count < 3 ? error_new("usage: symbolize RESULT BINARY [SEARCH_DIR]...")
                                    : symbolize(arguments + 1, &profile);
    int status = error ? 2 : 0;
    if (error)
        print_notice(error->message);
    error_destroy(error);
    VEC_DEINIT(&profile.streams);
    VEC_DEINIT(&profile.modules);
    VEC_DEINIT(&profile.locations);
    return status;
}
