#pragma once

// Which part of a model to export, as users spell it.

#include "frontends/common/excerpt.h"

namespace thaw {

// At the commas that are not inside a shape.
std::vector<std::string> split_lists(const std::vector<std::string>& lists);

// Each of the lists' items is as "X:0" or "X:0[-1,28,28,3]".
std::vector<Selection::Input> parse_inputs(const std::vector<std::string>& lists);

}  // namespace thaw
