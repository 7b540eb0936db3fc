/*
 * When a process starts a program that is setuid, setgid, has file capabilities or cannot be read,
 * the kernel takes its events away and reports an exit. This tells that from a real exit, so that
 * the program's time is reported as lost and not as the kernel's.
 */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/space/tasks.h"

/* Call it with each exit record, once applied. An escape gives a notice. */
bool escapes_check(const struct tasks *tasks, const struct engine_plan *plan,
                   const struct record *record);
