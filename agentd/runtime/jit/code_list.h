/*
 * What a JIT has said of its code: which piece was at which address, and from when. Newer pieces
 * hide older ones. It makes no system calls, and all zeroes is an empty one.
 */
#pragma once

#include "common/map.h"
#include "common/vec.h"

#define CODE_LIST_LIMIT 400000
#define LARGEST_PIECE (UINT32_C(1) << 30)

struct piece {
    uint64_t start;
    /* It came at some time between these. They are equal if the JIT gave the time. */
    uint64_t earliest_ns, latest_ns;
    uint32_t size;
    uint32_t name_hash;       /* 0 for a place that code has been moved away from */
    uint32_t record, lines;   /* where the file describes it; `lines` may be 0 */
    uint32_t older;           /* the list's */
    bool framed, has_code;    /* the rest is the user's, and starts as zeroes */
    uint64_t offset, seen_ns; /* of its first frame, if it is `framed`; when it was last sampled */
};

struct code_list {
    VEC(struct piece) pieces; /* oldest first */
    struct map buckets;       /* to the newest piece of that size and place, plus 1 */
    uint32_t levels;          /* a bit for each class of size in use */
    bool overflowed;          /* pieces were dropped that nothing had replaced */
};

/* It ignores a piece that is empty or absurd. Pointers to pieces do not survive it. */
void code_list_add(struct code_list *list, struct piece piece);
void code_list_deinit(struct code_list *list);

/*
 * The piece at the address at that time. NULL if there was none, or if it may have been either of
 * two; with `take_newer`, the newer of those is taken.
 */
struct piece *code_list_find(const struct code_list *list, uint64_t address, uint64_t time_ns,
                             bool take_newer);
