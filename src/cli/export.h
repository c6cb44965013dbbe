#pragma once

#include "cli/command.h"

namespace thaw::cli {

std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> freeze_command();

}  // namespace thaw::cli
