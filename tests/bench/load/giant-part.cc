// The part that the giant program has many copies of. Each adds itself to the list that giant.cc runs through.
#include "templates.cc"

void add_part(std::string (*part)(const std::string &));

static const bool added = (add_part(tabulate_twice), true);
