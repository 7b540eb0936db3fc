#include "client/export/json_stream.h"

#include "client/view/json.h"
#include "client/view/table.h"

#define HELD_SIZE (64 * KIB)

struct json_stream json_stream_begin(FILE *out)
{
    return (struct json_stream){out, g_string_sized_new(2 * HELD_SIZE), false};
}

static void flush(struct json_stream *json)
{
    fwrite(json->held->str, 1, json->held->len, json->out);
    g_string_truncate(json->held, 0);
}

void json_stream_end(struct json_stream *json)
{
    g_string_append_c(json->held, '\n');
    flush(json);
    g_string_free(TAKE(json->held), true);
}

static GString *begin_value(struct json_stream *json, const char *key)
{
    if (json->held->len >= HELD_SIZE)
        flush(json);
    if (json->follows)
        g_string_append_c(json->held, ',');
    json->follows = true;
    if (key)
        g_string_append(g_string_append(g_string_append_c(json->held, '"'), key), "\":");
    return json->held;
}

void json_open(struct json_stream *json, const char *key, char bracket)
{
    begin_value(json, key);
    g_string_append_c(json->held, bracket);
    json->follows = false;
}

void json_close(struct json_stream *json, char bracket)
{
    g_string_append_c(json->held, bracket);
    json->follows = true;
}

void json_raw(struct json_stream *json, const char *key, const char *text)
{
    begin_value(json, key);
    g_string_append(json->held, text);
}

void json_text(struct json_stream *json, const char *key, const char *text)
{
    g_autofree char *quoted = json_quoted(text);
    json_raw(json, key, quoted);
}

void json_number(struct json_stream *json, const char *key, uint64_t number, size_t places)
{
    append_digits(begin_value(json, key), number, places);
}

char *json_quoted(const char *text)
{
    json_object *string = new_text(text);
    char *quoted = g_strdup(json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(string);
    return quoted;
}
