/* The files that a module's names come from: those in the result, and any that it lacks. */
#pragma once

#include "client/store/profile.h"
#include "client/symbols/debuginfod.h"
#include "common/go_table.h"
#include "common/map.h"

#include <glib.h>

/* Looks on this machine, and archives what it finds. */
struct finder {
    struct result *result;
    const struct finalize_options *options;
    int root, identities;
    char **directories;
    GHashTable *builds; /* build-id -> a file with symbols in one of those; made when needed */
    struct debuginfod *debuginfod; /* or NULL */
};

/* The finder needs finder_deinit() even if this fails. */
MUST_USE struct error *finder_init(struct finder *finder, struct result *result,
                                   const struct finalize_options *options);
void finder_deinit(struct finder *finder);

/* Any Elf may be NULL. */
struct sources {
    int fd; /* the module's own file, or -1 */
    Elf *binary, *separate, *shared;
    Elf *dwarf;        /* the binary or the separate file, if either has DWARF */
    struct map splits; /* a split unit's id -> its Elf */
    bool has_go_table;
    struct go_table go;
    VEC(struct digest) identities; /* of each file that is used */

    char *separate_path; /* if it was found outside the result just now */
    char *missing;       /* the name of a dwz or split file that was not found, or NULL */
    char *refusal;       /* "PATH was refused: REASON" for a file that was not found, or NULL */
    VEC(Elf *) opened;
};

/* With no finder it uses only what the result holds. */
void sources_init(struct sources *sources, const struct result *result, const struct module *module,
                  struct finder *finder);
void sources_deinit(struct sources *sources);
Elf *sources_split_file(const struct sources *sources, uint64_t id);
