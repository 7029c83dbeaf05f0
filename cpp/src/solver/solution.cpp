// Results that are read off a Solution, with no pass over the rows.
#include "solver/solution.h"

#include <algorithm>

#include "solver/effect_values.h"

namespace perpend {
namespace internal {
namespace {

// Joins one field of several solutions. `field(solution)` gives the field, and one that the solver
// left empty stays empty.
class Joiner {
 public:
  explicit Joiner(std::span<const ResponseRange> ranges)
      : ranges_(ranges), first_(*ranges.front().solution) {
    for (const ResponseRange& range : ranges) count_ += range.count;
  }

  [[nodiscard]] Index count() const { return count_; }

  // For a matrix with a column for each response.
  template <class Field>
  [[nodiscard]] Matrix columns(const Field& field) const {
    if (field(first_).cols() < first_.coef.cols()) return {};
    Matrix joined(field(first_).rows(), count_);
    Index next = 0;
    for (const auto& [solution, first, count] : ranges_) {
      joined.middleCols(next, count) = field(*solution).middleCols(first, count);
      next += count;
    }
    return joined;
  }

  // For a vector with an entry for each response, after `before` other entries and before `after`.
  template <class Field>
  [[nodiscard]] Vector entries(const Field& field, Index before = 0, Index after = 0) const {
    if (field(first_).size() < before + first_.coef.cols() + after) return {};
    Vector joined(before + count_ + after);
    joined.head(before) = field(first_).head(before);
    joined.tail(after) = field(first_).tail(after);
    Index next = before;
    for (const auto& [solution, first, count] : ranges_) {
      joined.segment(next, count) = field(*solution).segment(before + first, count);
      next += count;
    }
    return joined;
  }

 private:
  std::span<const ResponseRange> ranges_;
  const Solution& first_;
  Index count_ = 0;
};

}  // namespace

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument names a member.
#define PERPEND_MEMBER(member) [](const Solution& each) -> const auto& { return each.member; }

Solution join_responses(std::span<const ResponseRange> ranges) {
  const Joiner join(ranges);
  const Solution& first = *ranges.front().solution;
  const ScaledModel& model = first.model;
  const Index p = first.coef.rows();
  const Index ones = size_of(model.order) - p - first.coef.cols();
  Indices order(model.order.begin(), model.order.begin() + model.rank());
  for (Index j = p; j < p + join.count() + ones; ++j) order.push_back(j);
  order.insert(order.end(), model.order.end() - (p - model.rank()), model.order.end());

  return {.method = first.method,
          .coef = join.columns(PERPEND_MEMBER(coef)),
          .residual_norm = join.entries(PERPEND_MEMBER(residual_norm)),
          .accurate = std::ranges::all_of(ranges, &Solution::accurate, &ResponseRange::solution),
          .extreme_weights = first.extreme_weights,
          .inference = {.unit_errors = first.inference.unit_errors,
                        .explained_norm = join.entries(PERPEND_MEMBER(inference.explained_norm)),
                        .rounding_norm = join.entries(PERPEND_MEMBER(inference.rounding_norm)),
                        .effects = join.columns(PERPEND_MEMBER(inference.effects)),
                        .constant = first.inference.constant,
                        .mean_effects = join.entries(PERPEND_MEMBER(inference.mean_effects)),
                        .basis_error = first.inference.basis_error},
          .weight_totals = first.weight_totals,
          .fingerprint = first.fingerprint,
          .model = {.scaling = {join.entries(PERPEND_MEMBER(model.scaling.scale), p, ones),
                                join.entries(PERPEND_MEMBER(model.scaling.shift), p, ones),
                                model.scaling.root_weight_scale},
                    .order = std::move(order),
                    .coef = {join.columns(PERPEND_MEMBER(model.coef.high)),
                             join.columns(PERPEND_MEMBER(model.coef.low))},
                    .basis = model.basis},
          .triangle = first.triangle,
          .norms = join.entries(PERPEND_MEMBER(norms), p, ones),
          .independence = first.independence,
          .dependencies = first.dependencies,
          .remainders = first.remainders,
          .slack = first.slack,
          .rows = first.rows};
}

#undef PERPEND_MEMBER

}  // namespace internal

Solution select_response(const Solution& solution, Index index) {
  validate(solution);
  const Index count = solution.coef.cols();
  require(index >= 0 && index < count, "there is no such response");
  require(solution.model.num_targets() == count &&
              solution.coef.rows() + count <= size_of(solution.model.order),
          "the parts of the solution do not fit together");
  const internal::ResponseRange only{&solution, index, 1};
  Solution selected = internal::join_responses({&only, 1});
  if (const auto& effects = solution.model.effects) {
    const Index p = solution.coef.rows();
    selected.model.effects = count == 1 ? effects
                                        : std::make_shared<const EffectValues>(
                                              internal::with_one_response(*effects, p, p + index));
    selected.model.effect_leverage = solution.model.effect_leverage;
  }
  if (const auto& norms = solution.absorbed) {
    require(norms->total_norm.size() == count && norms->within_norm.size() == count,
            "the parts of the solution do not fit together");
    selected.absorbed = {norms->total_norm.segment(index, 1), norms->within_norm.segment(index, 1)};
  }
  return selected;
}

}  // namespace perpend
