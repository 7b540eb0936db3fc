/* The built-in workload of `sonde check`, as the agent runs it and the client expects to see it. */
#pragma once

/* The build leaves the symbols that begin like these in the agent when it strips it. */
#define PROOF_HEAVY sonde_proof_heavy
#define PROOF_LIGHT sonde_proof_light
/* The first takes this many times the CPU time of the second. */
#define PROOF_RATIO 3
