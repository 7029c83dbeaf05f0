#pragma once

#include <pybind11/pybind11.h>

namespace perpend::bindings {

void register_inequalities(pybind11::module_& module);

}  // namespace perpend::bindings
