/* The options that say where source files are. */
#pragma once

#include "client/cli/command.h"
#include "client/query/source_text.h"

extern const GOptionEntry source_option_table[];

/* What the user gave. The lists last as long as the process. */
MUST_USE struct error *parse_source_options(struct source_options *options);

/* For the HTML report, with the table above. `*options` is NULL for --no-source. */
extern const GOptionEntry page_source_options[];
MUST_USE struct error *parse_page_sources(const struct source_options **options);
