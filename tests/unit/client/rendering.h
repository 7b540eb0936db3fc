/* Runs a view on the scratch result. */
#pragma once

#include "client/view/views.h"
#include "tests/unit/client/scratch.h"

#include <json.h>

/* The text lasts until the next call. */
static inline const char *render(view_fn *view, struct view_options options, struct filter filter)
{
    AUTO(profile_deinit) struct profile profile;
    struct names *names;
    assert_ok(profile_load(&scratch, &profile));
    assert_ok(names_load(&scratch, &profile, &(struct finalize_options){0}, &names));
    static char *text;
    size_t size;
    free(text);
    options.out = open_memstream(&text, &size);
    assert_ok(view(&(struct query){&profile, names, &filter}, &options));
    fclose(options.out);
    names_destroy(names);
    return text;
}

/* The rows' values under these keys, with times in milliseconds. It lasts until the next call. */
static inline const char *rows_of(view_fn *view, struct view_options options, struct filter filter,
                                  const char *keys)
{
    static char text[1000];
    *text = 0;
    options.format = FORMAT_JSON;
    json_object *table = json_tokener_parse(render(view, options, filter));
    json_object *rows = json_object_object_get(table, "rows");
    g_auto(GStrv) wanted = g_strsplit(keys, " ", 0);
    for (size_t row = 0; row < json_object_array_length(rows); row++) {
        for (char **key = wanted; *key; key++) {
            json_object *value = json_object_object_get(json_object_array_get_idx(rows, row), *key);
            g_autofree char *ms = g_strdup_printf("%g", 1000 * json_object_get_double(value));
            g_strlcat(text, key > wanted ? " " : row ? ", " : "", sizeof(text));
            g_strlcat(text, g_str_has_suffix(*key, "_s") ? ms : json_object_get_string(value) ?: "-", sizeof(text));
        }
    }
    json_object_put(table);
    return text;
}

#define ROWS(view, keys, ...)                                                                      \
    rows_of(view, (struct view_options){__VA_ARGS__}, (struct filter){0}, keys)
