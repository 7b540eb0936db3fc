/* Makes tables from a binary's DWARF, a unit at a time. */
#pragma once

#include "client/symbols/sources.h"
#include "client/symbols/table.h"

struct dwarf_reader;

/* Inflates the sections, which is the slow part. `sources` must outlive the reader. */
struct dwarf_reader *dwarf_reader_create(const struct sources *sources);
/* Accepts NULL. */
void dwarf_reader_destroy(struct dwarf_reader *reader);

/* Says which unit has which addresses, from the units' roots: .debug_aranges is often absent. */
void dwarf_reader_list_units(struct dwarf_reader *reader, span_list *units);
/* Fills in an empty table. Functions take their names from the outline where they can. */
void dwarf_reader_read_unit(struct dwarf_reader *reader, uint32_t number,
                            const struct table *outline, struct table *table);
/* Whether reading every unit now costs about as much as inflating the sections once more. */
bool dwarf_reader_is_worth_finishing(const struct dwarf_reader *reader);
