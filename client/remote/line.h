/* One connection to an agent, made with calls that block. Any one thread may have it at a time. */
#pragma once

#include "client/remote/remote.h"
#include "client/remote/ssh_pump.h"

struct line {
    struct link link;
    struct ssh_pump *pump;
    bool shares_stdio;
    uint64_t uploaded_bytes;
};

/* Only as far as a shell that reads the link, which must be initialized. */
MUST_USE struct error *line_open_shell(struct line *line, const struct remote_options *options);
/* As remote_open(). It sets `sudo_terminal` in the options if that turns out to be needed. */
MUST_USE struct error *line_open(struct remote_options *options, struct line **line);
/* The same, but it keeps trying an sshd that is too busy to greet, for the options' time limit. */
MUST_USE struct error *line_open_patiently(struct remote_options *options, struct line **line);
/* It may wait for half a second. Accepts NULL. */
void line_close(struct line *line);
