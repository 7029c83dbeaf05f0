#include "sparse_factor/probes.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace perpend::internal {
namespace {

// A random vector has less than this share of a given direction about once in 10⁹ draws.
constexpr double kLeastShare = 0x1p-30;
constexpr int kMostPowers = 12;
// A bound below the first is not worth tightening: each power costs as much as a step of
// refinement, and a loose bound adds at most a few of those. One above the second is of no use.
constexpr double kQuickContraction = 0x1p-3;
constexpr double kSlowContraction = 0.5;
constexpr double kSettledChange = 0x1p-20;
constexpr int kNumSamples = 4;
constexpr int kNumAscents = 3;

}  // namespace

Vector leading_parts(const TwoFloatList& values) {
  Vector parts(size_of(values));
  std::ranges::transform(values, parts.data(), &TwoFloat::high);
  return parts;
}

Vector Probes::draw() {
  Vector values(scaled_.num_columns());
  for (Index j = 0; j < values.size(); ++j) {
    values[j] = omitted_[j] ? 0 : std::numbers::sqrt3 * random_.next();
  }
  return values;
}

Decay Probes::decay() {
  Vector error = draw();
  bool settled = false;
  for (int power = 1; power <= kMostPowers && !settled; ++power) {
    const Vector step =
        factor_.whiten(gradient_at(factor_.coefficients(error), {}, scaled_, checkpoint_).values);
    error += step;
    const double bound = std::pow(error.norm() / kLeastShare, 1.0 / power);
    if (bound <= (power < kMostPowers ? kQuickContraction : kSlowContraction)) {
      return {std::max(bound, 4 * kRoundoff)};
    }
    settled = step.norm() <= kSettledChange * error.norm();
  }
  return {std::nullopt, factor_.coefficients(error), settled};
}

Vector Probes::unit_errors() {
  Vector squares = Vector::Zero(scaled_.num_columns());
  for (int sample = 0; sample < kNumSamples; ++sample) {
    checkpoint_.check();
    squares += leading_parts(factor_.coefficients(draw())).cwiseAbs2();
  }
  return 4 * (squares / kNumSamples).cwiseSqrt();
}

// Each ascent finds the combination of unit fit that goes furthest along the signs of the last, as
// in Hager's estimate of a 1-norm.
TwoFloatList Probes::weakest_combination() {
  TwoFloatList combination = factor_.coefficients(draw());
  for (int ascent = 0; ascent < kNumAscents; ++ascent) {
    checkpoint_.check();
    for (Index j = 0; j < size_of(combination); ++j) {
      combination[j] = {std::copysign(scaled_.norms[j], combination[j].high)};
    }
    combination = factor_.coefficients(factor_.whiten(combination).normalized());
  }
  return combination;
}

}  // namespace perpend::internal
