// The active-set search for one response, on a small factor of the design.
//
// With bounds alone it is the method of Lawson and Hanson (1974), as Stark and Parker (1995) extend
// it. Other constraints become bounds on the coordinates of a Tableau, as in the reduced-gradient
// method. The search is driven by a gradient and not by a residual, so that an exact gradient from
// the rows can restart it. That refines the solution, and corrects any choice that rounding
// spoiled.
//
// *Slopes* are the derivatives of minus half the sum of squares along the coordinates.
#pragma once

#include <span>
#include <vector>

#include "inequalities/free_columns.h"
#include "inequalities/tableau.h"

namespace perpend::internal {

// The design, in scaled units. Vectors have an entry for each variable of the Tableau.
struct DesignFactor {
  Matrix columns;        // A short matrix with the Gram matrix of the shifted predictors.
  Indices variables;     // The variable that multiplies each of those columns.
  Vector shifted_norms;  // The norm of the column that each variable multiplies, or 0.
  Vector norms;          // The same for the unshifted predictors, which the rank rule uses.
  Indices preference;    // All variables. Of dependent columns, those that come first are used.
  Method route = Method::qr;
  double basis_error = 0;  // What a correction of the factor left, if it had one.
  double rank_tolerance = kDefaultRankTolerance;
};

// A bound on the error in the slope along a direction.
struct SlopeNoise {
  double per_term = 0;  // For each unit of the terms by which the direction changes the fit.
  double per_fit = 0;   // For each unit of the change that is left once those have cancelled.
};

// What one search did.
struct Descent {
  bool changed_set = false;
  bool doubtful = false;  // Noise hides the sign of the slope at some bound.
  double length = 0;      // The norm of the change in the fit.
  double gain = 0;        // The fall in the sum of squares.
};

// How errors in the fit reach the variables, while the free set stays as it is.
struct FaceSensitivity {
  Matrix loadings;  // How each variable changes along orthonormal directions of the fit.
  Vector unit_errors;
  double condition = 0;
  double amplification = 0;  // As in Sensitivity.
};

class ActiveSet {
 public:
  // `tableau` must be feasible, and `design` must outlive the search.
  ActiveSet(const DesignFactor& design, Tableau tableau, Checkpoint& checkpoint);

  [[nodiscard]] const Tableau& tableau() const { return tableau_; }

  // Moves to the optimum of the quadratic that has this gradient in the coefficients now.
  Descent descend(std::span<const TwoFloat> gradient, SlopeNoise noise, Checkpoint& checkpoint);

  [[nodiscard]] FaceSensitivity sensitivity(const Execution& execution) const;
  // Whether a variable is a coordinate that presses on its bound, given the norm of the residuals.
  [[nodiscard]] bool is_firm(Index variable, double residual_norm) const;
  [[nodiscard]] bool is_idle(Index variable) const;

 private:
  enum class Verdict : std::uint8_t { untried, useful, dependent, noise };

  void refactor(Checkpoint& checkpoint);
  bool rebalance(Checkpoint& checkpoint);
  [[nodiscard]] double sum_of_terms(Index coordinate, const Vector& norms) const;
  void measure_terms();
  [[nodiscard]] double slope_noise(Index coordinate) const;
  // The sum of the norms of the terms of a move of the free coordinates.
  [[nodiscard]] double free_terms(const Vector& amounts) const;
  Verdict judge(Index coordinate);
  bool release_inside(Checkpoint& checkpoint);
  bool release_steepest(Checkpoint& checkpoint);
  std::optional<Blocking> step(Descent& descent);
  void fix(Bound bound);

  const DesignFactor& design_;
  Tableau tableau_;
  FreeColumns columns_;  // How each coordinate changes the fit.
  Vector terms_;         // The sum of the norms of the terms in each of those columns.
  bool stale_ = false;   // Exchanges have added rounding errors to the columns.
  Vector slopes_;
  SlopeNoise noise_;
  std::vector<Verdict> verdicts_;
  Vector fit_change_;  // These three are workspace.
  Vector amounts_;
  Vector changes_;
};

}  // namespace perpend::internal
