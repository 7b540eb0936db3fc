/* The commands that would lift a restriction. Each adds to an ability those that apply here. */
#pragma once

#include "proto/check.pb-c.h"

#include <stdbool.h>

/* Nothing if the agent is root already. */
void remedy_sudo(Pb__Ability *ability, const Pb__Host *host);
/* For perf events that were refused with that errno, and that users get at level `paranoid`. */
void remedy_perf(Pb__Ability *ability, const Pb__Host *host, int code, int paranoid);
/* For a process that may not be traced. `own` if it belongs to the agent's user. */
void remedy_ptrace(Pb__Ability *ability, const Pb__Host *host, bool own);
void remedy_kernel_addresses(Pb__Ability *ability, const Pb__Host *host);
void remedy_tracefs(Pb__Ability *ability, const Pb__Host *host);
void remedy_pmu(Pb__Ability *ability, const Pb__Host *host);
