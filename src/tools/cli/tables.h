#pragma once

// Figures and tables for the terminal.

#include <string>
#include <string_view>
#include <vector>

#include "thaw/profile.h"

namespace thaw::cli {

using Row = std::vector<std::string>;

// At least three digits, and never an exponent.
std::string figure(double value);

// `alignment` has a "<" or a ">" for each column. The last cell of a short row runs on.
void print_table(std::string_view alignment, std::vector<Row> rows);

// Each step, and then the sums by op.
void print_profile(const Profile& profile);

}  // namespace thaw::cli
