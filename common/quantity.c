#include "common/quantity.h"

#include "common/clock.h"

#include <string.h>
#include <strings.h>

#define YEAR_NS (366 * 24 * 3600e9)
#define SMALLEST_SIZE (64 * KIB)
#define LARGEST_SIZE 0x1p50
#define SHORTEST_WINDOW_NS (500 * NS_PER_MS)
#define MOST_TRIGGERS 16
#define TRIGGERED_WINDOW "1m"

/* Digits with at most one point, in any locale. Returns what follows them, or NULL. */
static const char *read_decimal(const char *text, double *number)
{
    double digits = 0, scale = 1;
    bool pointed = false, any = false;
    for (; (*text >= '0' && *text <= '9') || (*text == '.' && !pointed); text++) {
        if (*text == '.') {
            pointed = true;
        } else if (!pointed || scale < 1e18) {
            digits = digits * 10 + (*text - '0');
            scale *= pointed ? 10 : 1;
            any = true;
        }
    }
    *number = digits / scale;
    return any ? text : NULL;
}

struct error *parse_count(const char *option, const char *text, unsigned long most, uint32_t *count)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    if (*end || !number || number > most)
        return error_new("%s: '%s' is not a whole number from 1 to %lu", option, text, most);
    *count = (uint32_t)number;
    return NULL;
}

struct error *parse_duration(const char *option, const char *text, uint64_t *ns)
{
    static const struct {
        const char *suffix;
        double ns;
    } units[] = {{"", 1e9}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    double number;
    const char *end = read_decimal(text, &number);
    for (size_t i = 0; end && i < COUNT_OF(units); i++) {
        if (strcmp(end, units[i].suffix) != 0)
            continue;
        if (number * units[i].ns > YEAR_NS)
            return error_new("%s: '%s' is too long; the limit is a year", option, text);
        *ns = (uint64_t)(number * units[i].ns * 2 + 1) / 2;
        return NULL;
    }
    return error_new("%s: '%s' is not a duration; write it as 30, 1.5s, 500ms, 2m or 1h", option,
                     text);
}

struct error *parse_size(const char *option, const char *text, uint64_t *bytes)
{
    static const char units[] = "kKmMgGtT";
    double number;
    const char *end = read_decimal(text, &number);
    const char *unit = end && *end ? strchr(units, *end) : NULL;
    if (unit) {
        number *= (double)(UINT64_C(1) << (10 + 10 * ((unit - units) / 2)));
        end += end[1] == 'i' ? 2 : 1;
    }
    if (!end || (*end && strcasecmp(end, "B") != 0))
        return error_new("%s: '%s' is not a size; write it as 500K, 100M or 2G", option, text);
    if (number < SMALLEST_SIZE || number > LARGEST_SIZE)
        return error_new("%s: '%s' is out of range; give from 64K to 1024T", option, text);
    *bytes = (uint64_t)number;
    return NULL;
}

static struct error *parse_trigger(const char *text, Pb__Trigger *trigger)
{
    pb__trigger__init(trigger);
    if (strcmp(text, "exit") == 0)
        return NULL;
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = copy;
    const char *kind = strsep(&rest, ":"), *first = strsep(&rest, ":") ?: "";
    double percent;
    const char *end = read_decimal(first, &percent);
    uint64_t ns = 0;
    if (strcmp(kind, "cpu") == 0 && rest && end && (!*end || strcmp(end, "%") == 0) &&
        percent >= 1 && percent <= 1e6) {
        trigger->kind = PB__TRIGGER_KIND__TRIGGER_KIND_CPU;
        trigger->percent = (uint32_t)percent;
        TRY(parse_duration("--trigger", rest, &ns));
    } else if (strcmp(kind, "task") == 0 && *first) {
        trigger->kind = PB__TRIGGER_KIND__TRIGGER_KIND_TASK;
        trigger->task = (char *)text + (rest ? (size_t)(rest - copy) : strlen(text));
        TRY(parse_duration("--trigger", first, &ns));
    } else {
        return error_new("--trigger: '%s' is not a trigger; write it as cpu:150%%:10s, task:250ms, "
                         "task:250ms:NAME or exit",
                         text);
    }
    trigger->length_us = ns / NS_PER_US;
    return NULL;
}

static struct error *parse_triggers(char **words, Pb__Start *start)
{
    start->triggers = words && *words ? xcalloc(MOST_TRIGGERS, sizeof(Pb__Trigger *)) : NULL;
    for (start->n_triggers = 0; words && *words; words++) {
        if (start->n_triggers == MOST_TRIGGERS)
            return error_new("--trigger is given too often; the limit is %d", MOST_TRIGGERS);
        Pb__Trigger *trigger = start->triggers[start->n_triggers++] = NEW(Pb__Trigger);
        TRY(parse_trigger(*words, trigger));
        if (trigger->kind == PB__TRIGGER_KIND__TRIGGER_KIND_EXIT &&
            (start->system || start->cgroup.len))
            return error_new("--trigger exit is for particular processes; name them with -p or "
                             "--name");
    }
    return NULL;
}

struct error *parse_keeping(const struct keeping_words *words, Pb__Start *start)
{
    if (words->max_size)
        TRY(parse_size("--max-size", words->max_size, &start->max_size));
    TRY(parse_triggers(words->triggers, start));
    if (!words->keep_last && !start->n_triggers)
        return NULL;
    uint64_t ns = 0;
    TRY(parse_duration("--keep-last", words->keep_last ?: TRIGGERED_WINDOW, &ns));
    start->keep_us = ns / NS_PER_US;
    return ns < SHORTEST_WINDOW_NS ? error_new("--keep-last is too short; give at least 500ms")
                                   : NULL;
}
