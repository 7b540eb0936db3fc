// templates SECONDS: deep inlining, overloads, lambdas and names with internal linkage.
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

namespace
{
inline __attribute__((always_inline)) long scramble(long n)
{
    return (n ^ (n >> 7)) * 1103515245 % 65521;
}
} // namespace

namespace geo
{
template <typename T> struct Grid {
    std::vector<T> cells;
    __attribute__((noinline)) void fill(int count)
    {
        for (int i = 0; i < count; i++)
            cells.push_back(T(scramble(i)));
        std::sort(cells.begin(), cells.end(), [](T a, T b) { return a > b; });
    }
    __attribute__((noinline)) void fill(const char *text)
    {
        std::map<std::string, T> by_name;
        std::unordered_map<long, std::string> by_number;
        for (int i = 0; i < 500; i++) {
            std::ostringstream name;
            name << text << scramble(i);
            by_name[by_number[i] = name.str()] += i;
        }
        std::stable_sort(cells.begin(), cells.end());
    }
};
} // namespace geo

int main(int, char **argv)
{
    while (double(clock()) / CLOCKS_PER_SEC < atof(argv[1])) {
        geo::Grid<double> grid;
        grid.fill(20000);
        grid.fill("cell");
    }
}
