// Finds each response's active set on the factor, and then refines and confirms it on the rows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "inequalities/reduced.h"
#include "perpend/errors.h"
#include "perpend/inequalities.h"
#include "solver/basis.h"
#include "solver/convergence.h"
#include "solver/scaling.h"

namespace perpend {
namespace internal {
namespace {

constexpr int kMostPasses = 60;
// The error of a basic variable, as a share of its terms. Exchanges cost two floats some bits.
constexpr double kTableauNoise = 0x1p-90;
// The error of a gradient in three floats, even from long sums, as a share of its terms.
constexpr double kThreeFloatNoise = 0x1p-144;
// The searches of a batch of responses share their passes, and hold about this many numbers.
constexpr Index kBatchCells = Index{1} << 24;

// The search for one response, from its first descent to its result.
class Search {
 public:
  Search(const Reduced& reduced, Index response, Tableau tableau, Checkpoint& checkpoint)
      : reduced_(reduced),
        response_(response),
        active_set_(reduced.design, std::move(tableau), checkpoint),
        gradient_(reduced.design.columns.cols()) {
    const DesignFactor& design = reduced.design;
    Vector residuals = reduced.responses.col(response);
    for (Index j = 0; j < num_predictors(); ++j) {
      residuals -= active_set_.tableau().value(design.variables[j]).high * design.columns.col(j);
    }
    const TwoFloat on_first{design.columns.col(0).dot(residuals)};
    for (Index j = 0; j < num_predictors(); ++j) {
      gradient_[j] = TwoFloat{design.columns.col(j).dot(residuals)} +
                     (on_first * reduced.model.scaling.shift[j]);
    }
    const double error = 16 * kRoundoff;
    active_set_.descend(gradient_, {error * residuals.norm(), error * magnitude()}, checkpoint);
  }

  [[nodiscard]] Index response() const { return response_; }
  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] TwoFloat coefficient(Index j) const { return active_set_.tableau().value(j); }

  // Searches again from the exact gradient, which is that of target k in `sums`.
  void refine(const GradientSums& sums, Index k, bool three_floats, const Execution& execution) {
    const Matrix& parts = sums.gradients;
    const Index targets = parts.cols() / 3;
    for (Index j = 0; j < num_predictors(); ++j) {
      gradient_[j] =
          exact_sum(parts(j, k), parts(j, targets + k)) + TwoFloat{parts(j, (2 * targets) + k)};
    }
    if (!std::isfinite(sums.residual_squares[k])) throw_out_of_range();
    const SlopeNoise noise = slope_noise(std::sqrt(sums.residual_squares[k]), three_floats);
    Checkpoint checkpoint(execution);
    const Descent descent = active_set_.descend(gradient_, noise, checkpoint);
    square_ = std::max(sums.residual_squares[k] - descent.gain, 0.0);
    if (descent.changed_set || progress_.needs_three_floats) progress_ = {};
    if (descent.changed_set) {
      face_ = {};
      return;
    }
    if (face_.unit_errors.size() == 0) face_ = active_set_.sensitivity(execution);
    const DesignFactor& design = reduced_.design;
    const double contraction = std::clamp(
        error_bound(design.route, face_.condition) + design.basis_error, 4 * kRoundoff, 1.0);
    const double reference = descent.doubtful ? 0 : smallest_margin();
    assess({descent.length, square_, magnitude(), reference, true}, contraction,
           face_.amplification, three_floats, progress_);
    progress_.finished &= !progress_.needs_three_floats;
  }

  void write(const Inequalities& given, BoundedSolution& solution) const {
    const Index p = num_predictors();
    const ColumnScaling& scaling = reduced_.model.scaling;
    const int unit = std::ilogb(scaling.scale[p + response_]);
    const bool accurate = progress_.finished && progress_.accurate;
    const double norm = progress_.is_noise(square_) ? 0 : std::sqrt(square_);
    solution.accurate &= accurate;
    solution.residual_norm[response_] = std::scalbn(norm / scaling.root_weight_scale, -unit);
    const Tableau& tableau = active_set_.tableau();
    for (Index variable = 0; variable < given.lower.size(); ++variable) {
      const double noise = accurate ? noise_in(variable) : 0;
      const Standing standing = standing_of(variable, noise, norm);
      solution.standings.push_back(standing);
      if (variable >= p) continue;
      const int exponent = scaling.coef_exponent(variable, p + response_);
      TwoFloat scaled = tableau.value(variable);
      if (std::abs(scaled.high) <= noise) scaled = {};
      double value = std::scalbn(scaled.high, exponent);
      if (standing != Standing::inside && standing != Standing::idle) {
        value = (standing < Standing::inside ? given.lower : given.upper)[variable];
        scaled = {std::scalbn(value, -exponent)};
      } else if (scaled.high != 0 && !std::isnormal(value)) {
        throw CoefficientOutOfRange();
      }
      solution.coef(variable, response_) = value;
      assign(solution.model.coef, variable, response_, scaled);
    }
  }

  [[nodiscard]] Matrix loadings(const Execution& execution) const {
    const ColumnScaling& scaling = reduced_.model.scaling;
    const Vector units = scaling.scale.head(num_predictors()) * scaling.root_weight_scale;
    return units.asDiagonal() *
           active_set_.sensitivity(execution).loadings.topRows(num_predictors());
  }

 private:
  [[nodiscard]] Index num_predictors() const { return size_of(gradient_); }

  // As Refinement::magnitudes.
  [[nodiscard]] double magnitude() const {
    double sum = reduced_.norms[num_predictors() + response_];
    for (Index j = 0; j < num_predictors(); ++j) {
      sum += reduced_.norms[j] * std::abs(coefficient(j).high);
    }
    return sum;
  }

  // The noise in a pass's gradient. Binding rows and absorbed effects hold only to two floats, so
  // with them a third does not help.
  [[nodiscard]] SlopeNoise slope_noise(double residual_norm, bool three_floats) const {
    if (three_floats && !active_set_.tableau().ties_coefficients() &&
        reduced_.model.effects == nullptr) {
      return {(kTwoFloatNoise * residual_norm) + (kThreeFloatNoise * magnitude()), 0};
    }
    return {4 * kTwoFloatNoise * residual_norm, 4 * kTwoFloatNoise * magnitude()};
  }

  // The smallest change in the fit that could take a variable to a bound, or a coefficient to 0.
  [[nodiscard]] double smallest_margin() const {
    const Tableau& tableau = active_set_.tableau();
    double smallest = kInfinity;
    for (Index variable = 0; variable < tableau.num_variables(); ++variable) {
      if (face_.unit_errors[variable] == 0) continue;
      double margin = std::min(tableau.room({variable, false}), tableau.room({variable, true}));
      if (variable < num_predictors()) {
        margin = std::min(margin, std::abs(coefficient(variable).high));
      }
      smallest = std::min(smallest, std::max(margin, 0.0) / face_.unit_errors[variable]);
    }
    return smallest;
  }

  [[nodiscard]] double noise_in(Index variable) const {
    const Tableau& tableau = active_set_.tableau();
    const double noise = progress_.noise_of(face_.unit_errors[variable]);
    if (variable < num_predictors() && !tableau.ties_coefficients()) return noise;
    return noise + (kTableauNoise * tableau.terms(variable));
  }

  [[nodiscard]] Standing standing_of(Index variable, double noise, double residual_norm) const {
    const Tableau& tableau = active_set_.tableau();
    const double size = std::abs(tableau.value(variable).high);
    // Noise is a generous bound, so it may not move a coefficient by more than the promised error.
    if (variable < num_predictors() && size > noise) noise = std::min(noise, kPromise * size);
    // A value that rounds to its bound counts as being there.
    noise += kRoundoff / 2 * size;
    const bool firm = active_set_.is_firm(variable, residual_norm);
    if (tableau.room({variable, false}) <= noise) {
      return firm ? Standing::firm_lower : Standing::lower;
    }
    if (tableau.room({variable, true}) <= noise) {
      return firm ? Standing::firm_upper : Standing::upper;
    }
    return active_set_.is_idle(variable) ? Standing::idle : Standing::inside;
  }

  const Reduced& reduced_;
  Index response_;
  ActiveSet active_set_;
  std::vector<TwoFloat> gradient_;
  FaceSensitivity face_;
  Progress progress_;
  double square_ = 0;
};

// Runs passes until every search has finished. Each pass fits the responses of those that have not.
void refine_all(const RowSource& source, const Solution& start, const Reduced& reduced,
                std::vector<Search>& searches, const Execution& execution) {
  const Index p = source.shape.num_predictors;
  ScaledModel model = reduced.model;
  GradientPass pass;
  std::vector<Search*> open;
  open.reserve(searches.size());
  for (Search& search : searches) open.push_back(&search);
  for (int count = 0; count < kMostPasses && !open.empty(); ++count) {
    const Index targets = size_of(open);
    model.order.resize(source.shape.num_columns());
    std::iota(model.order.begin(), model.order.end(), 0);
    model.coef = {Matrix(p, targets), Matrix(p, targets)};
    for (Index k = 0; k < targets; ++k) {
      std::swap(model.order[p + k], model.order[p + open[k]->response()]);
      for (Index j = 0; j < p; ++j) assign(model.coef, j, k, open[k]->coefficient(j));
    }
    const GradientSums sums = source.run(pass, model);
    require_declared_shape(sums.gradients.rows() >= p && sums.gradients.cols() == 3 * targets &&
                           sums.residual_squares.size() == targets);
    if (sums.fingerprint != start.fingerprint) throw DataChanged();
    for (Index k = 0; k < targets; ++k) open[k]->refine(sums, k, pass.three_floats, execution);
    std::erase_if(open, [](const Search* search) { return search->progress().finished; });
    pass.three_floats |= std::ranges::any_of(
        open, [](const Search* search) { return search->progress().needs_three_floats; });
  }
}

void validate(const Inequalities& given, const DataShape& shape, const Solution& start) {
  const Index p = shape.num_predictors;
  perpend::validate(start);
  require(p > 0 && start.coef.rows() == p && start.coef.cols() == shape.num_responses &&
              start.model.num_targets() == shape.num_responses &&
              size_of(start.model.order) == shape.num_columns() &&
              (start.norms.size() == shape.num_columns() || start.rank() < p),
          "the solution is not that of these rows");
  require((given.rows.rows() == 0 || given.rows.cols() == p) &&
              given.lower.size() == p + given.rows.rows() &&
              given.upper.size() == given.lower.size(),
          "the constraints do not suit the predictors");
  require(given.rows.allFinite() && (given.lower.array() <= given.upper.array()).all() &&
              (given.lower.array() < kInfinity).all() && (given.upper.array() > -kInfinity).all(),
          "a constraint has an unusable value");
}

}  // namespace
}  // namespace internal

BoundedSolution solve_bounded(const RowSource& source, const Solution& unconstrained,
                              const Inequalities& inequalities, const BoundedOptions& options,
                              const Execution& execution) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  internal::validate(inequalities, source.shape, unconstrained);
  const Index p = source.shape.num_predictors;
  const Index count = source.shape.num_responses;
  Reduced reduced = reduce_rows(source, unconstrained, inequalities.lower.size());
  // Independent columns stay so on every face, though uneven weights can give them low scores.
  reduced.design.rank_tolerance =
      std::max(unconstrained.rank() < p ? options.rank_tolerance : 0, kRoundoff);

  BoundedSolution solution{.coef = Matrix(p, count), .residual_norm = Vector(count)};
  solution.standings.reserve(count * inequalities.lower.size());
  solution.model = reduced.model;
  solution.model.order.resize(source.shape.num_columns());
  std::iota(solution.model.order.begin(), solution.model.order.end(), 0);
  solution.model.coef = {Matrix(p, count), Matrix(p, count)};

  const Index cells = p * (reduced.design.columns.rows() + (2 * inequalities.rows.rows()));
  const Index batch = std::clamp(kBatchCells / std::max(cells, Index{1}), Index{1}, count);
  Checkpoint checkpoint(execution);
  for (Index first = 0; first < count; first += batch) {
    std::vector<Search> searches;
    searches.reserve(batch);
    for (Index k = first; k < std::min(first + batch, count); ++k) {
      Tableau tableau = scaled_tableau(inequalities, reduced, k);
      if (auto conflict = tableau.make_feasible(checkpoint); !conflict.empty()) {
        return {.conflict = std::move(conflict)};
      }
      searches.emplace_back(reduced, k, std::move(tableau), checkpoint);
    }
    refine_all(source, unconstrained, reduced, searches, execution);
    for (const Search& search : searches) {
      search.write(inequalities, solution);
      if (options.loadings) solution.loadings.push_back(search.loadings(execution));
    }
  }
  return solution;
}

}  // namespace perpend
