/*
 * Where a binary's separate debug files are. Target and workstation search in the same way: a
 * short list of paths for each file, and no walk of any directory. A file counts only if it proves
 * to be from the same build.
 */
#pragma once

#include "common/dwarf_unit.h"

/* Called with each file that was found and that belongs to the binary. It owns `fd`. */
typedef void debug_file_fn(void *context, const char *path, int fd);

/*
 * Looks under the directory `root` for the debug file, the dwz file and the split DWARF of the
 * binary open at `fd`, which is `path` there. It is quick when there are none. Returns NULL, or
 * a line for free() about a file that was there in place of one of them, and why it was refused.
 */
char *debug_files_find(int root, const char *path, int fd, debug_file_fn *found, void *context);

/* The steps of that search follow, for a caller that already holds some of the files. */

enum debug_kind {
    DEBUG_SEPARATE, /* what was stripped from the binary */
    DEBUG_SHARED,   /* what dwz took out of several files */
    DEBUG_SPLIT,    /* one unit's .dwo file, or a .dwp package of them */
};

/* What an ELF file says of another that it needs. It points into `owner`. */
struct debug_link {
    enum debug_kind kind;
    Elf *owner;
    const char *name;      /* may be "" */
    const char *directory; /* SPLIT: where it was compiled */
    struct cursor build_id;
    uint32_t crc; /* SEPARATE, for want of a build-id */
    uint64_t split_id;
};

/* Each is false if there is no such file to look for. `dwarf` is whichever file has the DWARF. */
bool debug_link_separate(Elf *binary, struct debug_link *link);
bool debug_link_shared(Elf *dwarf, struct debug_link *link);

/* As much of a file's DWARF as the roots of its units have needed. Start with only `elf` set. */
struct unit_roots {
    Elf *elf;
    struct dw_file file;
    void *buffers[SECTION_COUNT];
    unsigned tried; /* a bit for each section */
    uint64_t position;
};

/* Gives the next split unit's link, which lasts as long as `roots`. */
bool debug_link_split(struct unit_roots *roots, struct debug_link *link);
void unit_roots_deinit(struct unit_roots *roots);

/* Why `candidate` is not the file that the link means; "" if it only adds nothing; else NULL. */
const char *debug_link_mismatch(const struct debug_link *link, Elf *candidate);

struct debug_search {
    int root;
    const char *binary_path;
    char *const *directories; /* tried first; absolute; ends with NULL; may be NULL */
    char *refusal; /* for free(): the first file refused in a search that then failed, and why */
};

struct debug_file {
    char *path;
    int fd;
    Elf *elf;
};

/* `owner_path` is where the link's owner is. Fills in an empty `file`, or returns false. */
bool debug_link_follow(struct debug_search *search, const struct debug_link *link,
                       const char *owner_path, struct debug_file *file);
/* Accepts a file that is all zeroes, and leaves it so. */
void debug_file_deinit(struct debug_file *file);
