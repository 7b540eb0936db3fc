/*
 * One function's weight by source line and by instruction. A function is all the code that bears
 * its name in a module and was sampled: its body, its clones, and the copies inlined into others.
 * Strings are as the result or the source file has them, and are made safe where they are shown.
 */
#pragma once

#include "client/query/selection.h"
#include "client/query/source_text.h"

/* `self` and `total` are in the filter's metric. A total counts a stack once. */
struct cost {
    double self;      /* on this very code */
    double total;     /* with what it calls, and what is inlined at a line */
    double wait_s;    /* likewise a total */
    uint64_t samples; /* behind `self` */
    double *events;   /* like `self`, for each metric from METRIC_FIRST_EVENT on; may be NULL */
};

/* The lines that one function has in one file. */
struct passage {
    const char *function, *file; /* as recorded; the file is "" if it is not known */
    bool inlined;                /* it is another function, inlined into the annotated one */
    const char *found;           /* the file that was read, or NULL */
    const char *doubt; /* why that may not be the file compiled, or why there is none; or NULL */
    double self;
};

struct annotated_line {
    uint32_t passage;
    uint32_t number;  /* 0 for code that has no line */
    const char *text; /* NULL with no source */
    bool has_code;    /* false for one that is there to be read with its neighbours */
    struct cost cost;
};

struct annotated_instruction {
    uint64_t address;
    uint32_t size;
    const char *text;
    uint64_t branch;    /* where a direct call or jump goes, or 0 */
    const char *target; /* a name for that, or for the data that it uses, or "" */
    const char *host;   /* the real function, which is another one in an inlined copy */
    uint32_t line;      /* an index into `lines`: of the innermost function */
    uint32_t own_line;  /* likewise of the annotated function; the same unless it is inlined code */
    struct cost cost;
};

#define NO_INSTRUCTION UINT32_MAX

/* A location that is in the function. */
struct annotated_site {
    uint64_t address;
    uint32_t location, instruction;
    uint32_t first_line, line_count; /* in `site_lines`, from the function's own inwards */
};

struct annotation {
    const char *function;
    uint32_t module;
    const char *metric;
    bool in_seconds;
    double whole;     /* all that the filters select, in any function */
    struct cost cost; /* the sum of the lines' self weights, and the function's total */
    size_t event_count;
    VEC(struct passage) passages;     /* the function's own, then the others, heaviest first */
    VEC(struct annotated_line) lines; /* by passage and number */
    VEC(struct annotated_instruction) instructions; /* by address */
    const char *no_code;                            /* why there are none, or NULL */
    bool code_of_one_run; /* they are a runtime's, and leave out what its other runs compiled */
    VEC(struct annotated_site) sites;
    VEC(uint32_t) site_lines; /* indexes into `lines` */
    GStringChunk *strings;
    double *events;
};

/* What annotating several functions of one query has in common. It borrows its arguments. */
struct annotator;

/* Fails if the profile lacks the filter's metric. */
MUST_USE struct error *annotator_create(const struct query *query,
                                        const struct source_options *options,
                                        struct annotator **annotator);
/* For a caller that weighs the sites by itself: every cost is 0. */
struct annotator *annotator_create_unweighed(const struct query *query,
                                             const struct source_options *options);
/* Accepts NULL. */
void annotator_destroy(struct annotator *annotator);

/* Whether one annotation covers both: they are one build, or one runtime's code in two runs. */
bool modules_have_same_code(const struct module *a, const struct module *b);

/* `function` is a whole name. It has no lines if that module has no such sampled function. */
void annotation_init(struct annotation *annotation, struct annotator *annotator,
                     const char *function, uint32_t module);
/* One with no lines and no module, for that reason. */
void annotation_init_blank(struct annotation *annotation, const struct annotator *annotator,
                           const char *function, const char *reason);
void annotation_deinit(struct annotation *annotation);
