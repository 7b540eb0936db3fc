#include "client/cli/target.h"

const GOptionEntry target_options[] = {G_OPTION_ENTRY_NULL};

struct error *target_options_read(char *operand, struct remote_options *options)
{
    *options = (struct remote_options){.target = operand};
    return NULL;
}
