/* Turns on the perf map of Node and the jitdump of .NET, for a command and all that it starts. */
#pragma once

#include "common/base.h"

#define NODE_MAP_SWITCH "--perf-basic-prof"
#define NODE_FRAMES_SWITCH "--interpreted-frames-native-stack"
#define DOTNET_VARIABLE "DOTNET_PerfMapEnabled"

/* Call it in the command's process, just before its exec. What the user has set is kept. */
void switches_set(char *const *arguments, pid_t agent);

enum caused {
    CAUSED_MAP = 1,
    CAUSED_LOG = 2,  /* V8 opens one in the working directory, beside any perf map */
    CAUSED_DUMP = 4, /* and the maps that .NET writes with it */
};

/* The files that a living process would write only because of that agent's switches. */
unsigned switches_caused(uint32_t pid, pid_t agent);
