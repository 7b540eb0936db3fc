/* The options that say what to profile, running processes or a command, and for how long. */
#pragma once

#include "client/cli/command.h"
#include "common/vec.h"
#include "proto/wire.pb-c.h"

extern const GOptionEntry what_options[];

/* What a Start message points to. */
struct what {
    VEC(uint32_t) pids;
    VEC(ProtobufCBinaryData) arguments, environment;
    Pb__Launch launch;
};

/* `command` is the words after `--`, or NULL. */
MUST_USE struct error *what_read(struct what *what, char **command, Pb__Start *start);
void what_deinit(struct what *what);
