/* How the agent tells the client that a wait is for CPython's global interpreter lock. */
#pragma once

#define GIL_OBJECT "GIL" /* of a futex call */
#define GIL_FRAME "[waiting for the GIL]"
