#include "sparse_factor/rank.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>

#include "sparse_factor/probes.h"

namespace perpend::internal {
namespace {

// An exact dependency scores below this when it is held in two floats.
constexpr double kLeastTolerance = 0x1p-90;
// A null vector of which elimination leaves a smaller share than this is not a new one.
constexpr double kNewShare = 0x1p-12;
// A pivot is at least this share of its vector's largest entry.
constexpr double kPivotShare = 0x1p-6;

double score_of(const TwoFloatList& combination, const ScaledRows& scaled, Checkpoint& checkpoint) {
  return std::sqrt(gradient_at(combination, {}, scaled, checkpoint).square) /
         leading_parts(combination).cwiseAbs().dot(scaled.norms);
}

class RankSearch {
 public:
  RankSearch(const SparseProblem& problem, const ScaledRows& scaled, double tolerance,
             Checkpoint& checkpoint)
      : problem_(problem),
        scaled_(scaled),
        tolerance_(std::max(tolerance, kLeastTolerance)),
        checkpoint_(checkpoint) {}

  SparseRank run(const OrderedGram& gram, const Omitted& anchors, int floats) && {
    checked_.omitted = anchors;
    while (true) {
      checked_.factor.reset();
      checked_.factor = factor_gram(gram, checked_.omitted, floats, checkpoint_);
      if (!checked_.factor) return {};
      Probes probes(scaled_, *checked_.factor, checked_.omitted, checkpoint_);
      const Decay decay = probes.decay();
      if (decay.contraction) {
        checked_.contraction = *decay.contraction;
        return confirm(probes);
      }
      if (!decay.settled) return failure(decay.remainder, false);
      if (!omit_dependent_columns(decay, probes)) {
        return failure(decay.remainder, is_dependency(decay.remainder));
      }
    }
  }

 private:
  // Weights cannot change the rank, so the score has to be low without them too.
  bool is_dependency(TwoFloatList combination) {
    if (!(score_of(combination, scaled_, checkpoint_) <= tolerance_)) return false;
    if (problem_.weights.minCoeff() == problem_.weights.maxCoeff()) return true;
    if (!unweighted_) unweighted_.emplace(problem_, problem_.weights.cwiseSign(), checkpoint_);
    for (Index j = 0; j < size_of(combination); ++j) {
      combination[j] = times_power_of_two(
          combination[j], unweighted_->column_exponents[j] - scaled_.column_exponents[j]);
    }
    return score_of(combination, *unweighted_, checkpoint_) <= tolerance_;
  }

  [[nodiscard]] Vector on_unit_columns(const TwoFloatList& combination) const {
    return leading_parts(combination).cwiseProduct(scaled_.norms);
  }

  // Of the large entries, the one that is largest in the caller's units. Omitting its column keeps
  // the solution on the others near the one of least norm.
  [[nodiscard]] Index pivot_of(const Vector& vector) const {
    const double least = kPivotShare * vector.cwiseAbs().maxCoeff();
    Index pivot = -1;
    double greatest = -std::numeric_limits<double>::infinity();
    for (Index j = 0; j < vector.size(); ++j) {
      if (!(std::abs(vector[j]) > least)) continue;
      const double size =
          std::log2(std::abs(vector[j]) / scaled_.norms[j]) - scaled_.column_exponents[j];
      if (size > greatest) std::tie(pivot, greatest) = std::pair{j, size};
    }
    return pivot;
  }

  // Draws null vectors until one brings nothing new, and omits a column for each by Gaussian
  // elimination. It fails if there are too many.
  bool omit_dependent_columns(Decay decay, Probes& probes) {
    std::vector<std::pair<Index, Vector>> found;
    for (; decay.settled; decay = probes.decay()) {
      Vector vector = on_unit_columns(decay.remainder);
      const double norm = vector.norm();
      for (const auto& [pivot, earlier] : found) vector -= vector[pivot] * earlier;
      if (!(vector.norm() > kNewShare * norm)) break;
      if (size_of(dependent_) + size_of(found) == kMostSparseDependencies) return false;
      const Index pivot = pivot_of(vector);
      found.emplace_back(pivot, vector / vector[pivot]);
    }
    for (const auto& [pivot, vector] : found) {
      checked_.omitted[pivot] = true;
      dependent_.push_back(pivot);
    }
    return !found.empty();
  }

  // The kept columns have to pass the rule, and each omitted one has to fail it.
  SparseRank confirm(Probes& probes) {
    checked_.unit_errors = probes.unit_errors();
    checked_.amplification = checked_.unit_errors.dot(scaled_.norms);
    // No score is below the inverse of the amplification.
    if (checked_.amplification * tolerance_ >= 1) {
      const TwoFloatList weakest = probes.weakest_combination();
      if (is_dependency(weakest)) return failure(weakest, true);
    }
    std::vector<Dependency> dependencies;
    for (const Index column : dependent_) {
      TwoFloatList start(scaled_.num_columns());
      start[column] = {1};
      Refined vector = refine_sparse(std::move(start), {}, scaled_, checked_, true, checkpoint_);
      if (!vector.accurate || !is_dependency(vector.coef)) return {.suspect = column};
      dependencies.push_back({column, std::move(vector)});
    }
    return {std::move(checked_), std::move(dependencies)};
  }

  [[nodiscard]] SparseRank failure(const TwoFloatList& combination, bool hopeless) const {
    return {.suspect = pivot_of(on_unit_columns(combination)), .hopeless = hopeless};
  }

  const SparseProblem& problem_;
  const ScaledRows& scaled_;
  double tolerance_;
  Checkpoint& checkpoint_;
  std::optional<ScaledRows> unweighted_;
  CheckedFactor checked_;
  Indices dependent_;
};

}  // namespace

SparseRank settle_rank(const SparseProblem& problem, const ScaledRows& scaled,
                       const OrderedGram& gram, const Omitted& anchors, double tolerance,
                       int floats, Checkpoint& checkpoint) {
  return RankSearch(problem, scaled, tolerance, checkpoint).run(gram, anchors, floats);
}

}  // namespace perpend::internal
