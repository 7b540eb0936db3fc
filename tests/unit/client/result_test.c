#include "client/store/cache.h"
#include "tests/unit/client/scratch.h"

#include <fcntl.h>
#include <sys/stat.h>

#define CONTENT "a binary"

static struct digest digest;

static void receive(struct result *result, const char *bytes, const struct digest *serves)
{
    digest = digest_of_bytes(CONTENT, strlen(CONTENT));
    struct incoming *incoming;
    bool matched;
    assert_ok(incoming_create(result, &incoming));
    assert_ok(incoming_append(incoming, bytes, strlen(bytes)));
    assert_ok(incoming_commit(incoming, &digest, serves, &matched));
    incoming_destroy(incoming);
    assert_int_equal(matched, g_str_equal(bytes, CONTENT));
}

static const char *in(const char *directory)
{
    static char path[200];
    g_snprintf(path, sizeof(path), "%s/%s", directory, digest_hex(&digest).text);
    return path;
}

static bool opens(const struct result *result)
{
    AUTO_CLOSE int fd = result_open_file(result, &digest, NULL);
    return fd >= 0;
}

static bool is_cached(void)
{
    AUTO(result_deinit) struct result other;
    bool found;
    assert_ok(result_create(NULL, &other));
    assert_ok(result_link_cached(&other, &digest, NULL, &found));
    assert_int_equal(opens(&other), found);
    return found;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status;
}

static void results_are_numbered_private_and_never_overwritten(void **state)
{
    struct result next;
    assert_refused(result_create("r000.sonde", &next), "already exists");
    assert_refused(result_create("no/such", &next), "No such file");
    assert_ok(result_create(NULL, &next));
    assert_string_equal(next.path, "r001.sonde");
    receive(&next, CONTENT, NULL);
    assert_int_equal(status_of("r001.sonde").st_mode & 0777, 0700);
    assert_int_equal(status_of("cache/sonde").st_mode & 0777, 0700);
    assert_int_equal(status_of(in("r001.sonde/files")).st_mode & 0777, 0400);
    result_discard(&next);
    assert_int_equal(access("r001.sonde", F_OK), -1);
    assert_true(is_cached());
}

static void only_a_known_format_opens(void **state)
{
    struct result opened;
    assert_ok(result_open("r000.sonde/", &opened));
    result_deinit(&opened);
    assert_true(g_file_set_contents("r000.sonde/format", "sonde result 2\n", -1, NULL));
    assert_refused(result_open("r000.sonde", &opened), "use a newer Sonde");
    assert_int_equal(unlink("r000.sonde/format") || mkfifo("r000.sonde/format", 0600), 0);
    assert_refused(result_open("r000.sonde", &opened), "not a result");
}

static void a_file_with_another_hash_leaves_nothing(void **state)
{
    receive(&scratch, "an impostor", NULL);
    assert_false(opens(&scratch));
    assert_false(is_cached());
    assert_int_equal(unlink("r000.sonde/format") || rmdir("r000.sonde"), 0);
}

static void a_write_through_a_link_is_noticed(void **state)
{
    receive(&scratch, CONTENT, NULL);
    assert_int_equal(status_of(in("r000.sonde/files")).st_nlink, 2);
    assert_int_equal(chmod(in("r000.sonde/files"), 0600), 0);
    AUTO_CLOSE int fd = open(in("r000.sonde/files"), O_WRONLY);
    assert_int_equal(write(fd, "A", 1), 1);
    assert_int_equal(fchmod(fd, 0400), 0);
    assert_false(is_cached());
    assert_false(opens(&scratch));
    assert_int_equal(access(in("cache/sonde/files"), F_OK), -1);

    receive(&scratch, CONTENT, NULL);
    assert_true(opens(&scratch) && is_cached());
}

static void a_touched_file_is_sealed_again(void **state)
{
    receive(&scratch, CONTENT, NULL);
    time_t seal = status_of(in("r000.sonde/files")).st_mtime;
    assert_int_equal(utimensat(AT_FDCWD, in("r000.sonde/files"), NULL, 0), 0);
    assert_true(is_cached());
    assert_int_equal(status_of(in("r000.sonde/files")).st_mtime, seal);
}

static void a_seal_outside_the_cache_proves_nothing(void **state)
{
    receive(&scratch, CONTENT, NULL);
    assert_true(g_file_set_contents(in("r000.sonde/files"), "A binary", -1, NULL));
    AUTO_CLOSE int fd = open(in("r000.sonde/files"), O_RDONLY);
    cache_seal(fd);
    assert_false(opens(&scratch));
    assert_true(is_cached());
}

static void an_unusable_cache_costs_nothing(void **state)
{
    assert_true(g_file_set_contents("cache", "", 0, NULL));
    receive(&scratch, CONTENT, NULL);
    assert_true(opens(&scratch));
    assert_false(is_cached());
}

static void links_fifos_and_holes_are_not_read(void **state)
{
    receive(&scratch, CONTENT, NULL);
    assert_int_equal(rename("r000.sonde/files", "elsewhere"), 0);
    assert_int_equal(symlink("../elsewhere", "r000.sonde/files"), 0);
    assert_false(opens(&scratch));
    bool found;
    assert_refused(result_link_cached(&scratch, &digest, NULL, &found), "cannot archive");

    assert_int_equal(unlink("r000.sonde/files") || mkdir("r000.sonde/files", 0700), 0);
    g_autofree char *target = g_strdup(in("../../elsewhere"));
    assert_int_equal(symlink(target, in("r000.sonde/files")), 0);
    assert_false(opens(&scratch));
    assert_int_equal(unlink(in("r000.sonde/files")) || mkfifo(in("r000.sonde/files"), 0600), 0);
    assert_false(opens(&scratch));

    assert_int_equal(symlink("../victim", "r000.sonde/index"), 0);
    assert_ok(result_write_member(&scratch, "index", "x", 1));
    assert_int_equal(access("victim", F_OK), -1);
    assert_int_equal(truncate("r000.sonde/index", (off_t)32 << 30), 0);
    assert_int_equal(result_open_member(&scratch, "index"), -1);
}

static void an_import_is_a_copy_and_is_listed(void **state)
{
    struct digest binary = digest_of_bytes("", 0);
    assert_true(g_file_set_contents("mine", CONTENT, -1, NULL));
    AUTO_CLOSE int fd = open("mine", O_RDONLY);
    for (int again = 0; again < 2; again++)
        assert_ok(result_import(&scratch, fd, &binary, &digest));
    assert_int_equal(status_of("mine").st_nlink, 1);
    size_t count;
    AUTO_FREE struct digest *listed = result_debug_files(&scratch, &binary, &count);
    assert_int_equal(count, 1);
    assert_true(digest_equal(listed, &digest));
    AUTO_CLOSE int archived = result_open_file(&scratch, &digest, &binary);
    assert_true(archived >= 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(results_are_numbered_private_and_never_overwritten),
        scratch_test(only_a_known_format_opens),
        scratch_test(a_file_with_another_hash_leaves_nothing),
        scratch_test(a_write_through_a_link_is_noticed),
        scratch_test(a_touched_file_is_sealed_again),
        scratch_test(a_seal_outside_the_cache_proves_nothing),
        scratch_test(an_unusable_cache_costs_nothing),
        scratch_test(links_fifos_and_holes_are_not_read),
        scratch_test(an_import_is_a_copy_and_is_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
