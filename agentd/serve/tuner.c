#include "agentd/serve/tuner.h"

#include "agentd/engine/engine.h"
#include "common/clock.h"

/* A hand-over opens every event again, so each is followed by a longer calm than the last. */
#define FIRST_CALM_NS (50 * NS_PER_MS)
#define LONGEST_CALM_NS (600 * NS_PER_S)
#define CUT_ONE_IN 2000
#define BUDGET_PERCENT 5
#define LOWEST_FREQUENCY 19
/* Enough that meeting every address for the first time is not taken for the steady cost. */
#define SAMPLES_TO_JUDGE_COST 2000

static struct setting ideal(const struct tuner *tuner, struct setting setting)
{
    if (tuner->cut * CUT_ONE_IN > tuner->samples)
        setting.window = MIN(setting.window * 2, WINDOW_LARGEST);
    else if (tuner->overflows && !tuner->cut && tuner->samples >= SAMPLES_TO_JUDGE_COST / 10) {
        /* Smaller samples let the ring hold more of them. Leave twice what was needed. */
        uint32_t enough = WINDOW_SMALLEST;
        while (enough < tuner->deepest * 2)
            enough *= 2;
        setting.window = MIN(setting.window, enough);
    }

    uint64_t budget_ns = tuner->sampled_ns * BUDGET_PERCENT / 100;
    if (tuner->governs && tuner->samples >= SAMPLES_TO_JUDGE_COST && tuner->cost_ns > budget_ns) {
        uint64_t affordable = setting.frequency * (budget_ns * 3 / 4) / tuner->cost_ns;
        setting.frequency = (uint32_t)MIN(setting.frequency, MAX(affordable | 1, LOWEST_FREQUENCY));
    }
    return setting;
}

struct setting tuner_advise(struct tuner *tuner, struct setting current, uint64_t now)
{
    if (now < tuner->calm_until_ns)
        return current;
    struct setting wanted = ideal(tuner, current);
    if (wanted.window != current.window || wanted.frequency != current.frequency) {
        uint64_t calm_ns = MIN(MAX(tuner->calm_ns * 2, FIRST_CALM_NS), LONGEST_CALM_NS);
        *tuner = (struct tuner){
            .governs = tuner->governs, .calm_until_ns = now + calm_ns, .calm_ns = calm_ns};
    } else if (tuner->samples >= 10 * SAMPLES_TO_JUDGE_COST) {
        /* Let the past fade, so that a program that changes after an hour is followed. */
        tuner->samples /= 2;
        tuner->cut /= 2;
        tuner->overflows /= 2;
        tuner->sampled_ns /= 2;
        tuner->cost_ns /= 2;
    }
    return wanted;
}
