// Weighted least squares: factor, decide the rank, refine. docs/method.md has the reasoning.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "perpend/data.h"
#include "perpend/execution.h"
#include "perpend/model.h"
#include "perpend/pass.h"

namespace perpend {

// As an option, `cholesky` uses Cholesky where that proves safe, and Householder QR elsewhere.
enum class Method : std::uint8_t { cholesky, qr, svd };

// Dependent columns score up to about 2^-48, and the worst independent ones about 2^-40.
inline constexpr double kDefaultRankTolerance = 0x1p-46;

// How precise Solution::dependencies must be.
enum class DependencyPrecision : std::uint8_t {
  plain,     // Each holds to within its slack.
  exact,     // Each is refined to two floats.
  optional,  // They may be left out. A wide design is then faster, and may fill Solution::rows.
};

// The terms of a formula. One that a category explains in full is aliased wherever it stands.
struct TermStructure {
  Indices starts;  // Term t has the columns from starts[t] up to starts[t + 1].
  // For each category, the terms that span its levels: an interaction's margins, and last its own.
  std::vector<Indices> categories;
  Index constant = -1;  // The term whose columns add up to 1, such as the intercept, if any.
};

struct Options {
  Method method = Method::cholesky;
  double rank_tolerance = kDefaultRankTolerance;
  bool minimum_norm = true;     // Otherwise aliased columns get coefficient 0.
  bool inference = true;        // Make the basis accurate, and fill Solution::inference.
  bool free_intercept = false;  // The intercept does not count in the minimum norm.
  DependencyPrecision dependencies = DependencyPrecision::plain;
  // ScaledModel::coef is refined to an error this many times smaller, for a use in which it
  // cancels.
  double margin = 1;
  // Throw if Solution::coef overflows or underflows. ScaledModel::coef never does.
  bool check_range = true;
  bool frequency = false;  // The weights count repeats, so a row of weight 2 is no singleton.
  TermStructure terms = {};
};

// Sums of squares are given as their roots, which stay within range.
struct FitStatistics {
  Vector unit_errors;      // Standard errors for a noise level of 1. NaN where aliased.
  Vector explained_norm;   // The norm of the fitted values, centred if a constant is spanned.
  Vector rounding_norm;    // A residual norm that rounding the inputs could account for.
  Matrix effects;          // The scaled fitted values in the basis, centred likewise.
  Vector constant;         // The direction of a column of ones in the basis, if it is spanned.
  Vector mean_effects;     // The multiple of `constant` that centring removed from each fit.
  double basis_error = 0;  // An estimate of |Z'WZ - I|.
};

// For each response of a fit with absorbed effects, in the caller's units.
struct AbsorbedNorms {
  Vector total_norm;   // The norm of the response about its mean.
  Vector within_norm;  // The norm of what the effects alone leave of it.
};

struct Solution {
  Method method = Method::cholesky;  // The route taken.
  Matrix coef;                       // Predictors × responses.
  Vector residual_norm;
  bool accurate = false;         // Refinement reached the promised digits.
  bool extreme_weights = false;  // The weights hide columns that are independent without them.
  FitStatistics inference;
  WeightTotals weight_totals;
  std::uint64_t fingerprint = 0;

  // The rest is in scaled units. ScaledModel::order ends with the aliased columns, in their own
  // order.
  ScaledModel model;
  Matrix triangle;      // The R of the kept columns, shifted.
  Vector norms;         // The norm of every column, weighted but not shifted.
  Vector independence;  // Each predictor's score under the rank rule.
  Matrix dependencies;  // Each aliased column as a combination of the kept ones.
  Matrix remainders;    // The low floats of the dependencies, if they were refined.
  Vector slack;         // The residual norm that the rank rule allowed each dependency.
  // The unscaled predictors of a wide design, or else empty. They replace norms and dependencies.
  Matrix rows;
  // With absorbed effects, `norms` are those of the original columns. The rest describes the within
  // columns.
  std::optional<AbsorbedNorms> absorbed;

  [[nodiscard]] Index rank() const { return model.rank(); }
};

// Throws BadValue, and std::range_error if a coefficient is beyond the range of a double. Data with
// effect sets are solved as in effects.h.
Solution solve(const RowSource& source, const Options& options = {},
               const Execution& execution = {});
Solution solve(const Data& data, const Options& options = {}, const Execution& execution = {});

// Throws std::invalid_argument unless the parts fit together.
void validate(const Solution& solution);

// A basis of the predictors' null space, in the caller's units. It has a column for each aliased
// predictor, with 1 in that predictor's row.
Matrix null_space(const Solution& solution);

// The same for the scaled predictors.
Matrix scaled_null_space(const Solution& solution);

// The solution with one of its responses alone. It keeps the fingerprint of all the data.
Solution select_response(const Solution& solution, Index index);

// A short matrix that has the same Gram matrix as the weighted predictors, scaled but not shifted.
Matrix compress(const Solution& solution);

// The singular values of the weighted predictors in the caller's units, largest first. There is one
// for each kept column.
Vector singular_values(const Solution& solution, const Execution& execution = {});

// The same for the predictors after the intercept, centred on their means. The first predictor must
// be an intercept.
Vector centred_singular_values(const Solution& solution, const Execution& execution = {});

}  // namespace perpend
