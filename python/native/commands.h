#pragma once

// inspect, convert, freeze and check: the library calls behind the commands of those names.

#include <nanobind/nanobind.h>

namespace thaw::python {

void define_commands(nanobind::module_& module);

}  // namespace thaw::python
