#include "client/cli/overview.h"

#include "client/cli/reading.h"
#include "client/view/views.h"

struct error *overview_finalize(struct result *result, FILE *out)
{
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_finalize(&reading, result));
    return out ? view_overview(&reading.query, &(struct view_options){.out = out}) : NULL;
}
