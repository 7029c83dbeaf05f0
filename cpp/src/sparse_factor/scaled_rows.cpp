#include "sparse_factor/scaled_rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sums/three_float.h"

namespace perpend::internal {
namespace {

constexpr int kNoExponent = -10000;  // Below that of any weighted value.

// Adds a product to a sum, more cheaply than `+`. The lower parts are left to grow.
[[gnu::always_inline]] inline void add_product(ThreeFloat& sum, ThreeFloat a, double b) {
  const TwoFloat first = TwoFloat{a.high} * b;
  const TwoFloat second = TwoFloat{a.middle, a.low} * b;
  const TwoFloat highs = exact_sum(sum.high, first.high);
  const TwoFloat lows = exact_sum(first.low, second.high);
  const TwoFloat carried = exact_sum(highs.low, lows.high);
  const TwoFloat middles = exact_sum(sum.middle, carried.high);
  sum = {highs.high, middles.high,
         sum.low + ((middles.low + carried.low) + (lows.low + second.low))};
}

ThreeFloat residual_of(double response, std::span<const std::int32_t> columns, const double* values,
                       const TwoFloatList& coef, std::span<const double> tails = {}) {
  ThreeFloat sum{response};
  for (const std::int32_t column : columns) {
    const double tail = tails.empty() ? 0 : tails[column];
    add_product(sum, {coef[column].high, coef[column].low, tail}, -*values++);
  }
  return normalized(sum);
}

void widen(int& greatest, double value, int row_exponent) {
  if (value != 0) greatest = std::max(greatest, std::ilogb(value) + row_exponent);
}

}  // namespace

Compressed Compressed::transposed(Index width) const {
  Compressed result{Indices(width + 1), std::vector<std::int32_t>(places.size()),
                    std::vector<double>(places.size())};
  for (const std::int32_t place : places) ++result.starts[place];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  for (Index line = size() - 1; line >= 0; --line) {
    for (Index k = starts[line]; k < starts[line + 1]; ++k) {
      const Index to = --result.starts[places[k]];
      result.places[to] = static_cast<std::int32_t>(line);
      result.values[to] = values[k];
    }
  }
  return result;
}

ScaledRows::ScaledRows(const SparseProblem& problem, const Vector& row_weights,
                       Checkpoint& checkpoint)
    : norms(Vector::Zero(problem.num_columns)),
      column_exponents(problem.num_columns, kNoExponent),
      response_exponents(problem.responses.cols(), kNoExponent) {
  const Index num_rows = problem.num_rows();
  const Index num_responses = problem.responses.cols();
  const auto for_used_rows = [&](const auto& visit) {
    for (Index row = 0; row < num_rows; ++row) {
      if (row % 4096 == 0) checkpoint.check();
      const double weight = row_weights[row];
      if (weight > 0) visit(row, weight, std::ilogb(weight) / 2);
    }
  };
  for_used_rows([&](Index row, double weight, int exponent) {
    weights.push_back(std::ldexp(weight, -2 * exponent));
    for (Index k = problem.starts[row]; k < problem.starts[row + 1]; ++k) {
      widen(column_exponents[problem.columns[k]], problem.values[k], exponent);
    }
    for (Index k = 0; k < num_responses; ++k) {
      widen(response_exponents[k], problem.responses(row, k), exponent);
    }
  });
  std::ranges::replace(column_exponents, kNoExponent, 0);
  std::ranges::replace(response_exponents, kNoExponent, 0);

  responses.resize(size_of(weights), num_responses);
  rows.places.reserve(problem.values.size());
  rows.values.reserve(problem.values.size());
  for_used_rows([&](Index row, double /*weight*/, int exponent) {
    const Index used = rows.size();
    for (Index k = problem.starts[row]; k < problem.starts[row + 1]; ++k) {
      const std::int32_t column = problem.columns[k];
      const double value = std::ldexp(problem.values[k], exponent - column_exponents[column]);
      if (value == 0) continue;
      rows.places.push_back(column);
      rows.values.push_back(value);
      norms[column] += weights[used] * value * value;
    }
    rows.starts.push_back(size_of(rows.places));
    for (Index k = 0; k < num_responses; ++k) {
      responses(used, k) = std::ldexp(problem.responses(row, k), exponent - response_exponents[k]);
    }
  });
  norms = norms.cwiseSqrt();
}

Gradient gradient_at(const TwoFloatList& coef, std::span<const double> response,
                     const ScaledRows& scaled, Checkpoint& checkpoint,
                     std::span<const double> tails) {
  const Compressed& rows = scaled.rows;
  std::vector<ThreeFloat> sums(coef.size());
  std::vector<std::uint8_t> counts(coef.size());
  TwoFloat square;
  double square_of_terms = 0;
  for (Index row = 0; row < rows.size(); ++row) {
    if (row % 1024 == 0) checkpoint.check();
    const Index first = rows.starts[row];
    const auto columns = std::span(rows.places).subspan(first, rows.starts[row + 1] - first);
    const double* values = rows.values.data() + first;
    const double target = response.empty() ? 0 : response[row];
    const ThreeFloat residual = residual_of(target, columns, values, coef, tails);
    const double weight = scaled.weights[row];
    const ThreeFloat weighted = weight == 1 ? residual : residual * weight;
    accumulate(square, weighted.high * residual.high);
    double terms = std::abs(target);
    for (const std::int32_t column : columns) {
      terms += std::abs(*values * coef[column].high);
      add_product(sums[column], weighted, *values++);
      // The lower parts of a long column's sum would otherwise grow until they lose digits.
      if (++counts[column] % 16 == 0) sums[column] = normalized(sums[column]);
    }
    square_of_terms += weight * terms * terms;
  }
  Gradient result{TwoFloatList(coef.size()), rounded(square), std::sqrt(square_of_terms)};
  std::ranges::transform(sums, result.values.begin(), [](ThreeFloat sum) {
    sum = normalized(sum);
    return TwoFloat{sum.high, sum.middle};
  });
  return result;
}

void write_residuals(const SparseProblem& problem, const ScaledRows& scaled, Index k,
                     const TwoFloatList& coef, Matrix& residuals, Checkpoint& checkpoint) {
  const int exponent = scaled.response_exponents[k];
  std::vector<double> values;
  for (Index row = 0; row < problem.num_rows(); ++row) {
    if (row % 1024 == 0) checkpoint.check();
    const Index first = problem.starts[row];
    const auto columns = std::span(problem.columns).subspan(first, problem.starts[row + 1] - first);
    values.clear();
    for (const std::int32_t column : columns) {
      values.push_back(
          std::ldexp(problem.values[first + size_of(values)], -scaled.column_exponents[column]));
    }
    const double target = std::ldexp(problem.responses(row, k), -exponent);
    residuals(row, k) =
        std::ldexp(residual_of(target, columns, values.data(), coef).high, exponent);
  }
}

}  // namespace perpend::internal
