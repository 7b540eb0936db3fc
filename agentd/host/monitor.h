/*
 * Turns the machine's counters into readings, and finds the busiest processes that are not being
 * profiled. It reads about once a second, and less often where that would cost more than a
 * thousandth of a CPU.
 */
#pragma once

#include "agentd/host/procfs.h"
#include "proto/machine.pb-c.h"

/* `profiled` are the processes being profiled; times are from the start of the stream. */
struct monitor *monitor_create(const id_list *profiled, uint64_t now_us);
bool monitor_is_due(const struct monitor *monitor, uint64_t now_us);
/* The caller frees the reading with protobuf-c. */
Pb__Reading *monitor_read(struct monitor *monitor, const id_list *profiled, uint64_t now_us);
