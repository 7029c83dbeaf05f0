// Gives each of many overlapping windows its sums, without ever subtracting a row.
//
// Consecutive windows that all hold one row, the pivot, form a run. Each is a suffix of the rows up
// to the pivot and a prefix of those after it, and both grow away from the pivot. So a row is added
// two or three times in all, and a window's sums are made of its own rows alone.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "perpend/matrix.h"

namespace perpend::internal {

// The rows from `start` up to `end`, which are at least one, and the place of their results.
struct Window {
  Index start;
  Index end;
  Index place;
};

// A Fitter keeps sums of rows in numbered slots. Slot 0 holds those of no rows.
//
//   start_run(pivot, num_slots)
//   extend(to, from, first, end)    Slot `to` becomes slot `from` and these rows, at least one.
//   fit(window, suffix, prefix)     Solves a window whose rows are those of two slots.
//
// Suffixes are summed backwards but used forwards. To store only about twice the root of their
// number, a run is cut into stretches, of which each keeps its shortest and sums the others again.
template <class Fitter>
class Sweep {
 public:
  // Runs of up to `least_stretch` windows are not cut.
  Sweep(Fitter& fitter, Index least_stretch) : fitter_(fitter), least_stretch_(least_stretch) {}

  // Neither the starts nor the ends may decrease.
  void fit(std::span<const Window> windows) {
    while (!windows.empty()) {
      const Index boundary = windows.front().end;
      const auto holds_pivot = [&](const Window& window) { return window.start < boundary; };
      const auto count = std::ranges::find_if_not(windows, holds_pivot) - windows.begin();
      fit_run(windows.first(count), boundary);
      windows = windows.subspan(count);
    }
  }

 private:
  static constexpr Index kPrefixSlot = 1;
  static constexpr Index kFirstSuffixSlot = 2;

  // The slot of the rows between the boundary and `edge`.
  struct Part {
    Index slot;
    Index edge;
  };

  void fit_run(std::span<const Window> run, Index boundary) {
    const Index count = size_of(run);
    const auto root = static_cast<Index>(std::sqrt(static_cast<double>(count)));
    const Index length = std::min(count, std::max(least_stretch_, root));
    const Index num_stretches = (count + length - 1) / length;
    const auto stretch = [&](Index s) {
      return run.subspan(s * length, std::min(length, count - (s * length)));
    };
    fitter_.start_run(boundary - 1, kFirstSuffixSlot + length + num_stretches);
    shortest_.resize(num_stretches);
    Part suffix{0, boundary};
    for (Index s = num_stretches - 1; s >= 0; --s) {
      suffix = extend_back(suffix, stretch(s).back().start, kFirstSuffixSlot + length + s);
      shortest_[s] = suffix;
    }
    Part prefix{0, boundary};
    for (Index s = 0; s < num_stretches; ++s) fit_stretch(stretch(s), shortest_[s], prefix);
  }

  void fit_stretch(std::span<const Window> stretch, Part suffix, Part& prefix) {
    suffix_slots_.resize(stretch.size());
    for (Index i = size_of(stretch) - 1; i >= 0; --i) {
      suffix = extend_back(suffix, stretch[i].start, kFirstSuffixSlot + i);
      suffix_slots_[i] = suffix.slot;
    }
    for (Index i = 0; i < size_of(stretch); ++i) {
      if (stretch[i].end > prefix.edge) {
        fitter_.extend(kPrefixSlot, prefix.slot, prefix.edge, stretch[i].end);
        prefix = {kPrefixSlot, stretch[i].end};
      }
      fitter_.fit(stretch[i], suffix_slots_[i], prefix.slot);
    }
  }

  Part extend_back(Part suffix, Index start, Index free_slot) {
    if (start == suffix.edge) return suffix;
    fitter_.extend(free_slot, suffix.slot, start, suffix.edge);
    return {free_slot, start};
  }

  Fitter& fitter_;
  Index least_stretch_;
  std::vector<Part> shortest_;
  Indices suffix_slots_;
};

}  // namespace perpend::internal
