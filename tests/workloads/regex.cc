// Little to read and much to compile: the workload is the compiler, on these templates.
#include <regex>
#include <string>

std::string swap_words(const std::string &text)
{
    return std::regex_replace(text, std::regex("(\\w+) (\\w+)"), "$2 $1");
}
