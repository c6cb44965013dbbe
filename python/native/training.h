#pragma once

// The library call behind `thaw train`.

#include <nanobind/nanobind.h>

namespace thaw::python {

void define_training(nanobind::module_& module);

}  // namespace thaw::python
