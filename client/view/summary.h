/* The two forms of the summary view, and the words that they share. */
#pragma once

#include "client/query/summary.h"
#include "client/view/page.h"
#include "client/view/views.h"

struct wording {
    const char *key;    /* in JSON */
    const char *phrase; /* in text */
};

struct wording stack_end_wording(unsigned end);
struct wording loss_wording(Pb__LossCause cause);

void summary_print_text(const struct summary *summary, const struct query *query, FILE *out);
/* All of that but the command, whose arguments may be secret. */
void summary_say(struct page *page, const struct summary *summary, const struct query *query);
