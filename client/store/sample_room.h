/* Page faults would take half the time of loading a large result, so its memory is got ready. */
#pragma once

#include "client/store/profile.h"

/* `claimed` is how many CPU samples there will be, by the word of a journal of that size. */
void sample_room_reserve(struct profile *profile, uint64_t claimed, size_t journal_size);
