/* A fixture: a new result, in an empty directory that is the current one and holds the cache. */
#pragma once

#include "client/store/result.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <glib.h>
#include <math.h>
#include <stdio.h>

#define scratch_test(function)                                                                     \
    cmocka_unit_test_setup_teardown(function, scratch_enter, scratch_leave)

#define assert_near(actual, expected)                                                              \
    do {                                                                                           \
        double actual_ = (actual);                                                                 \
        if (!(fabs(actual_ - (expected)) < 1e-9))                                                  \
            fail_msg("%s is %.12g, not %.12g", #actual, actual_, (double)(expected));              \
    } while (0)

static struct result scratch;

static inline int scratch_enter(void **state)
{
    *state = g_dir_make_tmp("sonde-unit-XXXXXX", NULL);
    assert_int_equal(chdir(*state), 0);
    /* GLib reads this once, so it must mean the directory of whichever test is running. */
    setenv("XDG_CACHE_HOME", "/proc/self/cwd/cache", true);
    assert_ok(result_create(NULL, &scratch));
    return 0;
}

static inline int scratch_remove(const char *path, const struct stat *status, int type,
                                 struct FTW *place)
{
    return remove(path);
}

static inline int scratch_leave(void **state)
{
    result_deinit(&scratch);
    g_autofree char *path = *state;
    return chdir("/") || nftw(path, scratch_remove, 8, FTW_DEPTH | FTW_PHYS);
}
