/* Questions for the user. They go to the controlling terminal, whatever stdin and stderr are. */
#pragma once

#include "common/base.h"

/* False with no terminal, and in a background job. Nothing may prompt then. */
bool terminal_available(void);
/* The answer, for answer_free(); NULL at the end of input. The question is made safe to show. */
char *terminal_ask(const char *question, bool echo);
/* Wipes and frees `*answer`, which may be NULL. */
void answer_free(char **answer);
/* Makes a process group the terminal's foreground one. */
void terminal_give(pid_t group);
