// Besides these, the library throws std::invalid_argument for shapes or options that do not fit
// together, and std::bad_alloc. It never aborts. Lost rank is an outcome, not an error.
#pragma once

#include <stdexcept>
#include <string>

#include "perpend/column.h"

namespace perpend {

// The first cell, in row order, that is NaN or infinite, or is a negative weight. `row` is a
// position in the caller's arrays. `column` counts Data::columns, then the weights, and then the
// slopes of the effect sets.
class BadValue : public std::invalid_argument {
 public:
  BadValue(Index bad_row, Index bad_column)
      : std::invalid_argument("unusable value in row " + std::to_string(bad_row) + ", column " +
                              std::to_string(bad_column)),
        row(bad_row),
        column(bad_column) {}

  Index row;
  Index column;
};

// Two passes over the same source read different values.
class DataChanged : public std::invalid_argument {
 public:
  DataChanged() : std::invalid_argument("the data changed while they were being fitted") {}
};

class CoefficientOutOfRange : public std::range_error {
 public:
  CoefficientOutOfRange()
      : std::range_error("a coefficient is beyond the range of float64: rescale the data") {}
};

// The projection on absorbed effects could not be made accurate enough. The message says why.
class NotConverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace perpend
