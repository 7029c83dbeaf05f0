// When iterative refinement stops, and whether it has kept the promise. The rule is the same for a
// dense factor and a sparse one.
#pragma once

#include <algorithm>
#include <cmath>

#include "perpend/matrix.h"

namespace perpend::internal {

inline constexpr int kMostSteps = 40;
inline constexpr double kBoundLimit = 0x1p-52;  // The limit on a bound of the relative error.
inline constexpr double kPromise = 0x1p-48;     // The limit on a measured error: 14.4 digits.
inline constexpr double kResidualLimit = 0x1p-44;
inline constexpr double kTwoFloatNoise = 4 * kRoundoff * kRoundoff;

// How far the fit of one target is from the solution. All sizes are weighted norms of a fit.
struct Progress {
  double change = kInfinity;     // The change that the last step made.
  double residual_noise = 0;     // The error of holding the coefficients in two floats.
  double coefficient_noise = 0;  // The error of the arithmetic of a step.
  bool finished = false;
  bool accurate = false;
  bool needs_three_floats = false;

  // Whether a residual sum of squares cannot be told from 0.
  [[nodiscard]] bool is_noise(double square) const {
    return std::sqrt(square) <= 2 * residual_noise;
  }

  // The size below which a coefficient with this unit error cannot be told from 0.
  [[nodiscard]] double noise_of(double unit_error) const {
    return 2 * coefficient_noise * unit_error;
  }
};

struct StepOutcome {
  double change;
  double square;
  double magnitude;
  // What errors are relative to. If `exact`, it is the smallest change in the fit that could change
  // a coefficient by its own size. Otherwise it is the magnitude.
  double reference;
  bool exact;
};

inline void assess(const StepOutcome& step, double contraction, double amplification,
                   bool three_floats, Progress& progress) {
  const double norm = std::sqrt(step.square);
  progress.residual_noise = kTwoFloatNoise * step.magnitude;
  progress.coefficient_noise =
      three_floats ? (contraction * progress.residual_noise) + (kTwoFloatNoise * norm)
                   : progress.residual_noise + (kTwoFloatNoise * amplification * norm);

  const double floor = progress.residual_noise * (three_floats ? 4 * std::sqrt(contraction) : 1);
  const double least_norm = step.exact ? floor : kBoundLimit * step.magnitude;
  const bool square_done = contraction * step.change * step.change <=
                           (4 * kBoundLimit * step.square) + (least_norm * least_norm);
  // Residuals that are tiny but not zero set the standard errors, and need their digits too.
  const bool tiny_residuals = step.exact && square_done && norm > progress.residual_noise &&
                              progress.residual_noise > kResidualLimit * norm;
  progress.needs_three_floats =
      !three_floats &&
      (tiny_residuals || progress.coefficient_noise > kBoundLimit * step.reference);
  const bool bounded =
      square_done && contraction * step.change <=
                         std::max(kBoundLimit * step.reference, progress.coefficient_noise);
  // Steps that have stopped shrinking are rounding noise, so their size measures the error.
  const bool stalled = !(step.change < 0.9 * progress.change);
  const double noise = std::max(progress.residual_noise, progress.coefficient_noise);
  progress.finished = bounded || stalled;
  progress.accurate =
      bounded || (stalled && step.change <= std::max(kPromise * step.reference, 64 * noise));
  progress.change = step.change;
}

// Convergence to the noise level is not enough if that level is above the promised error.
inline bool can_keep_promise(double amplification) {
  return 2 * kTwoFloatNoise * amplification <= kPromise;
}

}  // namespace perpend::internal
