/* The daemon's configuration file, which docs/daemon.md describes. */
#pragma once

#include "common/error.h"
#include "common/vec.h"
#include "proto/wire.pb-c.h"

/* One for each standing recording. They last as long as the process. */
typedef VEC(Pb__Start) start_list;

/* An error starts with the file and the line. On success there is at least one recording. */
MUST_USE struct error *config_read(const char *path, start_list *starts);
