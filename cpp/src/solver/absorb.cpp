// Projects the columns on the absorbed effects, solves for the slopes, and confirms both.
//
// A first pass sums the columns by level, and the graph solves for their projections. Each later
// round sums the within columns, which would give zeros if the projections were exact, and solves
// for the slopes. The graph then turns those sums into the true error of each projection. If the
// errors are too large for those slopes, the projections are corrected and the round is repeated.
#include "solver/absorb.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <sstream>
#include <utility>

#include "solver/effect_values.h"
#include "solver/scaling.h"
#include "solver/solve_from_factor.h"

namespace perpend {
namespace internal {
namespace {

// The limit on the error that the projections may cause in the basis, and in the residuals beside
// their norm. Robust errors inherit it. The slopes and their variances get its square.
constexpr double kTolerance = 1e-11;
// The first projection is asked for enough digits that most fits need no correction.
constexpr double kFirstAccuracy = 1e-13;
// A correction is asked for no more digits than this, since the next slopes may need fewer.
constexpr double kCorrectionAccuracy = 1e-8;
constexpr int kMostRounds = 10;
// An error can gather in a row this much lighter than the mean, and hardly show in a weighted norm.
constexpr double kLightRow = 0x1p-23;
// The last correction shows the error in a light row to within a factor of about 50. This limit on
// it, beside the range of its column, leaves the residuals 10 digits.
constexpr double kLightRowTolerance = 2e-12;
// Weights within this ratio cannot hide an error of that size.
constexpr double kHarmlessRatio = 0x1p50;
// Projections in two floats can hardly come closer than this share of the columns.
constexpr double kLeastError = 0x1p-96;

// The first pass over the rows. It poses as the regression of every column on a constant, so that
// factor_rows() finds scales and shifts that suit all the rows, and repeats the pass if need be.
class FirstSums {
 public:
  FirstSums(const RowSource& source, const EffectGraph& graph) : source_(source), graph_(graph) {
    const RowSource on_constant{
        {1, num_columns(), true},
        [&](const Pass& pass, const ScaledModel& model) { return answer(pass, model.scaling); }};
    ScaledModel with_constant;
    const Factored factored = factor_rows(on_constant, Factoring::gram, false, with_constant);
    require_observations(factored.weight_totals);
    const Moments& moments = factored.moments;
    norms = moments.norms.tail(num_columns());
    const Eigen::ArrayXd means = moments.offsets.tail(num_columns()) * moments.norms[0];
    centred_norms = (factored.squares.array() - means.square()).max(0.0).sqrt();
  }

  ScaledModel model;  // Its effects have no tables yet.
  LevelSums sums;
  Vector norms;  // Of the scaled columns.
  Vector centred_norms;

 private:
  [[nodiscard]] Index num_columns() const { return source_.shape.num_columns(); }

  [[nodiscard]] Vector after_one(const Vector& values) const {
    require_declared_shape(values.size() == num_columns());
    return (Vector(num_columns() + 1) << 1, values).finished();
  }

  PassResult answer(const Pass& pass, const ColumnScaling& scaling) {
    if (const auto* const request = std::get_if<SamplePass>(&pass)) {
      ColumnSample sample = source_.run(*request, {});
      require_declared_shape(sample.statistics.rows() == 3 &&
                             sample.statistics.cols() == num_columns());
      Matrix statistics(3, num_columns() + 1);
      statistics << Eigen::Vector3d(1, 1, 0), sample.statistics;
      sample.statistics = std::move(statistics);
      return sample;
    }
    if (std::holds_alternative<RangePass>(pass)) {
      const ColumnRanges ranges = source_.run(RangePass{}, {});
      return ColumnRanges{ranges, after_one(ranges.least), after_one(ranges.greatest)};
    }
    model.scaling = {scaling.scale.tail(num_columns()), Vector::Zero(num_columns()),
                     graph_.root_weight_scale()};
    model.effects = std::make_shared<const EffectValues>(
        EffectValues{graph_.structure(), scaling.shift.tail(num_columns())});
    sums = source_.run(LevelSumsPass{}, model);
    return GramMatrix{sums, sums.products, sums.squares};
  }

  const RowSource& source_;
  const EffectGraph& graph_;
};

// The errors in the projections that a solution can bear. Each limit holds a weighted sum of the
// norms of those errors to kTolerance.
class ErrorLimits {
 public:
  // Each response's limit is set by its residual norm. With `ceilings`, the limits are aims: they
  // hold for perfect fits too, and a response's entry, if it has one, stands for a greater norm.
  ErrorLimits(const Solution& solution, const Vector& norms,
              const std::optional<Vector>& ceilings = {})
      : norms_(norms), weights_(Matrix::Zero(norms.size(), 1 + solution.model.num_targets())) {
    const ScaledModel& model = solution.model;
    const Index rank = model.rank();
    for (Index i = 0; i < rank; ++i) {
      weights_(model.order[i], 0) = model.basis.inverse.row(i).tail(rank - i).norm();
    }
    for (Index k = 0; k < model.num_targets(); ++k) {
      auto terms = weights_.col(1 + k);
      const Index target = model.order[rank + k];
      terms[target] = 1;
      for (Index i = 0; i < rank; ++i) terms[model.order[i]] = std::abs(model.coef.high(i, k));
      const double residual =
          solution.residual_norm[k] * model.scaling.scale[target] * model.scaling.root_weight_scale;
      const double magnitude = terms.dot(norms);
      // Errors only lengthen the residuals. So a fit that is perfect but for rounding is confirmed.
      if (residual <= (ceilings ? 0 : 2 * kRoundoff * magnitude)) {
        terms.setZero();
        continue;
      }
      const double ceiling = ceilings && ceilings->size() > 0 ? (*ceilings)[target] : residual;
      terms /= std::max(std::min(residual, ceiling), kLeastError / kTolerance * magnitude);
    }
  }

  // The greatest of the sums.
  [[nodiscard]] double harm(const Vector& errors) const {
    return (weights_.transpose() * errors).maxCoeff<Eigen::PropagateNaN>();
  }

  // Errors that would meet every limit with room to spare. A column that no limit covers is aliased
  // or fitted perfectly, and stays so while its error is within its rounding.
  [[nodiscard]] Vector targets() const {
    const Eigen::ArrayXd greatest = weights_.rowwise().maxCoeff();
    const auto terms = static_cast<double>((weights_.array() > 0).colwise().count().maxCoeff());
    return (greatest > 0).select(kTolerance / (2 * terms * greatest), kRoundoff * norms_.array());
  }

 private:
  const Vector& norms_;
  Matrix weights_;  // A column for the basis, and one for the residuals of each response.
};

[[noreturn]] void throw_not_converged(double harm) {
  std::ostringstream message;
  message.precision(1);
  message << "the absorbed effects could not be removed to full accuracy: the residuals or the "
             "slopes' errors may be off by "
          << std::scientific << harm
          << " of their size. Some levels are linked too weakly, as happens with very uneven "
             "weights, or a column is nearly explained by the effects";
  throw NotConverged(message.str());
}

[[noreturn]] void throw_light_rows_lost(const WeightTotals& weights) {
  std::ostringstream message;
  message << "the weights run from " << weights.least << " to " << weights.greatest
          << ", so the absorbed effects that light rows link are lost beside the heavy ones: "
             "narrow the weights, or give the lightest rows weight 0";
  throw NotConverged(message.str());
}

class Absorber {
 public:
  Absorber(const RowSource& source, EffectGraph& graph, const Options& options,
           const Execution& execution)
      : source_(source),
        graph_(graph),
        options_(options),
        execution_(execution),
        first_(source, graph) {}

  Solution solve() {
    const Index columns = source_.shape.num_columns();
    const std::uint64_t fingerprint = first_.sums.fingerprint;
    ScaledModel model = first_.model;
    const auto correct = [&](NodeTable correction) {
      model.effects =
          std::make_shared<const EffectValues>(corrected(*model.effects, std::move(correction)));
    };
    correct(project(std::move(first_.sums), Vector::Zero(columns), kFirstAccuracy).effects);
    double last_shortfall = kInfinity;
    for (int round = 1;; ++round) {
      const LevelSumsPass pass{.compensated = round > 1, .with_gram = true};
      LevelSums sums = source_.run(pass, model);
      if (sums.fingerprint != fingerprint) throw DataChanged();
      const GramMatrix gram{sums, std::move(sums.products), std::move(sums.squares)};
      Solution solution = solve_slopes(model, gram);
      if (solution.fingerprint != fingerprint) throw DataChanged();

      const ErrorLimits limits(solution, first_.norms);
      const ErrorLimits aims(solution, first_.norms, light_row_norms(solution.weight_totals));
      EffectGraph::Projection correction =
          project(std::move(sums), aims.targets(), kCorrectionAccuracy);
      Vector within(columns);
      within << gram.products.diagonal().cwiseSqrt(), gram.response_squares.cwiseSqrt();
      // Plain sums do not see an error that the rounding of the within columns hides.
      const double unseen = pass.compensated ? 0 : 2 * kRoundoff;
      const Vector errors = correction.norms + correction.errors + (unseen * within);
      const double harm = limits.harm(errors);
      const double shortfall = aims.harm(errors);
      // No precision serves weights that are uneven enough, so the aims last only while they come
      // nearer. Plain sums may show no way nearer, so progress counts from the compensated ones.
      const bool nearer = 2 * shortfall < last_shortfall && round < kMostRounds;
      if (pass.compensated) last_shortfall = shortfall;
      if (harm <= kTolerance && (shortfall <= kTolerance || !nearer)) {
        check_light_rows(correction.effects, solution.weight_totals);
        solution.absorbed = {response_norms(first_.centred_norms), response_norms(within)};
        return solution;
      }
      if (round == kMostRounds || !correction.effects.allFinite()) throw_not_converged(harm);
      correct(std::move(correction.effects));
    }
  }

 private:
  EffectGraph::Projection project(LevelSums sums, const Vector& absolute, double relative) {
    const Index columns = absolute.size();
    const NodeTable table = table_of(std::move(sums), graph_.structure()->num_nodes());
    require_declared_shape(table.cols() == table_columns(columns));
    Vector bounds = Vector::Zero(table.cols());
    bounds.head(columns) = absolute;
    EffectGraph::Projection projection = graph_.solve(table, bounds, relative, execution_);
    projection.norms.conservativeResize(columns);
    projection.errors.conservativeResize(columns);
    return projection;
  }

  // The weighted norm of one standard deviation of each column in the lightest row alone. It is
  // empty unless that row is far lighter than most.
  [[nodiscard]] Vector light_row_norms(const WeightTotals& weights) const {
    const double share = weights.least / weights.sum;
    if (share * static_cast<double>(weights.num_rows) >= kLightRow) return {};
    return first_.centred_norms * std::sqrt(share);
  }

  // Throws if the last `correction` shows an error that the weighted norms hide.
  void check_light_rows(const NodeTable& correction, const WeightTotals& weights) const {
    if (weights.greatest / kHarmlessRatio <= weights.least) return;
    const Vector errors = largest_constants(correction);
    // A weighted deviation would ignore the light rows.
    const ColumnRanges ranges = source_.run(RangePass{}, {});
    require_declared_shape(ranges.least.size() == errors.size() &&
                           ranges.greatest.size() == errors.size());
    const Eigen::ArrayXd least = ranges.least.cwiseProduct(first_.model.scaling.scale);
    const Eigen::ArrayXd greatest = ranges.greatest.cwiseProduct(first_.model.scaling.scale);
    const Eigen::ArrayXd spreads = (greatest - least).max(kRoundoff * greatest.abs());
    if (!(errors.array() <= kLightRowTolerance * spreads).all()) throw_light_rows_lost(weights);
  }

  // The size of the largest of the levels' constants, for each column.
  [[nodiscard]] Vector largest_constants(const NodeTable& effects) const {
    const EffectStructure& structure = *graph_.structure();
    Vector largest = Vector::Zero(source_.shape.num_columns());
    for (Index s = 0; s < size_of(structure.widths); ++s) {
      const Index end = structure.offsets[s + 1];
      for (Index node = structure.offsets[s]; node < end; node += structure.widths[s]) {
        largest = largest.cwiseMax(effects.row(node).head(largest.size()).cwiseAbs().transpose());
      }
    }
    return largest;
  }

  // `gram` is that of the within columns, which spares the solver a pass.
  [[nodiscard]] Solution solve_slopes(const ScaledModel& projected, const GramMatrix& gram) const {
    const DataShape& shape = source_.shape;
    require_declared_shape(gram.products.rows() == shape.num_predictors &&
                           gram.products.cols() == shape.num_columns() &&
                           gram.response_squares.size() == shape.num_responses);
    const RowSource within{shape, [&](const Pass& pass, const ScaledModel& model) -> PassResult {
                             const auto* const request = std::get_if<GramPass>(&pass);
                             if (request != nullptr && model.effects != nullptr) return gram;
                             return source_.run_any(pass, model);
                           }};
    return solve_within(within, {projected, first_.norms}, options_, execution_);
  }

  // The responses' entries of the norms of the scaled columns, in the caller's units.
  [[nodiscard]] Vector response_norms(const Vector& norms) const {
    const Index count = source_.shape.num_responses;
    const ColumnScaling& scaling = first_.model.scaling;
    return (norms.tail(count) / scaling.root_weight_scale).cwiseQuotient(scaling.scale.tail(count));
  }

  const RowSource& source_;
  EffectGraph& graph_;
  const Options& options_;
  const Execution& execution_;
  FirstSums first_;
};

}  // namespace

Solution solve_absorbing(const Data& data, const Options& options, const Execution& execution) {
  validate(data);
  validate(options, data.shape, true);
  std::optional<EffectGraph> graph;
  try {
    graph.emplace(data, options.frequency && data.weights ? &*data.weights : nullptr, execution);
  } catch (const BadValue&) {
    // The graph reads only the weights and the slopes, and another column may go wrong earlier.
    run_pass(RangePass{}, {}, data, execution);
    throw;
  }
  return solve(source_of(data, execution), *graph, options, execution);
}

}  // namespace internal

Solution solve(const RowSource& source, EffectGraph& graph, const Options& options,
               const Execution& execution) {
  internal::validate(options, source.shape, true);
  require(graph.structure()->rank > 0, "there is no row with a positive weight");
  return internal::Absorber(source, graph, options, execution).solve();
}

}  // namespace perpend
