/* `sonde --complete WORD...`, which the scripts in packaging/completions/ call at each Tab. */
#pragma once

#include "client/cli/command.h"

/*
 * The last of `words` is the one being typed. It prints every candidate, as a line of "WORD" or
 * "WORD<tab>DESCRIPTION"; for --option=VALUE, those of the value. What the shell knows better is a
 * line of :files, :directories, :hosts, :users or :commands.
 */
void completion_print(const struct command *const *commands, size_t count, char **words);
