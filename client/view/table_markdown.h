/* A table that was held as for text, as GitHub's Markdown. */
#pragma once

#include "client/view/table.h"

void table_print_markdown(const struct table *table);
