/* The options that say how to reach a target. */
#pragma once

#include "client/cli/command.h"
#include "client/remote/remote.h"

extern const GOptionEntry target_options[];

/* `operand` is the TARGET, or NULL. */
MUST_USE struct error *target_options_read(char *operand, struct remote_options *options);
/* The words that name that target again, quoted for a shell, each after a blank. For g_free(). */
char *target_spell(const struct remote_options *options);
