/* What a detached command leaves in its spool: the last of its output, and its exit status. */
#pragma once

#include "common/wire.h"

#include <event2/event.h>

struct keepsake;

/* Puts a pipe at the descriptors of the command's stdout and stderr, from SHARED_STDIO_FD. */
MUST_USE struct error *keepsake_create(struct event_base *base, int spool_directory,
                                       struct keepsake **keepsake);
void keepsake_finish(struct keepsake *keepsake, uint32_t status);

/* For any process: sends `output` and Exit, if the spool has them. */
void keepsake_send(int spool_directory, struct evbuffer *link);
