/* The file of `record --hosts`: a target on each line, and comments from # on. */
#pragma once

#include "common/error.h"

/* `path` may be "-". The targets are as typed and each once, for g_strfreev(). */
MUST_USE struct error *host_list_read(const char *path, char ***targets);
