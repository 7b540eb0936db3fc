/* One gzipped pprof profile, with the lines, inlined functions and mappings of its stacks. */
#pragma once

#include "client/export/export.h"

#define PPROF_VALUES 2

struct pprof_row {
    uint64_t interval;
    uint32_t thread; /* any of those with its host and process name */
    uint32_t node;
    double values[PPROF_VALUES]; /* seconds of CPU and of waiting; or an event's count */
};

/* What the files of one export share. */
struct pprof_writer;
struct pprof_writer *pprof_writer_create(const struct export_job *job);
void pprof_writer_destroy(struct pprof_writer **writer);

struct pprof_slice {
    const struct pprof_row *rows;
    size_t count;
    uint64_t begin_unix_us, end_unix_us;
};

MUST_USE struct error *pprof_write(struct pprof_writer *writer, const struct pprof_slice *slice,
                                   GBytes **file);
