#include "agentd/serve/verify.h"

#include "common/digest.h"

#include <fcntl.h>
#include <stdio.h>

int verify_main(const char *hex)
{
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    struct digest expected, actual;
    struct error *error = digest_of_file(self, &actual);
    bool intact = !error && digest_parse(hex, &expected) && digest_equal(&expected, &actual);
    puts(self < 0 ? "/proc is not mounted" : intact ? "intact" : "damaged");
    error_destroy(error);
    return !intact;
}
