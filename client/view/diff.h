/* What `diff` prints. */
#pragma once

#include "client/query/diff.h"
#include "client/view/page.h"
#include "client/view/table.h"

struct diff_view {
    FILE *out;
    enum format format;
    bool markdown; /* with FORMAT_TEXT */
    size_t limit;  /* as in struct view_options */
    const char *names[SIDES];
};

void view_diff(const struct diff *diff, const struct diff_view *view);
/* Such as "regressed: parse grew by ...". For g_free(). */
char *diff_verdict_sentence(const struct diff *diff);

/* Such as "regressed" or "added"; "" for a row with nothing to remark. */
const char *diff_row_note(const struct diff_row *row);
/* The verdict, the two sides, the totals and the warnings. */
void say_diff_summary(struct page *page, const struct diff *diff, const struct diff_view *view);

/* For the view itself: what comes before the rows. */
void print_diff_summary(const struct diff *diff, const struct diff_view *view);
/* The same as the members of a JSON object, each followed by a comma. For g_free(). */
char *diff_summary_members(const struct diff *diff, const struct diff_view *view);
