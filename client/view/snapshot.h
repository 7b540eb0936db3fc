/* What `stacks` prints. */
#pragma once

#include "client/query/snapshot.h"

#include <stdio.h>

void view_snapshot_text(const struct query *query, const struct snapshot *snapshot, FILE *out);
void view_snapshot_json(const struct query *query, const struct snapshot *snapshot, FILE *out);

/* For those two. */
extern const char *const activity_names[ACTIVITIES];

struct shown_frame {
    const char *function, *module, *file; /* the last two may be "" */
    uint32_t line;
    bool inlined;
};

typedef VEC(struct shown_frame) frame_list;

/* Replaces the list with a stack, innermost first. One that is not whole ends in "[truncated]". */
void snapshot_frames(const struct query *query, uint32_t node, frame_list *frames);
