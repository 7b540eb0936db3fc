#include "client/cli/sources.h"

static struct source_options given;
static gboolean no_source;

const GOptionEntry source_option_table[] = {
    OPTION_LIST("source-dir", 0, &given.directories, "DIR", "look for source files under DIR"),
    OPTION_LIST("source-map", 0, &given.maps, "OLD=NEW",
                "find the source files that were under OLD under NEW"),
    G_OPTION_ENTRY_NULL,
};

const GOptionEntry page_source_options[] = {
    OPTION_FLAG("no-source", 0, &no_source, "keep source and assembly out"),
    G_OPTION_ENTRY_NULL,
};

struct error *parse_source_options(struct source_options *options)
{
    for (char **directory = given.directories; directory && *directory; directory++) {
        if (!g_file_test(*directory, G_FILE_TEST_IS_DIR))
            return error_new("--source-dir: '%s' is not a directory; give the top of the sources",
                             *directory);
    }
    for (char **map = given.maps; map && *map; map++) {
        const char *sign = strchr(*map, '=');
        if (!sign)
            return error_new("--source-map: '%s' has no '='; write it as /build/src=./src", *map);
        if (!g_file_test(sign + 1, G_FILE_TEST_EXISTS))
            return error_new("--source-map: '%s' does not exist; the path on this machine goes "
                             "after the '='",
                             sign + 1);
    }
    *options = given;
    return NULL;
}

struct error *parse_page_sources(const struct source_options **options)
{
    *options = no_source ? NULL : &given;
    return parse_source_options(&(struct source_options){0});
}
