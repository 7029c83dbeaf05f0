// Solves a tall design from one pass over its rows, which sums the Gram matrix in two floats.
//
// The sums answer the later passes wherever a bound on their error allows, and the rows answer the
// rest. A sample decides only whether to form the sums, so one that misleads costs time alone.
#pragma once

#include <memory>
#include <optional>

#include "perpend/solve.h"
#include "sums/two_float_gram.h"

namespace perpend::internal {

class SinglePass {
 public:
  // Null if the ordinary passes are likely to be faster. The arguments must outlive the result.
  static std::unique_ptr<SinglePass> if_faster(const Data& data, const Options& options,
                                               const Execution& execution);

  SinglePass(TwoFloatGram gram, const Data& data, const Execution& execution);
  SinglePass(const SinglePass&) = delete;
  SinglePass& operator=(const SinglePass&) = delete;

  // The rows, with their factoring passes answered from the sums if those are accurate enough.
  [[nodiscard]] RowSource rows() const;

  // The sums alone. What they answer has the errors below.
  [[nodiscard]] const RowSource& sums() const { return sums_; }
  [[nodiscard]] std::uint64_t fingerprint() const { return gram_.fingerprint; }

  // Whether the sums are accurate enough to check the model's basis. The bounds below need that.
  [[nodiscard]] bool can_check(const ScaledModel& model) const;

  // A bound on the error of Z'WZ.
  [[nodiscard]] double basis_error(const ScaledModel& model) const;

  // Bounds for each target, in scaled units.
  struct FitErrors {
    Matrix coef;     // On the error in each coefficient.
    Vector fits;     // On the weighted norm of the error in the fitted values.
    Vector squares;  // On the error in the residual sum of squares.
  };
  [[nodiscard]] FitErrors fit_errors(const ScaledModel& model, const Vector& unit_errors) const;

 private:
  [[nodiscard]] bool has_scales_of(const ScaledModel& model) const;
  [[nodiscard]] Vector summed_norms(const ScaledModel& model) const;
  [[nodiscard]] double amplification(const Matrix& summed_basis, const ScaledModel& model) const;
  [[nodiscard]] std::optional<PassResult> factor(const Pass& pass, const ScaledModel& model) const;

  TwoFloatGram gram_;
  RowSource sums_;
  RowSource rows_;
  const Execution& execution_;
};

}  // namespace perpend::internal
