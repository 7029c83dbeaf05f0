#include "solver/svd.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>
#include <span>

#include "fixtures.h"

namespace perpend::testing {
namespace {

using internal::singular_values_of;

PERPEND_ON_EVERY_INSTRUCTION_SET(Svd);

// Orthonormal columns with exact entries. `rows` is a power of 4.
Matrix hadamard(Index rows, Index columns) {
  return Matrix::NullaryExpr(rows, columns, [&](Index i, Index j) {
    const int sign = std::popcount(static_cast<unsigned>(i & j)) % 2 == 0 ? 1 : -1;
    return sign / std::sqrt(static_cast<double>(rows));
  });
}

double relative_error(const Vector& found, Vector expected) {
  std::ranges::sort(std::span(expected.data(), expected.size()), std::greater<>());
  return largest((found - expected).cwiseQuotient(expected));
}

TEST_P(Svd, MatchesTheFormulaForCumulativeSums) {
  for (const Index size : {1, 2, 6, 7, 8, 9, 33, 47, 130}) {
    const Matrix sums = Matrix::Ones(size, size).triangularView<Eigen::Upper>();
    const Vector expected = Vector::NullaryExpr(size, [&](Index k) {
      const double share = static_cast<double>((2 * k) + 1) / static_cast<double>((4 * size) + 2);
      return 0.5 / std::sin(share * std::numbers::pi);
    });
    for (const double unit : {1.0, 0x1p-1000, 0x1p1000}) {
      const Vector found = singular_values_of(unit * sums, size, {});
      EXPECT_LT(relative_error(found, unit * expected), 1e-13) << size << " columns of " << unit;
    }
  }
}

// The products are exact, so these are the singular values, each repeated many times.
TEST_P(Svd, FindsRepeatedValuesOfTallWideAndDeficientMatrices) {
  for (const Index rank : {40, 64}) {
    const Vector values = integers(rank, 1, 2).array() + 3;
    const Matrix tall = hadamard(256, rank) * values.asDiagonal() * hadamard(64, rank).transpose();
    EXPECT_LT(relative_error(singular_values_of(tall, rank, {}), values), 1e-14);
    EXPECT_LT(relative_error(singular_values_of(tall.transpose(), rank, {}), values), 1e-14);
  }
  EXPECT_LT(relative_error(singular_values_of(Matrix::Identity(40, 40), 40, {}), Vector::Ones(40)),
            4 * kRoundoff);
}

TEST_P(Svd, KeepsSmallValuesWhenRowsOrColumnsAreGraded) {
  for (const int limit : {4, 8, 30, 450}) {
    const Vector values = integers(64, 1, limit).unaryExpr([](double k) { return std::exp2(k); });
    const Matrix graded = hadamard(64, 64) * values.asDiagonal();
    EXPECT_LT(relative_error(singular_values_of(graded, 64, {}), values), 1e-12) << limit;
    EXPECT_LT(relative_error(singular_values_of(graded.transpose(), 64, {}), values), 1e-12)
        << limit;
  }
}

// The inverse of cumulative sums is differences, exactly, so the values of the two are reciprocal.
TEST_P(Svd, GivesReciprocalValuesForAGradedInverse) {
  constexpr Index kSize = 45;
  const Vector units = integers(kSize, 1, 100).unaryExpr([](double k) { return std::exp2(k); });
  const Matrix sums = Matrix::Ones(kSize, kSize).triangularView<Eigen::Upper>();
  Matrix differences = Matrix::Identity(kSize, kSize);
  differences.diagonal(1).setConstant(-1);
  const Vector values = singular_values_of(sums * units.asDiagonal(), kSize, {});
  const Vector inverse =
      singular_values_of(units.cwiseInverse().asDiagonal() * differences, kSize, {});
  EXPECT_LT(relative_error(values, inverse.cwiseInverse()), 1e-13);
}

TEST_P(Svd, IsInfiniteAfterAnOverflow) {
  Matrix matrix = integers(9, 9);
  matrix(0, 0) = INFINITY;
  EXPECT_EQ(singular_values_of(matrix, 9, {}), Vector::Constant(9, INFINITY));
}

TEST_P(Svd, StopsAtAnyCheckpoint) {
  struct Interrupt : std::exception {};
  Matrix matrix = integers(50, 40);
  matrix.col(0) *= 1e6;
  int polls = 0;
  singular_values_of(matrix, 40, {1, [&] { ++polls; }});
  ASSERT_GT(polls, 4 * 40);
  for (int stop = 0; stop < polls; stop += 37) {
    int count = 0;
    const Execution execution{1, [&] {
                                if (count++ == stop) throw Interrupt();
                              }};
    EXPECT_THROW(singular_values_of(matrix, 40, execution), Interrupt);
  }
}

}  // namespace
}  // namespace perpend::testing
