/* Talking to the user on stderr, and hearing Ctrl-C. All text is made safe for a terminal here. */
#pragma once

#include "common/error.h"

#include <signal.h>

/* One line, "sonde: ...". It takes the progress line's place. */
void console_notice(const char *format, ...) PRINTF_LIKE(1);
/* Prints the error as one line, even when quiet, and destroys it. Accepts NULL. */
void console_error(struct error *error);
/* Rewrites the progress line. Does nothing unless stderr is the foreground terminal. */
void console_progress(const char *format, ...) PRINTF_LIKE(1);
void console_progress_clear(void);
/* Lines to show under the progress line from now on, which are safe already. NULL for none. */
void console_set_panel(const char *lines);
/* From now on, no notices and no progress. */
void console_be_quiet(void);

/* Set by Ctrl-C. Clear it to make the next one count as a first again. */
extern volatile sig_atomic_t console_interrupted;
/* From now on a first Ctrl-C sets the flag, and a second one ends the process at once. */
void console_catch_interrupt(void);
