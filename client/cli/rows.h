/* The options that say what a table's rows are, in which order, and how many. */
#pragma once

#include "client/cli/command.h"
#include "client/view/views.h"

extern const GOptionEntry row_options[];

MUST_USE struct error *rows_read(struct view_options *options);
