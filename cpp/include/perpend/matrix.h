#pragma once

#include <Eigen/Core>
#include <limits>
#include <vector>

#include "perpend/column.h"

namespace perpend {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using Indices = std::vector<Index>;
using IndexVector = Eigen::Matrix<Index, Eigen::Dynamic, 1>;

// The unevaluated sum high + low, which carries about 32 digits.
struct TwoFloatMatrix {
  Matrix high;
  Matrix low;
};

// The largest relative error of one rounding.
inline constexpr double kRoundoff = 0x1p-53;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

template <class Container>
Index size_of(const Container& container) {
  return static_cast<Index>(container.size());
}

}  // namespace perpend
