// Results with an entry for every row, on the fitted rows or on new ones.
#pragma once

#include <cstdint>

#include "perpend/data.h"
#include "perpend/execution.h"
#include "perpend/model.h"

namespace perpend {

// The outputs of evaluate(). Each pointer that is set receives a column-major matrix of
// Data::num_rows rows.
struct RowResults {
  double* fitted = nullptr;     // A column for each target, in the caller's units.
  double* residuals = nullptr;  // Likewise. Only these need the data to have responses.
  double* leverage = nullptr;   // |z|² times the scaled weight, if the data have weights.
  double* whitened = nullptr;   // z, with OrthonormalBasis::dimension() columns.
  double* within = nullptr;  // The predictors less their absorbed effects, in the caller's units.
  bool fingerprint = true;
};

// Returns the fingerprint of the data, or 0 if none is asked for. A row with a value that is not
// finite, or with a code outside its set, gets results that are not finite.
//
// Absorbed effects count in the fitted values and the leverage. Data that have responses are taken
// to be fitted rows, where a singleton has residuals and within parts of exactly zero.
std::uint64_t evaluate(const ScaledModel& model, const Data& data, const RowResults& results,
                       const Execution& execution = {});

// A hash of every value and its place. It equals Solution::fingerprint for the same data.
std::uint64_t fingerprint(const Data& data, const Execution& execution = {});

}  // namespace perpend
