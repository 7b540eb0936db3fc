/* Spends its time in the C library, in the kernel and in the standard library's templates. */
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <fcntl.h>
#include <unistd.h>
#include <vector>

#define KEPT_APART __attribute__((noinline))

static char text[1 << 16];
static std::vector<unsigned> numbers(5000);

namespace shop
{
KEPT_APART void work(int seed)
{
    for (int i = 0; i < 3000; i++)
        snprintf(text, sizeof(text), "%f", seed * 0.37 * i);
}

KEPT_APART void work(const char *path)
{
    int fd = open(path, O_RDONLY);
    for (int i = 0; i < 3 && read(fd, text, sizeof(text)) > 0;)
        i++;
    close(fd);
}

KEPT_APART void arrange(unsigned seed)
{
    for (unsigned &number : numbers)
        number = seed = seed * 1664525 + 1013904223;
    std::sort(numbers.begin(), numbers.end());
    text[0] = (char)numbers[0];
}
} // namespace shop

int main()
{
    for (int turn = 0; clock() < CLOCKS_PER_SEC / 2; turn++) {
        shop::work(turn);
        shop::work("/dev/urandom");
        shop::arrange(turn);
    }
}
