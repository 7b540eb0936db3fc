#include "client/remote/destination.h"
#include "tests/unit/unit.h"

static void takes_targets_apart(void **state)
{
    static const char *const cases[][4] = {
        {"db_1", "", "db_1", ""},
        {"deploy@box.example:2222", "deploy", "box.example", "2222"},
        {"ssh://a%40corp@box:22/", "a@corp", "box", "22"},
        {"CORP\\ann@box", "CORP\\ann", "box", ""},
        {"me@[::1]:22", "me", "::1", "22"},
        {"fe80::1%eth0", "", "fe80::1%eth0", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(destination_deinit) struct destination parts = {0};
        assert_ok(destination_parse(cases[i][0], &parts));
        assert_string_equal(parts.user ?: "", cases[i][1]);
        assert_string_equal(parts.host, cases[i][2]);
        assert_string_equal(parts.port ?: "", cases[i][3]);
    }
}

static void refuses_options_and_shell_characters(void **state)
{
    static const char *const cases[] = {
        "",    "-v",    "-l@box", "me@-v", "ssh://-v", "ssh://%2dv", "a b",     "a;b",  "$(a)",
        "`a`", "box\n", "a\\@b",  "@box",  "box:",     "box:0",      "a:65536", "[::1", "\xff",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(destination_deinit) struct destination parts = {0};
        struct error *error = destination_parse(cases[i], &parts);
        if (!error)
            fail_msg("accepted %s", cases[i]);
        error_destroy(error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(takes_targets_apart),
                                       cmocka_unit_test(refuses_options_and_shell_characters)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
