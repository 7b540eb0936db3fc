/* Adds the machine's readings in a batch to a profile. */
#pragma once

#include "client/store/tables.h"

/* One that is malformed is left out. */
void readings_add(struct tables *tables, const Pb__Columns *columns);
