// The fast way to solve windows: from sums in two floats, a vector of windows at a time.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "block.h"
#include "kernels/window_kernels.h"
#include "parallel.h"
#include "perpend/windows.h"
#include "windows/sweep.h"

namespace perpend::internal {

// It serves one thread, and its arguments must outlive it.
class LaneFitter {
 public:
  LaneFitter(const Data& data, const Options& options, WindowSolutions& results, Checkpoint& stop);

  // Records the windows whose error bounds confirm their results, and returns the others.
  std::span<const Window> solve(std::span<const Window> windows);

 private:
  friend class Sweep<LaneFitter>;

  struct WeightRange {
    double least;
    double greatest;
  };

  void start_run(Index pivot, Index num_slots);
  void extend(Index to, Index from, Index first, Index end);
  void fit(const Window& window, Index suffix, Index prefix);

  void read_rows(Index first, Index end);
  void solve_batch();
  void record(Index lane);
  [[nodiscard]] const double* row(Index index) const {
    return rows_.data() + ((index - first_row_) * (shape_.num_columns + 1));
  }
  [[nodiscard]] double* slot(Index index) const {
    return slots_.columns(0, 1).data + (index * size_);
  }

  const WindowKernels& kernels_ = window_kernels();
  WindowShape shape_;
  Index size_;  // Of one set of sums.
  WindowSolutions& results_;
  Checkpoint& stop_;
  Block block_;

  // The rows of all the windows at hand, as the kernels take them.
  std::vector<double> rows_;
  Index first_row_ = 0;

  std::vector<double> shift_;
  Scratch slots_;
  std::vector<WeightRange> weight_ranges_;  // One for each slot.
  Index products_since_check_ = 0;

  // The windows that wait for the lanes to fill, and what the kernel needs of them.
  std::array<Window, kMaxLanes> waiting_{};
  Index num_waiting_ = 0;
  std::array<double, kMaxLanes> num_rows_{};
  std::array<double, kMaxLanes> evenness_{};
  std::vector<double> lane_shifts_;
  Scratch lane_sums_;
  Scratch scratch_;
  Matrix outputs_;
  WindowBatch batch_;

  std::vector<Window> unconfirmed_;
};

}  // namespace perpend::internal
