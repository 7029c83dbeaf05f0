#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <vector>

#include "perpend/data.h"
#include "perpend/execution.h"
#include "perpend/pass.h"

namespace perpend::bindings {

// A view of NumPy arrays, which it keeps alive.
struct HeldData {
  Data data;
  std::vector<pybind11::object> owners;
};

// A view of a matrix in any layout, whose columns are all predictors.
HeldData view_matrix(pybind11::handle matrix);

// Lets go of the GIL for its lifetime.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

  // Lets Python see Ctrl-C. Taking the GIL can mean waiting for it, so most calls do nothing.
  void poll();

 private:
  using Clock = std::chrono::steady_clock;

  PyThreadState* state_ = PyEval_SaveThread();
  Clock::time_point next_poll_;
};

// Runs `work` without the GIL, where Ctrl-C can stop it.
template <class Work>
auto unlocked(int threads, const Work& work) {
  GilRelease released;
  return work(Execution{threads, [&released] { released.poll(); }});
}

// The same for work on data. A tiny fit keeps the GIL, since releasing it and polling would take a
// good share of its few microseconds.
template <class Work>
auto unlocked_unless_tiny(const Data& data, int threads, const Work& work) {
  constexpr Index kTinyCells = 2048;
  if (data.num_rows <= kTinyCells && data.effect_sets.empty() &&
      data.num_rows * size_of(data.columns) <= kTinyCells) {
    return work(Execution{threads});
  }
  return unlocked(threads, work);
}

// Rows whose passes a Python function runs. The function must outlive the source.
RowSource python_source(const DataShape& shape, const pybind11::function& run_pass);

void register_clusters(pybind11::module_& module);
void register_correlated(pybind11::module_& module);
void register_data(pybind11::module_& module);
void register_dense(pybind11::module_& module);
void register_effect_records(pybind11::module_& module);
void register_effects(pybind11::module_& module);
void register_evaluation(pybind11::module_& module);
void register_groups(pybind11::module_& module);
void register_inequalities(pybind11::module_& module);
void register_labels(pybind11::module_& module);
void register_passes(pybind11::module_& module);
void register_records(pybind11::module_& module);
void register_results(pybind11::module_& module);
void register_solvers(pybind11::module_& module);
void register_sparse_solver(pybind11::module_& module);
void register_windows(pybind11::module_& module);

}  // namespace perpend::bindings
