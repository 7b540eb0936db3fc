/* Folded stacks, as flame graph tools read them: "process;outermost;...;leaf MICROSECONDS". */
#pragma once

#include "client/query/selection.h"

#include <stdio.h>

/* No stack is on two lines, and the numbers add up to the total. An event's are counts. */
void export_folded(const struct query *query, const struct selection *selection, FILE *out);
