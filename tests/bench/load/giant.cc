// Runs all copies of giant-part.cc in turn, for ever, so that samples fall into every compilation unit.
#include <string>
#include <vector>

using Part = std::string (*)(const std::string &);

static std::vector<Part> &parts() {
    static std::vector<Part> list;
    return list;
}

void add_part(Part part) {
    parts().push_back(part);
}

int main() {
    for (;;)
        for (Part part : parts())
            part("each copy counts the words of this text with a regular expression of its own");
}
