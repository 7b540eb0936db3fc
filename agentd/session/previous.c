#include "agentd/session/previous.h"

#include "agentd/session/rendezvous.h"
#include "agentd/spool/reader.h"

#include <stdio.h>

/* By age. */
static const char *const suffixes[] = {"", PREVIOUS_SUFFIX, PREVIOUS_SUFFIX "-2",
                                       PREVIOUS_SUFFIX "-3"};

static char *name_at(const char *name, size_t age)
{
    return age ? xasprintf("%.*s%s", PREVIOUS_NAME_LIMIT, name, suffixes[age]) : xstrdup(name);
}

/* How much of its window it has filled, from 0 to 1; or -1 if there is no such recording. */
static double fullness(int directory, const char *name, size_t age)
{
    AUTO_FREE char *aged = name_at(name, age);
    AUTO_CLOSE int spool = rendezvous_open_spool(directory, aged);
    if (spool < 0)
        return -1;
    AUTO(spool_reader_deinit) struct spool_reader reader;
    spool_reader_open(&reader, spool, SPOOL_LAST_PIECE);
    uint64_t end_us = 0;
    for (const Pb__Batch *batch; (batch = spool_reader_next(&reader));)
        end_us = batch->end_us;
    return reader.header ? MIN(1, (double)end_us / (double)reader.header->keep_us) : -1;
}

/*
 * The first free place; else the emptiest, and the oldest of equals. So the brief runs of a crash
 * loop replace each other, and not the window before the first crash.
 */
static size_t place_to_reuse(int directory, const char *name)
{
    size_t chosen = 1;
    double least = 1;
    for (size_t age = 1; age < COUNT_OF(suffixes) && least >= 0; age++) {
        double filled = fullness(directory, name, age);
        if (filled <= least) {
            least = filled;
            chosen = age;
        }
    }
    return chosen;
}

void previous_set_aside(int directory, const char *name)
{
    if (rendezvous_is_alive(directory, name) || fullness(directory, name, 0) < 0)
        return;
    size_t age = place_to_reuse(directory, name);
    AUTO_FREE char *dropped = name_at(name, age);
    rendezvous_remove_spool(directory, dropped);
    for (; age > 0; age--) {
        AUTO_FREE char *newer = name_at(name, age - 1), *older = name_at(name, age);
        AUTO_FREE char *from = rendezvous_spool_name(newer), *to = rendezvous_spool_name(older);
        renameat(directory, from, directory, to);
    }
}
