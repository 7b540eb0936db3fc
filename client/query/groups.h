/* A selection added up by any mix of who ran, where, and in what code. */
#pragma once

#include "client/query/call_tree.h"

enum group_key {
    KEY_HOST,
    KEY_PROCESS,
    KEY_THREAD,
    KEY_CPU,
    KEY_MODULE,
    KEY_FUNCTION,
    KEY_FILE,
    KEY_LINE,
    KEY_COUNT,
};

/* By enum group_key, and ending with NULL. */
extern const char *const group_key_names[];

/* All zeroes is none. */
struct group_keys {
    enum group_key order[KEY_COUNT];
    size_t count;
    bool has[KEY_COUNT];
};

/* Does nothing if it is there already. */
void group_keys_add(struct group_keys *keys, enum group_key key);

/* What the keys ignore is that of the first sample seen. */
struct group {
    uint32_t thread;
    uint32_t cpu;
    uint32_t frame; /* of the tree; only with a key of code */
    double self;
    double
        total; /* of the stacks that have the frame anywhere, each once; else the same as `self` */
};

struct groups {
    struct selection selection;
    struct call_tree tree;
    enum grouping grouping; /* 0 with no key of code, and then there is no tree */
    VEC(struct group) rows;
};

MUST_USE struct error *groups_init(struct groups *groups, const struct query *query,
                                   const struct group_keys *keys);
void groups_deinit(struct groups *groups);
