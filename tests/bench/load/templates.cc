// A few seconds' work for a C++ compiler, nearly all of it in the standard library's templates.
#include <algorithm>
#include <map>
#include <regex>
#include <sstream>
#include <unordered_map>

template <typename Counts> std::string tabulate(const std::string &text, const std::regex &word) {
    Counts counts;
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at)
        counts[at->str()]++;

    std::vector<std::pair<std::string, int>> rows(counts.begin(), counts.end());
    std::stable_sort(rows.begin(), rows.end(), [](auto &a, auto &b) { return a.second > b.second; });

    std::ostringstream out;
    for (auto &[name, count] : rows)
        out << name << ' ' << count << '\n';
    return out.str();
}

std::string tabulate_twice(const std::string &text) {
    std::regex word("[a-z]+");
    return tabulate<std::map<std::string, int>>(text, word) +
           tabulate<std::unordered_map<std::string, int>>(text, word);
}
