#include "client/cli/sides.h"

struct operand {
    char **paths;
    bool has_range;
    struct filter range;
};

static void operand_deinit(struct operand *operand)
{
    g_strfreev(operand->paths);
}

/* A file's own name may hold an @ or a comma, so one that exists is taken as it stands. */
static struct error *parse_operand(const char *text, struct operand *operand)
{
    g_autofree char *paths = g_strdup(text);
    char *at = strrchr(paths, '@');
    operand->has_range = at && !strpbrk(at, "/,") && !g_file_test(paths, G_FILE_TEST_EXISTS);
    if (operand->has_range) {
        *at = 0;
        TRY(parse_time_range(text, at + 1, &operand->range));
    }
    operand->paths = *paths && !g_file_test(paths, G_FILE_TEST_EXISTS)
                         ? g_strsplit(paths, ",", 0)
                         : g_strdupv((char *[]){paths, NULL});
    return NULL;
}

static void expect(struct reading *reading, const struct operand *operand, bool only_stacks)
{
    reading->only_stacks = only_stacks;
    if (!operand->has_range)
        return;
    reading->filter.begin_us = operand->range.begin_us;
    reading->filter.end_us = operand->range.end_us ?: UINT64_MAX;
}

static void narrow(struct sides *sides, enum side side, const struct reading *reading,
                   const struct operand *operand)
{
    struct filter *filter = &sides->filters[side];
    *filter = reading->filter;
    if (operand->has_range) {
        filter->begin_us = operand->range.begin_us;
        filter->end_us = operand->range.end_us;
    }
    sides->queries[side] = (struct query){&reading->profile, reading->names, filter};
}

struct error *sides_open(struct sides *sides, const char *base_text, const char *new_text)
{
    AUTO(operand_deinit) struct operand base = {0}, new = {0};
    TRY(parse_operand(base_text ?: new_text, &base));
    TRY(parse_operand(new_text, &new));
    bool same = g_strv_equal((const char *const *)base.paths, (const char *const *)new.paths);
    /* One profile that serves two ranges must keep its samples' times. */
    if (!same || !base_text) {
        expect(&sides->readings[SIDE_BASE], &base, sides->only_stacks);
        expect(&sides->readings[SIDE_NEW], &new, sides->only_stacks);
    }
    TRY(same ? reading_open_merged(sides->readings, base.paths)
             : reading_open_both(sides->readings, base.paths, new.paths));
    narrow(sides, SIDE_BASE, &sides->readings[0], &base);
    narrow(sides, SIDE_NEW, &sides->readings[!same], &new);
    return NULL;
}

void sides_keep_runs(struct sides *sides, const struct runs *runs)
{
    for (enum side side = 0; side < SIDES; side++)
        sides->filters[side].streams = runs->sides[side].streams;
}

void sides_deinit(struct sides *sides)
{
    reading_deinit(&sides->readings[SIDE_BASE]);
    reading_deinit(&sides->readings[SIDE_NEW]);
}
