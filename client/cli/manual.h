/* The manual pages, as roff on stdout. `make install` gets them with `sonde --manual [COMMAND]`. */
#pragma once

#include "client/cli/command.h"

void manual_print_overview(const struct command *const *commands, size_t count,
                           const char *examples);
void manual_print_command(const struct command *command);
