/* The table writer's text layout. */
#pragma once

#include "client/view/table.h"

/* Prints the held cells, which are all safe text by now. */
void table_print_text(const struct table *table);
