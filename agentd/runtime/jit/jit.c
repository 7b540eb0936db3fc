#include "agentd/runtime/jit/jit.h"

static bool recognise(struct guest *guest, const struct mapping *mapping)
{
    return mapping->binary->kind == PB__MODULE_KIND__MODULE_KIND_ANONYMOUS &&
           (int64_t)mapping->start > 0; /* not the vsyscall page */
}

static void destroy(struct guest *guest)
{
    free(guest->state);
}

const struct runtime jit_runtime = {.module = "[jit]", .recognise = recognise, .destroy = destroy};
