#include "sparse_factor/refine.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "solver/convergence.h"
#include "sums/three_float.h"

namespace perpend::internal {
namespace {

// What a third float leaves of the noise of two, with room for long rows.
constexpr double kThirdFloatGain = 0x1p-44;

double smallest_contribution(const TwoFloatList& coef, const CheckedFactor& checked) {
  double least = std::numeric_limits<double>::infinity();
  for (Index j = 0; j < size_of(coef); ++j) {
    if (!checked.omitted[j])
      least = std::min(least, std::abs(coef[j].high) / checked.unit_errors[j]);
  }
  return least;
}

// A coefficient that is cleared counts as exact.
void clear_noise(const Progress& progress, const Vector& unit_errors, Refined& refined) {
  if (progress.is_noise(refined.square)) refined.square = 0;
  for (Index j = 0; j < unit_errors.size(); ++j) {
    const double limit = progress.noise_of(unit_errors[j]);
    TwoFloat& value = refined.coef[j];
    if (std::abs(value.high) <= limit) {
      value = {};
      continue;
    }
    if (refined.square == 0 && std::abs(value.low) <= limit) value.low = 0;
    refined.errors[j] = limit + (kTwoFloatNoise * std::abs(value.high));
  }
}

}  // namespace

Refined refine_sparse(TwoFloatList start, std::span<const double> response,
                      const ScaledRows& scaled, const CheckedFactor& checked, bool to_noise,
                      Checkpoint& checkpoint) {
  Refined result{std::move(start), Vector::Zero(scaled.num_columns())};
  TwoFloatList& coef = result.coef;
  std::vector<double> tails(coef.size());
  Progress progress;
  for (int count = 0; count <= kMostSteps && !progress.finished; ++count) {
    const Gradient gradient = gradient_at(coef, response, scaled, checkpoint, tails);
    const Vector whitened = checked.factor->whiten(gradient.values);
    const TwoFloatList step = checked.factor->coefficients(whitened);
    for (Index j = 0; j < size_of(coef); ++j) {
      const ThreeFloat sum =
          ThreeFloat{coef[j].high, coef[j].low, tails[j]} + ThreeFloat{step[j].high, step[j].low};
      coef[j] = {sum.high, sum.middle};
      tails[j] = sum.low;
    }
    const double change = whitened.norm();
    result.square = std::max(gradient.square - (change * change), 0.0);
    // The first step only finds a solution to refine.
    if (count == 0) continue;
    const double smallest = smallest_contribution(coef, checked);
    // The third float takes more steps, so it counts only where the noise of two could reach a
    // coefficient.
    const bool needs_tails =
        checked.contraction * kTwoFloatNoise * gradient.magnitude > kBoundLimit * smallest;
    const double magnitude = gradient.magnitude * (needs_tails ? kThirdFloatGain : 1);
    assess({change, result.square, magnitude, to_noise ? 0 : smallest, true}, checked.contraction,
           checked.amplification, true, progress);
  }
  result.accurate = progress.accurate && can_keep_promise(checked.amplification);
  if (result.accurate) clear_noise(progress, checked.unit_errors, result);
  return result;
}

}  // namespace perpend::internal
