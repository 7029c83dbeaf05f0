// Dense linear algebra on the columns of a Data, by the same kernels as the fits.
#pragma once

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend {

// A copy of all the columns, neither scaled nor weighted. Throws BadValue.
Matrix design(const Data& data, const Execution& execution = {});

// Throws BadValue for the first cell that is not finite, or is a negative weight.
void check_values(const Data& data, const Execution& execution = {});

// The R of a QR factorization of the columns, with a row for each predictor. Throws BadValue.
Matrix triangle(const Data& data, const Execution& execution = {});

// The columns of `left` times `right`, to about 32 digits. `left` must have no selection.
TwoFloatMatrix long_product(const Data& left, const Matrix& right, const Execution& execution = {});

}  // namespace perpend
