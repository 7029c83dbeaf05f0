#pragma once

#include <pybind11/pybind11.h>

#include <vector>

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend::bindings {

// A view of NumPy arrays, which it keeps alive.
struct HeldData {
  Data data;
  std::vector<pybind11::object> owners;
};

inline void check_signals() {
  const pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

// Runs `work` without the GIL, where Ctrl-C can stop it.
template <class Work>
auto unlocked(int threads, const Work& work) {
  const pybind11::gil_scoped_release released;
  return work(Execution{threads, check_signals});
}

void register_data(pybind11::module_& module);
void register_groups(pybind11::module_& module);
void register_records(pybind11::module_& module);

}  // namespace perpend::bindings
