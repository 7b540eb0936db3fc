#include "client/cli/overview.h"

#include "client/cli/console.h"
#include "client/cli/reading.h"
#include "client/view/views.h"

struct error *overview_finalize(struct result *result, FILE *out)
{
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(profile_load(result, &reading.profile));
    struct finalize_options options = console_finalize_options();
    TRY(names_finalize(result, &reading.profile, &options, &reading.names));
    console_progress_clear();
    struct query query = {&reading.profile, reading.names, &reading.filter};
    return out ? view_overview(&query, &(struct view_options){.out = out}) : NULL;
}
