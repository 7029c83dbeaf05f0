// The one rank decision.
//
// From left to right, let c be a column's coefficients on the columns kept so far, and r the norm
// that they leave of it, with every column unshifted and scaled to unit length. It is kept if its
// score, r / (1 + |c|₁), exceeds the tolerance: that is, if rounding the data could not explain r.
// Units cannot change the score. Centred norms would miss Celsius beside Kelvin, and r alone would
// miss duration = end - start.
#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "perpend/execution.h"
#include "perpend/pass.h"

namespace perpend::internal {

// [X Y], reduced to its independent columns. Everything but `rows` is in scaled units.
struct Reduction {
  Indices kept;
  Indices aliased;
  Matrix triangle;                   // The R of the kept columns, shifted.
  Matrix inverse;                    // Its inverse.
  Matrix projections;                // Q'Y, shifted.
  Vector leftovers;                  // The squared norms of what Q leaves of Y.
  Matrix dependencies;               // The unshifted aliased columns on the unshifted kept ones.
  Vector scores;                     // Each predictor's score under the rank rule.
  std::span<const Index> set_aside;  // As in RankRule.

  // Two shortcuts set these fields. A later step has to confirm either.
  bool presumed = false;  // A Gram matrix chose the aliased columns, and the rows must confirm it.
  Matrix rows;            // Rows that span the row space, in the caller's units, or else empty.
};

struct RankRule {
  const Vector& norms;
  const Vector& shift;
  double tolerance;
  const Indices* decided = nullptr;  // If set, the columns to keep whatever their scores.
  // Ascending columns to alias whatever their scores. They may depend on later columns too.
  std::span<const Index> set_aside = {};  // NOLINT(*-member-init): callers may omit it.
};

// Weights can lower a score by at most this factor.
inline double root_weight_ratio(const WeightTotals& weight_totals) {
  return std::sqrt(weight_totals.greatest) / std::sqrt(weight_totals.least);
}

// Keeps the columns of the upper trapezoid `factor` that have a positive diagonal entry. The
// others, whose rows must be zero, are presumed to be aliased. If a kept column fails the rule,
// this gives nothing. It uses up `factor`, unless it gives nothing and no column is presumed.
std::optional<Reduction> keep_pivots(Matrix& factor, const Vector& leftovers, const RankRule& rule,
                                     const Execution& execution);

// Applies the rule to every column, by Householder QR that skips the aliased ones. `factor` is an
// upper trapezoid, with `leftovers` the squared norms of Y outside it, or the rows of a wide [X Y].
// The trapezoid's columns may reach `subdiagonals` rows below the diagonal.
Reduction reveal_rank(Matrix factor, const Vector& leftovers, bool trapezoid, const RankRule& rule,
                      const Execution& execution, Index subdiagonals = 0);

}  // namespace perpend::internal
