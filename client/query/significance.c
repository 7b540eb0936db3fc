#include "client/query/significance.h"

#include <math.h>
#include <string.h>

/* More change the limits little. It is also how far the assumed spread is trusted. */
#define MOST_FREEDOM 60
#define LEAST_RISK 1e-12

struct estimate estimate_of(struct moments moments, size_t runs)
{
    double count = (double)runs, mean = moments.sum / count;
    double variance = runs > 1 ? (moments.squares - mean * moments.sum) / (count - 1) : 0;
    return (struct estimate){runs, mean, fmax(variance, 0), 0};
}

/* The chance of |t| below sqrt(freedom) * tan(angle), which is a finite series in the cosine. */
static double student_inside(unsigned freedom, double angle)
{
    bool odd = freedom % 2;
    double cosine = cos(angle), term = odd ? cosine : 1, sum = 0;
    for (unsigned power = odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double student_limit(unsigned freedom, double risk)
{
    double low = 0, high = M_PI_2;
    for (int step = 0; step < 50; step++) {
        double middle = (low + high) / 2;
        *(student_inside(freedom, middle) < 1 - risk ? &low : &high) = middle;
    }
    return sqrt(freedom) * tan(high);
}

/* Both are rounded down, to the safe side, so that few limits need working out. */
static double limit_for(double freedom, double risk, struct map *limits)
{
    unsigned whole = (unsigned)fmin(fmax(freedom + 1e-6, 1), MOST_FREEDOM);
    int exponent;
    double eighths = floor(8 * frexp(fmax(risk, LEAST_RISK), &exponent)), limit;
    struct map_slot *slot = map_put(limits, (uint64_t)(eighths - 8 * exponent) << 8 | whole);
    if (!slot->number) {
        limit = student_limit(whole, ldexp(eighths / 8, exponent));
        memcpy(&slot->number, &limit, sizeof(limit));
    }
    memcpy(&limit, &slot->number, sizeof(limit));
    return limit;
}

static double variance_of_mean(struct estimate own, struct estimate other)
{
    double variance = own.variance;
    if (own.runs < ENOUGH_RUNS && other.runs >= ENOUGH_RUNS && other.mean > 0)
        variance = fmax(variance, other.variance * fmax(1, own.mean / other.mean));
    else if (own.runs < ENOUGH_RUNS)
        variance = fmax(variance, pow(ASSUMED_SPREAD * own.mean, 2) + own.sampling);
    return variance / (double)own.runs;
}

double margin_between(struct estimate a, struct estimate b, double risk, struct map *limits)
{
    double u = variance_of_mean(a, b), v = variance_of_mean(b, a), freedom = MOST_FREEDOM;
    if (MIN(a.runs, b.runs) >= ENOUGH_RUNS && u + v > 0) /* Welch and Satterthwaite's */
        freedom = pow(u + v, 2) / (u * u / (double)(a.runs - 1) + v * v / (double)(b.runs - 1));
    else if (MAX(a.runs, b.runs) >= ENOUGH_RUNS)
        freedom = (double)(MAX(a.runs, b.runs) - 1);
    /* A few runs that agree by chance would otherwise borrow the trust due to the other's many. */
    if (MIN(a.runs, b.runs) >= ENOUGH_RUNS)
        freedom = fmin(freedom, 2 * (double)(MIN(a.runs, b.runs) - 1));
    /* Runs can agree by chance, above all when each has only a few samples. */
    double sampling = a.sampling / (double)a.runs + b.sampling / (double)b.runs;
    return fmax(limit_for(freedom, risk, limits) * sqrt(u + v),
                limit_for(MOST_FREEDOM, risk, limits) * sqrt(sampling));
}
