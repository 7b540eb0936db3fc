/* What the client carries inside it. embedded.S lays it out. */
#pragma once

#include "common/base.h"

struct embedded_agent {
    const char *machine; /* as `uname -m` prints it */
    const char *sha256;
    const uint8_t *bytes;
    size_t size;
};

/* Ends with a NULL machine. */
extern const struct embedded_agent embedded_agents[];
/* bootstrap.sh, without its comments. */
extern const char embedded_bootstrap[];
