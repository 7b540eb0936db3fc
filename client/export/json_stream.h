/* JSON that is written as it is made: a timeline is too large to build as objects first. */
#pragma once

#include "common/base.h"

#include <glib.h>
#include <stdio.h>

struct json_stream {
    FILE *out;
    GString *held;
    bool follows; /* the next value or key needs a comma before it */
};

struct json_stream json_stream_begin(FILE *out);
void json_stream_end(struct json_stream *json);

/* In each of these, `key` is NULL inside an array. `bracket` is one of {}[]. */
void json_open(struct json_stream *json, const char *key, char bracket);
void json_close(struct json_stream *json, char bracket);
/* `text` is JSON already: a value, or with no key, any number of members. */
void json_raw(struct json_stream *json, const char *key, const char *text);
void json_text(struct json_stream *json, const char *key, const char *text);
/* `number` divided by 10 to the power of `places`. */
void json_number(struct json_stream *json, const char *key, uint64_t number, size_t places);

/* Any text as a JSON string, for g_free(). */
char *json_quoted(const char *text);
