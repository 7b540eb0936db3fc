/* Tells a launched command where the task area and the ITT collector are, if it should ask. */
#pragma once

#include "proto/wire.pb-c.h"

#include <sys/types.h>

/*
 * Returns the request with two more variables, which lasts as long as the process; `*area` is then
 * a descriptor of the area. Without either it is -1, and the command runs all the same. It may
 * fork, so call it before any thread starts. `login_pid` is as for launch_prepare().
 */
const Pb__Launch *instrument_launch(const Pb__Launch *request, int directory, pid_t login_pid,
                                    int *area);
