/*
 * Names for every location of a profile. Finalizing works them out from the archived files and
 * keeps them as the result's index; after that they read the same on any machine.
 */
#pragma once

#include "client/store/profile.h"
#include "client/symbols/options.h"

/* One function at a location. Strings are ids for names_string(), and equal strings share one. */
struct name {
    uint32_t function; /* demangled; "module+0xSTART" if it has no name */
    uint32_t file;     /* 0, the empty string, if unknown */
    uint32_t line;
    bool inlined;
    bool unnamed;
};

/* What was found for a module. */
struct module_names {
    const char *symbols; /* "dwarf", "symtab", "dynsym", "none": see docs/symbols.md */
    const char *origin;  /* where they came from */
    const char *advice;  /* what would improve them, or "" */
};

struct names;

/* Looks for better files, resolves every location, and replaces the index in one step. */
MUST_USE struct error *names_finalize(struct result *result, const struct profile *profile,
                                      const struct finalize_options *options, struct names **names);
/* Reads the index, or finalizes if it is missing, stale or damaged. A read-only result will do. */
MUST_USE struct error *names_load(struct result *result, const struct profile *profile,
                                  const struct finalize_options *options, struct names **names);
void names_destroy(struct names *names);

/*
 * At least one: the real function, then those inlined into it, outermost first. A runtime's frame
 * has just one, which may be inlined into the frame that calls it.
 */
const struct name *names_at(const struct names *names, uint32_t location, size_t *count);
const char *names_string(const struct names *names, uint32_t id);
struct module_names names_of_module(const struct names *names, uint32_t module);

/* Lists all the functions of a module, sampled or not, in address order. */
typedef void function_fn(void *context, const char *name, uint64_t address, uint64_t size,
                         bool has_lines);
MUST_USE struct error *names_list_functions(const struct result *result,
                                            const struct module *module, function_fn *each,
                                            void *context);
/* Only the names, which is much quicker. A module whose file is missing has none. */
void names_list_symbols(const struct result *result, const struct module *module,
                        void (*each)(void *context, const char *name), void *context);
