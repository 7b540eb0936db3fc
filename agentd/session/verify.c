#include "agentd/session/verify.h"

#include "common/identity.h"

#include <fcntl.h>
#include <stdio.h>

int verify_main(const char *hex, const char *path)
{
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int table = identity_open_table(directory);
    struct digest expected, actual;
    struct error *error = identity_of(table, self, &actual);
    bool intact = !error && digest_parse(hex, &expected) && digest_equal(&expected, &actual);
    puts(self < 0 ? "/proc is not mounted" : intact ? "intact" : "damaged");
    error_destroy(error);
    return !intact;
}
