// A point within linear inequalities, in the form of the simplex method.
//
// Of the p + m variables, p are *coordinates*, and the m *basic* ones are linear in those. Every
// binding constraint is a coordinate at its bound, so general inequalities look like plain bounds
// to a search. The rates and values are held in two floats, which keeps the constraints exact and
// tells a rate that has cancelled from a small one, in any units.
//
// A rate that only the rounding of the weights leaves is set to 0, so that 0.1 a + 0.3 b and
// a + 3 b never bind as two constraints. Variables off their bounds are then corrected against the
// constraints themselves, and so get the solution for the weights as they are.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "parallel.h"
#include "perpend/inequalities.h"
#include "two_float.h"

namespace perpend::internal {

// The first bound that a move meets, after this multiple of it.
struct Blocking {
  Bound bound;
  double length = 0;
};

class Tableau {
 public:
  // The coefficients start as the coordinates, each as near 0 as its bounds allow. The first
  // `num_typed` rows are the user's, whose weights may have been rounded, as 0.1 is.
  Tableau(Inequalities inequalities, Index num_typed);

  [[nodiscard]] Index num_coordinates() const { return size_of(coordinates_); }
  [[nodiscard]] Index num_variables() const { return size_of(values_); }
  [[nodiscard]] Index variable_at(Index coordinate) const { return coordinates_[coordinate]; }
  [[nodiscard]] std::optional<Index> coordinate_of(Index variable) const;
  [[nodiscard]] const Indices& basic() const { return basic_; }
  // Where a basic variable stands in basic() and rates().
  [[nodiscard]] Index row_of(Index variable) const { return -1 - places_[variable]; }
  // How fast each basic variable changes with each coordinate.
  [[nodiscard]] const Matrix& rates() const { return rates_.high; }

  [[nodiscard]] TwoFloat value(Index variable) const { return values_[variable]; }
  // How far a variable may rise or fall. It is negative beyond the bound.
  [[nodiscard]] double room(Bound bound) const;
  [[nodiscard]] bool is_inside(Index variable) const {
    return room({variable, false}) > 0 && room({variable, true}) > 0;
  }
  // The sum of the absolute terms in a variable's value.
  [[nodiscard]] double terms(Index variable) const;
  // Whether any of the user's rows is a coordinate, and so ties the coefficients together.
  [[nodiscard]] bool ties_coefficients() const;
  // A limit on the steps of any search, far above what one takes unless rounding defeats it.
  [[nodiscard]] Index most_steps() const { return 1000 + (50 * num_variables()); }

  // The change in every variable when some coordinates change by `amounts`.
  void spread(std::span<const Index> coordinates, const Vector& amounts, Vector& changes) const;
  // The derivatives along the coordinates of a function with this gradient in the coefficients.
  [[nodiscard]] Vector reduce(std::span<const TwoFloat> gradient) const;
  // The first bound that less than `limit` times a move meets. The caller has to make that move.
  std::optional<Blocking> first_blocking(const Vector& changes, double limit);

  void move(const Vector& changes, double length);
  void place(Bound bound);
  // Makes a basic variable the coordinate in another's stead. Its rate must not be 0.
  void exchange(Index variable, Index coordinate);
  // Forms the rates again from the constraints, with large pivots. Those that a search takes can
  // cost even two floats all their digits, in mixed units. Coordinates may change their places.
  void rebuild(Checkpoint& checkpoint);
  // Moves leave rounding errors in the basic values, and this removes them. A value that is right
  // to the rounding of its terms stays, since small moves give a tiny one more digits than its sum.
  void correct_basic_values();

  // Whether each bound holds, up to the rounding of the constraints' own numbers.
  [[nodiscard]] bool feasible() const;
  // Runs the simplex method on one broken bound after another, and returns any conflict.
  std::vector<Bound> make_feasible(Checkpoint& checkpoint);

 private:
  [[nodiscard]] double limit(Bound bound) const {
    return bound.upper ? upper_[bound.variable] : lower_[bound.variable];
  }
  double& limit(Bound bound) { return (bound.upper ? upper_ : lower_)[bound.variable]; }
  void start_from_coefficients();
  void recompute_basic_values();
  [[nodiscard]] std::vector<TwoFloat> reduce_by_rates(std::span<const TwoFloat> gradient) const;
  [[nodiscard]] std::vector<TwoFloat> values_on_rows() const;
  [[nodiscard]] bool broken(Bound bound) const;
  [[nodiscard]] std::optional<Index> helpful_coordinate(Bound bound) const;
  Bound break_tie(const Vector& changes);
  std::vector<Bound> mend(Bound bound, Checkpoint& checkpoint);

  Matrix rows_;
  Index num_typed_;
  Vector lower_;
  Vector upper_;
  std::vector<TwoFloat> values_;
  Indices coordinates_;
  Indices basic_;
  Indices places_;  // Each variable's coordinate or, if it is basic, -1 less its row.
  TwoFloatMatrix rates_;
  Matrix errors_;                  // A running bound on the error in each rate.
  bool dropped_rounding_ = false;  // Some rate was set to 0 that rounded weights had left.
  // At a degenerate corner, the infinitesimal room that each variable at a bound is given.
  Vector clearances_;
};

}  // namespace perpend::internal
