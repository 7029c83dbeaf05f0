#pragma once

#include <pybind11/pybind11.h>

#include <vector>

#include "perpend/data.h"

namespace perpend::bindings {

// A view of NumPy arrays, which it keeps alive.
struct HeldData {
  Data data;
  std::vector<pybind11::object> owners;
};

void register_data(pybind11::module_& module);
void register_records(pybind11::module_& module);

}  // namespace perpend::bindings
