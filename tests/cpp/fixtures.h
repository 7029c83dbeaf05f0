#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "perpend/execution.h"
#include "perpend/matrix.h"

namespace perpend::testing {

// Runs each test on every set of kernels that this processor has.
class EveryInstructionSet : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { use_instruction_set(GetParam()); }
  void TearDown() override { use_instruction_set(instruction_sets().back()); }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define PERPEND_ON_EVERY_INSTRUCTION_SET(Suite)                              \
  class Suite : public ::perpend::testing::EveryInstructionSet {};           \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(instruction_sets()), \
                           [](const auto& each) { return each.param; })
// NOLINTEND(bugprone-macro-parentheses)

// Whole numbers from -limit to limit, whose products are exact in any order.
inline Matrix integers(Index rows, Index columns, int limit = 50, unsigned seed = 0) {
  std::mt19937 engine(seed + static_cast<unsigned>((rows * 131) + columns));
  Matrix values(rows, columns);
  for (double& value : values.reshaped()) {
    value = static_cast<int>(engine() % ((2 * limit) + 1)) - limit;
  }
  return values;
}

// A problem whose solution is exactly `coef`, although its residuals are large: every row comes
// twice, once with its residual added and once with it taken away.
struct Planted {
  Matrix design;
  Matrix responses;
  Matrix coef;
  Matrix residuals;

  Planted(const Matrix& half, Index num_responses, bool intercept) {
    const Matrix noise = integers(half.rows(), num_responses, 1000, 1);
    design = half.replicate(2, 1);
    residuals.resize(design.rows(), num_responses);
    residuals << noise, -noise;
    coef = integers(half.cols() + (intercept ? 1 : 0), num_responses, 9, 2);
    responses = design * coef.bottomRows(half.cols()) + residuals;
    if (intercept) responses.rowwise() += coef.row(0);
  }
};

inline double largest(const Matrix& values) { return values.lpNorm<Eigen::Infinity>(); }

}  // namespace perpend::testing
