#include "agentd/serve/pipeline/tuner.h"

#include "agentd/engine/engine.h"
#include "common/clock.h"

/* A hand-over opens every event again, so each is followed by a longer calm than the last. */
#define FIRST_CALM_NS (50 * NS_PER_MS)
#define LONGEST_CALM_NS (600 * NS_PER_S)
#define CUT_ONE_IN 2000
#define SAMPLES_TO_JUDGE_DEPTH 200
#define SAMPLES_TO_REPAY_AN_EVENT 8
#define WASTEFUL_COPY (24 * KIB)
#define BUDGET_PERCENT 5
#define LOWEST_FREQUENCY 19
/* Enough that meeting every address for the first time is not taken for the steady cost. */
#define SAMPLES_TO_JUDGE_COST 2000

void tuner_note(struct tuner *tuner, uint64_t cpu_ns, size_t copied,
                const struct unwind_output *walk)
{
    tuner->samples++;
    tuner->sampled_ns += cpu_ns;
    tuner->copied += copied;
    tuner->cut += walk->end == PB__STACK_END__STACK_END_WINDOW;
    tuner->deepest = MAX(tuner->deepest, walk->stack_used);
}

static uint32_t window_for(size_t needed, uint32_t least)
{
    while (least < needed)
        least *= 2;
    return least;
}

static uint32_t ideal_window(const struct tuner *tuner, uint32_t window)
{
    if (tuner->cut * CUT_ONE_IN > tuner->samples)
        return WINDOW_LARGEST;
    if (tuner->cut || tuner->samples < SAMPLES_TO_JUDGE_DEPTH)
        return window;
    /* Smaller samples let a ring hold more of them. */
    if (tuner->overflows)
        return MIN(window, window_for(tuner->deepest * 2, WINDOW_SMALLEST));
    /* The kernel copies on past a thread's stack into whatever is next, at the program's expense.
     */
    bool wasteful = tuner->copied / tuner->samples > WASTEFUL_COPY;
    bool repaid = tuner->samples >= tuner->events * SAMPLES_TO_REPAY_AN_EVENT;
    if (wasteful && repaid && !tuner->has_grown)
        return MIN(window, window_for(tuner->deepest * 4, 2 * WINDOW_SMALLEST));
    return window;
}

static struct setting ideal(const struct tuner *tuner, struct setting setting)
{
    setting.window = ideal_window(tuner, setting.window);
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
        *tuner = (struct tuner){.governs = tuner->governs,
                                .has_grown = tuner->has_grown || wanted.window > current.window,
                                .calm_until_ns = now + calm_ns,
                                .calm_ns = calm_ns};
    } else if (tuner->samples >= 10 * SAMPLES_TO_JUDGE_COST) {
        /* Let the past fade, so that a program that changes after an hour is followed. */
        tuner->samples /= 2;
        tuner->cut /= 2;
        tuner->copied /= 2;
        tuner->overflows /= 2;
        tuner->sampled_ns /= 2;
        tuner->cost_ns /= 2;
    }
    return wanted;
}
