#include "client/query/sampling.h"

#include "client/query/machine.h"

#include <math.h>

#define Z_95 1.959964
#define FEW_SAMPLES 100
#define ENOUGH_SAMPLES 400 /* for any share to be within 5 points */
#define HIGHEST_ADVISED_HZ 20000

/* Wilson's interval, which unlike the usual one is not empty for a share of none or all. */
double sampling_error(const struct selection *selection, double share)
{
    if (selection->grain <= 0 || selection->total <= 0)
        return NAN;
    double count = selection->total / selection->grain, pull = Z_95 * Z_95 / count;
    share = CLAMP(share, 0, 1);
    double half = Z_95 * sqrt((share * (1 - share) + pull / 4) / count);
    return (half + pull * fabs(0.5 - share)) / (1 + pull);
}

/* To two significant digits. */
static double round_up(double value)
{
    double unit = pow(10, floor(log10(value)) - 1);
    return ceil(value / unit) * unit;
}

char *sampling_shortfall(const struct query *query, const struct selection *selection)
{
    const Pb__Header *header = first_stream(query)->header;
    if (selection->last_metric == METRIC_WAIT || selection->samples >= FEW_SAMPLES)
        return NULL;
    if (selection->grain <= 0)
        return selection->total > 0 && header->frequency
                   ? g_strdup("too few to rely on; record for longer, or raise -F")
                   : NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "too few to rely on, as a share can be off by %.0f points; for 5 points, ",
                    100 * sampling_error(selection, 0.5));
    double factor = ENOUGH_SAMPLES / (double)selection->samples;
    struct steps window = steps_of(query, 1);
    double seconds = (double)MAX(window.end_us - window.begin_us, 1000) / 1e6;
    g_string_append_printf(text, "record about %.10g s of this work", round_up(seconds * factor));
    double frequency = round_up(MAX(header->frequency, 1) * factor);
    if (!selection->in_seconds)
        g_string_append(text, ", or lower --period");
    else if (frequency <= HIGHEST_ADVISED_HZ && !g_str_equal(header->engine, "ptrace"))
        g_string_append_printf(text, ", or use -F %.0f", frequency);
    return g_string_free(text, false);
}
