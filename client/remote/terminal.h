/* Questions for the user. They go to the controlling terminal, whatever stdin and stderr are. */
#pragma once

#include "common/base.h"

/* False with no terminal, and in a background job. Nothing may prompt then. */
bool terminal_available(void);
/* From now on there is none. Call it before any thread starts. */
void terminal_forgo(void);
/* The answer, for answer_free(); NULL at the end of input. The question is made safe to show. */
char *terminal_ask(const char *question, bool echo);
/* This thread is about to log in there. The text must last until it has. */
void terminal_begin_login(const char *target);
/*
 * As terminal_ask(), with no echo. The answer is kept in memory under `name`, and a later login to
 * the same target gets it once without asking; a second question means that it was wrong.
 */
char *terminal_ask_secret(const char *name, const char *question);
/* Wipes and frees `*answer`, which may be NULL. */
void answer_free(char **answer);
/* Makes a process group the terminal's foreground one. */
void terminal_give(pid_t group);
