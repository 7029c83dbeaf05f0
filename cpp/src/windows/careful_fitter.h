// The sure way to solve windows: by solve() itself, from the rows of a short window and from the
// long sums of any other.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "perpend/long_sums.h"
#include "perpend/windows.h"
#include "windows/sweep.h"

namespace perpend::internal {

void record_failure(Index place, Outcome outcome, WindowSolutions& results);

// It serves one thread, and `data`, `results` and `execution` must outlive it.
class CarefulFitter {
 public:
  CarefulFitter(const Data& data, Options options, WindowSolutions& results,
                const Execution& execution);

  void solve(std::span<const Window> windows);

 private:
  friend class Sweep<CarefulFitter>;

  void start_run(Index pivot, Index num_slots);
  void extend(Index to, Index from, Index first, Index end);
  void fit(const Window& window, Index suffix, Index prefix);

  const Data& rows(Index first, Index end);
  template <class Source>
  void attempt(const Source& source, Index place);
  void record(const Solution& solution, Index place);

  const Data& data_;
  Options options_;
  WindowSolutions& results_;
  const Execution& execution_;
  Data part_;
  Indices positions_;
  std::vector<std::optional<LongSums>> slots_;
};

}  // namespace perpend::internal
