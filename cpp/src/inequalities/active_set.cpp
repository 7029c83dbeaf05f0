#include "inequalities/active_set.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "perpend/errors.h"
#include "solver/triangular.h"

namespace perpend::internal {
namespace {

// The relative error in the columns of the factor or, for Cholesky's, in their products.
constexpr double kFactorError = 16 * kRoundoff;
// A free coordinate gives way to a basic variable whose term in its column is this much larger.
constexpr double kImbalance = 16;

}  // namespace

ActiveSet::ActiveSet(const DesignFactor& design, Tableau tableau, Checkpoint& checkpoint)
    : design_(design), tableau_(std::move(tableau)) {
  slopes_.setZero(tableau_.num_coordinates());
  tableau_.rebuild(checkpoint);
  refactor(checkpoint);
  if (rebalance(checkpoint)) refactor(checkpoint);
}

// Forms the coordinates' columns afresh, and frees those that are off their bounds.
void ActiveSet::refactor(Checkpoint& checkpoint) {
  const Index p = tableau_.num_coordinates();
  columns_.reset(design_.columns.rows(), p);
  for (Index i = 0; i < p; ++i) {
    const Index variable = design_.variables[i];
    if (const auto coordinate = tableau_.coordinate_of(variable)) {
      columns_.add(*coordinate, 1, design_.columns.col(i));
      continue;
    }
    checkpoint.check();
    const auto rates = tableau_.rates().row(tableau_.row_of(variable));
    for (Index j = 0; j < p; ++j) {
      if (rates[j] != 0) columns_.add(j, rates[j], design_.columns.col(i));
    }
  }
  measure_terms();
  release_inside(checkpoint);
  stale_ = false;
}

// A free coordinate that drags a much larger column along makes the columns nearly parallel, as
// a + b = 1 does if b's column is tiny. The coefficient of the larger column then takes its place.
// Each such exchange multiplies a determinant by kImbalance or more, so they end.
bool ActiveSet::rebalance(Checkpoint& checkpoint) {
  const Indices& basic = tableau_.basic();
  const auto exchange_largest = [&](Index j) {
    std::optional<Index> best;
    double largest = kImbalance * design_.shifted_norms[tableau_.variable_at(j)];
    for (Index row = 0; row < size_of(basic); ++row) {
      const double size = std::abs(tableau_.rates()(row, j)) * design_.shifted_norms[basic[row]];
      if (size > largest && tableau_.is_inside(basic[row])) {
        largest = size;
        best = basic[row];
      }
    }
    if (best) tableau_.exchange(*best, j);
    return best.has_value();
  };
  Index count = 0;
  for (Index before = -1; before < count && count < tableau_.most_steps();) {
    before = count;
    for (const Index j : columns_.free()) {
      checkpoint.check();
      if (exchange_largest(j)) ++count;
    }
  }
  return count > 0;
}

double ActiveSet::sum_of_terms(Index coordinate, const Vector& norms) const {
  const Indices& basic = tableau_.basic();
  double sum = norms[tableau_.variable_at(coordinate)];
  for (Index row = 0; row < size_of(basic); ++row) {
    sum += std::abs(tableau_.rates()(row, coordinate)) * norms[basic[row]];
  }
  return sum;
}

void ActiveSet::measure_terms() {
  terms_.resize(tableau_.num_coordinates());
  for (Index j = 0; j < terms_.size(); ++j) terms_[j] = sum_of_terms(j, design_.shifted_norms);
}

double ActiveSet::slope_noise(Index coordinate) const {
  return (noise_.per_term + noise_.per_fit) * terms_[coordinate];
}

// Applies the rank rule to a coordinate that is not free, and then compares its slope with noise.
ActiveSet::Verdict ActiveSet::judge(Index coordinate) {
  const double remainder = columns_.remainder(coordinate);
  if (!(remainder > kRoundoff * terms_[coordinate])) return Verdict::dependent;
  columns_.regress(coordinate, amounts_);
  tableau_.spread(columns_.free(), amounts_, changes_);
  changes_[tableau_.variable_at(coordinate)] = -1;
  for (Index row = 0; row < size_of(tableau_.basic()); ++row) {
    changes_[tableau_.basic()[row]] -= tableau_.rates()(row, coordinate);
  }
  const double terms = terms_[coordinate] + free_terms(amounts_);
  const double size = std::max(changes_.cwiseAbs().dot(design_.norms), terms);
  if (!(remainder > design_.rank_tolerance * size)) return Verdict::dependent;
  const double noise = (noise_.per_term * terms) + (noise_.per_fit * remainder);
  return std::abs(slopes_[coordinate]) > noise ? Verdict::useful : Verdict::noise;
}

double ActiveSet::free_terms(const Vector& amounts) const {
  double sum = 0;
  for (Index i = 0; i < columns_.num_free(); ++i) {
    sum += std::abs(amounts[i]) * terms_[columns_.free()[i]];
  }
  return sum;
}

bool ActiveSet::release_inside(Checkpoint& checkpoint) {
  const Index before = columns_.num_free();
  for (const Index variable : design_.preference) {
    const auto coordinate = tableau_.coordinate_of(variable);
    if (!coordinate || columns_.is_free(*coordinate) || !tableau_.is_inside(variable)) continue;
    checkpoint.check();
    if (judge(*coordinate) != Verdict::dependent) columns_.release(*coordinate);
  }
  return columns_.num_free() > before;
}

bool ActiveSet::release_steepest(Checkpoint& checkpoint) {
  verdicts_.assign(tableau_.num_coordinates(), Verdict::untried);
  const auto steepness = [&](Index j) { return std::abs(slopes_[j]) / terms_[j]; };
  for (;;) {
    checkpoint.check();
    std::optional<Index> best;
    for (Index j = 0; j < tableau_.num_coordinates(); ++j) {
      const bool candidate = !columns_.is_free(j) && verdicts_[j] == Verdict::untried &&
                             std::abs(slopes_[j]) > noise_.per_term * terms_[j] &&
                             tableau_.room({tableau_.variable_at(j), slopes_[j] > 0}) > 0;
      if (candidate && (!best || steepness(j) > steepness(*best))) best = j;
    }
    if (!best) return false;
    verdicts_[*best] = judge(*best);
    if (verdicts_[*best] == Verdict::useful) {
      columns_.release(*best);
      return true;
    }
  }
}

// Moves the free coordinates to their optimum, or as far towards it as the constraints allow.
std::optional<Blocking> ActiveSet::step(Descent& descent) {
  columns_.solve_transposed(slopes_, fit_change_);
  amounts_ = fit_change_;
  columns_.solve(amounts_);
  tableau_.spread(columns_.free(), amounts_, changes_);
  const std::optional<Blocking> blocking = tableau_.first_blocking(changes_, 1);
  const double share = blocking ? blocking->length : 1;
  if (share == 0) return blocking;
  tableau_.move(changes_, share);
  for (Index j = 0; j < slopes_.size(); ++j) {
    slopes_[j] -= share * (columns_.is_free(j) ? slopes_[j] : columns_.product(j, fit_change_));
  }
  const double length = fit_change_.norm();
  const double terms = free_terms(amounts_);
  descent.length += share * length;
  descent.gain += share * (2 - share) * length * length;
  noise_.per_term += kFactorError * share * (design_.route == Method::cholesky ? terms : length);
  noise_.per_fit += share * ((kFactorError * terms) + (design_.basis_error * length));
  return blocking;
}

void ActiveSet::fix(Bound bound) {
  tableau_.place(bound);
  if (const auto coordinate = tableau_.coordinate_of(bound.variable)) {
    columns_.fix(*coordinate);
    return;
  }
  // The variable replaces the free coordinate that moves it with the least change in the fit.
  const auto rates = tableau_.rates().row(tableau_.row_of(bound.variable));
  const Index pivot = std::ranges::max(columns_.free(), {},
                                       [&](Index j) { return std::abs(rates[j]) / terms_[j]; });
  const Vector ratios = rates.transpose() / rates[pivot];
  const double slope = slopes_[pivot];
  slopes_ -= slope * ratios;
  slopes_[pivot] = slope / rates[pivot];
  columns_.eliminate(pivot, ratios, rates[pivot]);
  tableau_.exchange(bound.variable, pivot);
  measure_terms();
  stale_ = true;
}

Descent ActiveSet::descend(std::span<const TwoFloat> gradient, SlopeNoise noise,
                           Checkpoint& checkpoint) {
  slopes_ = tableau_.reduce(gradient);
  noise_ = noise;
  Descent descent;
  for (Index count = 0;; ++count) {
    checkpoint.check();
    if (count > tableau_.most_steps()) {
      throw NotConverged("rounding hides which constraints bind: drop some columns or constraints");
    }
    const std::optional<Blocking> blocking = step(descent);
    if (blocking) {
      fix(blocking->bound);
    } else if (!release_steepest(checkpoint) && !release_inside(checkpoint)) {
      break;
    }
    descent.changed_set = true;
  }
  if (descent.changed_set && rebalance(checkpoint)) stale_ = true;
  if (stale_) tableau_.rebuild(checkpoint);
  tableau_.correct_basic_values();
  // The basic values that guided the steps had rounding errors, which can hide a broken bound.
  if (!tableau_.feasible()) {
    if (!tableau_.make_feasible(checkpoint).empty()) {
      throw NotConverged("the constraints can be met only to within rounding: loosen one");
    }
    descent.changed_set = stale_ = true;
  }
  if (stale_) refactor(checkpoint);
  for (Index j = 0; j < slopes_.size() && !descent.changed_set; ++j) {
    const bool unclear = verdicts_[j] == Verdict::noise || std::abs(slopes_[j]) < slope_noise(j);
    descent.doubtful |= !columns_.is_free(j) && unclear;
  }
  return descent;
}

FaceSensitivity ActiveSet::sensitivity(const Execution& execution) const {
  const Indices& free = columns_.free();
  const Indices& basic = tableau_.basic();
  FaceSensitivity result{Matrix::Zero(tableau_.num_variables(), size_of(free))};
  if (!free.empty()) {
    const Matrix inverse = invert_upper(columns_.triangle(), execution);
    Matrix rates(size_of(basic), size_of(free));
    for (Index i = 0; i < size_of(free); ++i) {
      for (Index k = 0; k <= i; ++k) {
        result.loadings(tableau_.variable_at(free[k]), i) = inverse(k, i);
      }
      rates.col(i) = tableau_.rates().col(free[i]);
    }
    if (!basic.empty()) rates = times_upper(rates, inverse, execution);
    for (Index row = 0; row < size_of(basic); ++row) {
      result.loadings.row(basic[row]) = rates.row(row);
    }
  }
  result.unit_errors = result.loadings.rowwise().norm();
  for (const Index j : free) {
    const double share = result.unit_errors[tableau_.variable_at(j)] * terms_[j];
    result.condition += share * share;
  }
  result.condition = std::sqrt(result.condition);
  result.amplification = result.unit_errors.dot(design_.norms);
  return result;
}

bool ActiveSet::is_firm(Index variable, double residual_norm) const {
  const auto coordinate = tableau_.coordinate_of(variable);
  if (!coordinate || columns_.is_free(*coordinate) || residual_norm == 0) return false;
  // A column that is dependent up to rounding has a slope of that order.
  const double size = std::max(terms_[*coordinate], sum_of_terms(*coordinate, design_.norms));
  const double noise = slope_noise(*coordinate) + (design_.rank_tolerance * residual_norm * size);
  return verdicts_[*coordinate] == Verdict::untried && std::abs(slopes_[*coordinate]) > noise;
}

bool ActiveSet::is_idle(Index variable) const {
  const auto coordinate = tableau_.coordinate_of(variable);
  return coordinate && !columns_.is_free(*coordinate) && tableau_.is_inside(variable);
}

}  // namespace perpend::internal
