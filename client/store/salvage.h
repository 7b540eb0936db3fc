/* Reads a journal's entries, stepping over damage to the next entry whose checksum holds. */
#pragma once

#include "common/journal.h"

struct salvage {
    struct cursor journal;
    struct decoder decoder;
    unsigned false_starts;
    bool damaged; /* bytes were skipped; a journal that is merely cut off is not damaged */
};

/* NULL at the end. The entry lasts until the next call. */
const Pb__Entry *salvage_next(struct salvage *salvage);
void salvage_deinit(struct salvage *salvage);
