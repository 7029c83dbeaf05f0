#include "effects/conjugate_gradients.h"

#include <algorithm>
#include <cmath>

#include "effects/node_table.h"

namespace perpend::internal {
namespace {

// The rate of convergence is judged only after this many steps.
constexpr Index kLeastSteps = 4;
// A residual this far above its least is diverging along a null vector that is not known.
constexpr double kDivergence = 1e16;
constexpr Index kLeastStall = 300;

// The scalars of one column.
struct Lane {
  std::vector<double> squares;  // r'Mr at each step.
  double direction_square = 1;  // That of the direction in the norm of M's inverse, over r'Mr.
  double trace = 0;
  bool active = true;
  bool converged = false;

  Index best_step = 0;
  double best_error = kInfinity;
  Vector best_solution;  // Kept only while later steps are worse.
  Vector best_residual;
  double best_squared_norm = 0;

  [[nodiscard]] Index steps() const { return size_of(squares) - 1; }

  [[nodiscard]] bool is_stuck() const {
    return !(squares.back() < kDivergence * squares[best_step]) ||
           steps() - best_step > std::max(kLeastStall, best_step);
  }

  [[nodiscard]] bool is_slow(double reduction, Index patience) const {
    // CG's residual may rise for a while, so greater patience also watches for longer.
    if (steps() < std::max(kLeastSteps, patience / 16)) return false;
    const Index window = steps() / 2;
    const double rate =
        std::log(squares[steps() - window] / squares.back()) / static_cast<double>(2 * window);
    return steps() > 2 * patience || std::log(reduction) > rate * static_cast<double>(patience);
  }
};

class Iteration {
 public:
  Iteration(Preconditioner& preconditioner, Iterate& iterate)
      : preconditioner_(preconditioner), iterate_(iterate), lanes_(iterate.residual.cols()) {}

  // Takes the new r'Mr of each column, and returns the share of the old direction in the new.
  Vector observe(const Vector& squares, Index patience) {
    Vector shares = Vector::Zero(squares.size());
    for (Index j = 0; j < squares.size(); ++j) {
      Lane& lane = lanes_[j];
      if (!lane.active) continue;
      if (!lane.squares.empty()) shares[j] = squares[j] / lane.squares.back();
      lane.squares.push_back(std::max(squares[j], 0.0));
      lane.direction_square = 1 + (shares[j] * lane.direction_square);
      judge(j, patience);
      if (!lane.active) shares[j] = 0;
    }
    return shares;
  }

  // Takes p'Sp for each direction, and returns the lengths of the steps.
  Vector step_lengths(const Vector& curvatures) {
    Vector lengths = Vector::Zero(curvatures.size());
    for (Index j = 0; j < curvatures.size(); ++j) {
      Lane& lane = lanes_[j];
      if (lane.active && !(curvatures[j] > 0)) give_up(j);
      if (!lane.active) continue;
      if (lane.best_step == lane.steps()) lane.best_squared_norm = iterate_.squared_norms[j];
      lengths[j] = lane.squares.back() / curvatures[j];
      lane.trace += lengths[j] * lane.direction_square;
      iterate_.squared_norms[j] += lengths[j] * lane.squares.back();
    }
    return lengths;
  }

  // Sets aside the best columns so far, before a step changes them.
  void keep_best() {
    for (Index j = 0; j < size_of(lanes_); ++j) {
      Lane& lane = lanes_[j];
      if (!lane.active || lane.best_step != lane.steps()) continue;
      lane.best_solution = iterate_.solution.col(j);
      lane.best_residual = iterate_.residual.col(j);
    }
  }

  [[nodiscard]] bool continues() const {
    return !slow_ && std::ranges::any_of(lanes_, &Lane::active);
  }

  bool finish() {
    for (const Lane& lane : lanes_) {
      double& known = preconditioner_.inverse_eigenvalue;
      if (lane.converged && lane.steps() > 0) known = std::max(known, lane.trace);
    }
    return std::ranges::all_of(lanes_, &Lane::converged);
  }

 private:
  void judge(Index j, Index patience) {
    Lane& lane = lanes_[j];
    const double square = lane.squares.back();
    const double inverse_eigenvalue = std::max(lane.trace, preconditioner_.inverse_eigenvalue);
    const double error = iterate_.errors[j] = std::sqrt(square * std::max(inverse_eigenvalue, 1.0));
    const double norm = std::sqrt(iterate_.squared_norms[j]);
    const double target =
        std::max(iterate_.absolute[j], std::max(iterate_.relative[j], kRoundoff) * norm);
    // Before any step nothing is known of the eigenvalues. No graph is so slow that it matters for
    // a residual that is rounding beside the tolerance.
    const bool informed = inverse_eigenvalue > 0 || error <= 0x1p-26 * target;
    if (square <= lane.squares[lane.best_step]) {
      lane.best_step = lane.steps();
      lane.best_error = error;
    }
    if (informed && error <= target) {
      lane.active = false;
      lane.converged = true;
    } else if (lane.is_stuck()) {
      give_up(j);
    } else if (lane.is_slow(error / target, patience)) {
      slow_ = true;
    }
  }

  void give_up(Index j) {
    Lane& lane = lanes_[j];
    lane.active = false;
    if (lane.best_step == lane.steps()) return;
    iterate_.solution.col(j) = lane.best_solution;
    iterate_.residual.col(j) = lane.best_residual;
    iterate_.squared_norms[j] = lane.best_squared_norm;
    iterate_.errors[j] = lane.best_error;
  }

  Preconditioner& preconditioner_;
  Iterate& iterate_;
  std::vector<Lane> lanes_;
  bool slow_ = false;
};

}  // namespace

bool conjugate_gradients(SchurOperator& schur, const NullSpace& null_space,
                         Preconditioner& preconditioner, Index patience, const Execution& execution,
                         Iterate& iterate) {
  NodeTable& residual = iterate.residual;
  NodeTable direction = NodeTable::Zero(residual.rows(), residual.cols());
  NodeTable work(residual.rows(), residual.cols());
  Iteration iteration(preconditioner, iterate);
  for (;;) {
    null_space.remove_from(residual);
    preconditioner.apply(residual, work, execution);
    const Vector shares = iteration.observe(column_products(residual, work), patience);
    if (!iteration.continues()) return iteration.finish();
    add_columns(work, direction, shares, direction);
    schur.multiply(direction, work);
    const Vector lengths = iteration.step_lengths(column_products(direction, work));
    iteration.keep_best();
    add_columns(iterate.solution, direction, lengths, iterate.solution);
    add_columns(residual, work, -lengths, residual);
  }
}

}  // namespace perpend::internal
