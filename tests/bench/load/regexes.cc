// Half a minute's work for one compiler process: each kind of traits gets a regular expression engine of its own.
#include <regex>

template <int N> struct Traits : std::regex_traits<char> {};

template <int... N> int count_matches(const char *text, const char *pattern) {
    return (std::regex_search(text, std::basic_regex<char, Traits<N>>(pattern)) + ...);
}

int count_matches_of_all(const char *text, const char *pattern) {
    return count_matches<0, 1, 2, 3, 4, 5, 6, 7>(text, pattern);
}
