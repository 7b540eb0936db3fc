/*
 * One binary's tables, kept between runs in a file that is named for all that they were made from.
 * Tables are appended as they are first needed, each in one write and with its own checksum, so
 * runs can share the file with no lock. Any failure is only a miss.
 */
#pragma once

#include "client/symbols/table.h"
#include "common/digest.h"
#include "common/map.h"

struct table_cache {
    int fd;            /* -1 if there is no cache */
    struct map places; /* a table's number -> where its latest copy is */
};

/* `sources`: the identities of the files that the tables come from. */
void table_cache_init(struct table_cache *cache, const struct digest *sources, size_t count);
void table_cache_deinit(struct table_cache *cache);
/* Whether it is worth making that table only to store it. */
bool table_cache_wants(const struct table_cache *cache, uint32_t number);
/* Fills in an empty table, or leaves it empty and returns false. */
bool table_cache_load(const struct table_cache *cache, uint32_t number, struct table *table);
void table_cache_store(struct table_cache *cache, uint32_t number, const struct table *table);
