#include "client/cli/values.h"
#include "client/view/text.h"
#include "tests/unit/unit.h"

static void assert_taken_equal(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    g_free(actual);
}

static void unsafe_bytes_are_spelled_out(void **state)
{
    assert_taken_equal(text_safe("caf\xc3\xa9 \xe6\x97\xa5"), "caf\xc3\xa9 \xe6\x97\xa5");
    assert_taken_equal(text_safe("\033[2J\n\x7f"), "\\x1b[2J\\x0a\\x7f");
    assert_taken_equal(text_safe("\xc2\x9b\xff\xe6\x97"), "\\xc2\\x9b\\xff\\xe6\\x97");
    assert_taken_equal(text_safe("\xe2\x80\x8f"), "\\xe2\\x80\\x8f");
}

static void names_lose_their_details_first(void **state)
{
    const char *name = "std::map<int, std::vector<std::pair<int, int> > >::find(int const&) const";
    assert_taken_equal(text_cut_function(name, 80), name);
    assert_taken_equal(text_cut_function(name, 62),
                       "std::map<int, std::vector<std::pair<...> > >::find(...) const");
    assert_taken_equal(text_cut_function(name, 40), "std::map<...>::find(...) const");
    assert_taken_equal(
        text_cut_function("(anonymous namespace)::A<long long>::operator<<(int, int)", 50),
        "(anonymous namespace)::A<...>::operator<<(...)");
    assert_taken_equal(text_cut_function("http.(*conn).serve(a, b, c)", 24),
                       "http.(*conn).serve(...)");
    assert_taken_equal(text_cut_function(name, 20), "std::map<...>::find");
    assert_taken_equal(text_cut_function("std::__detail::_Executor<int>::_M_dfs(int)", 26),
                       "..._Executor<...>::_M_dfs");
    assert_taken_equal(text_cut_function("java.util.regex.Pattern.compile", 20),
                       "...Pattern.compile");
    assert_taken_equal(text_cut_function("<core::ptr::NonNull<T> as core::cmp::PartialEq>::eq", 30),
                       "core::ptr::NonNull<T>::eq");
    assert_taken_equal(text_cut_function("<core::fmt::Formatter>::pad", 20), "...Formatter::pad");
}

static void any_text_is_made_to_fit(void **state)
{
    static const char *const pieces[] = {
        "<",        ">",    "(",    ")", "*",  "operator", "a", "\xe6\x97\xa5",
        "\xcc\x81", "\xff", "\033", "-", "::", " as ",     ".A"};
    for (int round = 0; round < 5000; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (uint32_t count = random_below(30); count; count--)
            g_string_append(text, pieces[random_below(COUNT_OF(pieces))]);
        size_t width = random_below(30);
        g_autofree char *safe = text_safe(text->str), *cut = text_cut_function(safe, width);
        assert_true(g_utf8_validate(cut, -1, NULL));
        assert_null(strchr(cut, '\033'));
        assert_in_range(text_width(cut), 0, width);
    }
}

static void durations_have_units(void **state)
{
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {{"30", 30000}, {"500ms", 500}, {"2m", 120000}, {"1h", 3600000}, {"1.5s", 1500}};
    uint64_t ns;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_ok(parse_duration("-d", good[i].text, &ns));
        assert_int_equal(ns, good[i].ms * 1000000);
    }
    static const char *const bad[] = {"", "s", "-1", "1e3", "0x10", "nan", "1.2.3", "5 s", "9999h"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct error *error = parse_duration("-d", bad[i], &ns);
        assert_non_null(error);
        error_destroy(error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unsafe_bytes_are_spelled_out),
        cmocka_unit_test(names_lose_their_details_first),
        cmocka_unit_test(any_text_is_made_to_fit),
        cmocka_unit_test(durations_have_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
