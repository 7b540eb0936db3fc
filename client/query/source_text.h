/* Finding the source file that a result names, judging whether it is the right one, and reading it.
 */
#pragma once

#include "common/vec.h"

#include <glib.h>

struct source_options {
    char **directories; /* ends with NULL; may be NULL */
    char **maps;        /* each is OLD=NEW; likewise */
    /* For what is exported. Debug data can name any file at all, so only those that really are
     * under one of the directories above are read. */
    bool confined;
};

/* What is known of the file that was compiled. */
struct source_evidence {
    const char *path;
    const char *md5;        /* or "" */
    uint64_t latest_unix_s; /* it was written by then; 0 if that is not known */
    const uint32_t *lines;  /* these have code */
    size_t line_count;
};

struct source_text {
    char *path;        /* where it was found, or NULL */
    const char *doubt; /* why it may be another file, or why there is none; or NULL */
    GBytes *content;
    VEC(size_t) starts; /* of each line */
};

/* Takes the first file that raises no doubt, or else the first. */
void source_text_init(struct source_text *text, const struct source_options *options,
                      const struct source_evidence *evidence);
void source_text_deinit(struct source_text *text);
/* For g_free(): in UTF-8, with tabs expanded and any other control character as it was. NULL if
 * there is no such line. */
char *source_text_line(const struct source_text *text, uint32_t number);
