// Forms long sums from rows, and merges them.
#include "perpend/long_sums.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/reducer.h"
#include "sums/three_float.h"

namespace perpend {

using namespace internal;  // NOLINT(google-build-using-namespace)

namespace {

// Between these, a column's squared norm leaves room for all three floats of its products.
constexpr double kLeastSquare = 0x1p-400;
constexpr double kGreatestSquare = 0x1p400;

// The work of adding a product in three floats, in the products of kernels.h.
constexpr double kLongProductCost = 12;

// Each has a square matrix, or an empty one as in LongSums.
struct LongProducts : PassTotals {
  ThreeFloatMatrix weighted;
  ThreeFloatMatrix unweighted;
  bool has_blocks = false;
};

// The arrays do not overlap, and saying so lets the compiler use vectors.
void add_column(Index count, TwoFloats leading, const double* last, double* __restrict high,
                double* __restrict middle, double* __restrict low) {
  for (Index i = 0; i < count; ++i) {
    const ThreeFloat sum = ThreeFloat{high[i], middle[i], low[i]} +
                           ThreeFloat{leading.high[i], leading.low[i], last[i]};
    high[i] = sum.high;
    middle[i] = sum.middle;
    low[i] = sum.low;
  }
}

void add_upper(const ThreeFloatMatrix& terms, ThreeFloatMatrix& sums) {
  for (Index j = 0; j < sums.high.cols(); ++j) {
    add_column(j + 1, {terms.high.col(j).data(), terms.middle.col(j).data()},
               terms.low.col(j).data(), &sums.high(0, j), &sums.middle(0, j), &sums.low(0, j));
  }
}

struct LongProductsPass {
  using Result = LongProducts;

  static void combine(Result& earlier, const Result& later, const Execution& /*execution*/) {
    add_upper(later.weighted, earlier.weighted);
    add_upper(later.unweighted, earlier.unweighted);
  }
};

// A block's sums start from zero, so that their rounding is a share of them and not of the totals.
void add_products(Block& block, const double* weights, bool is_first, ThreeFloatMatrix& totals) {
  const Index columns = totals.high.cols();
  Matrix sums(padded(columns), 3);
  for (Index j = 0; j < columns; ++j) {
    TwoFloats column{block.columns(j, 1).data, nullptr};
    if (weights != nullptr) {
      double* const high = block.scratch(0, 1).data;
      double* const low = block.scratch(1, 1).data;
      std::copy_n(column.high, block.rows(), high);
      std::fill_n(low, block.rows(), 0);
      kernels().weigh_residuals(block.rows(), weights, high, low);
      column = {high, low};
    }
    sums.setZero();
    kernels().correlate(block.rows(), as_input(block.columns(0, j + 1)), column, true,
                        {&sums(0, 0), &sums(0, 1), &sums(0, 2)}, block.ahead());
    if (is_first) {
      for (Index i = 0; i <= j; ++i) assign(totals, i, j, {sums(i, 0), sums(i, 1), sums(i, 2)});
    } else {
      add_column(j + 1, {&sums(0, 0), &sums(0, 1)}, &sums(0, 2), &totals.high(0, j),
                 &totals.middle(0, j), &totals.low(0, j));
    }
  }
}

// An unusable value or weight leaves a sum that is not finite.
LongProducts products_of(const Data& data, const ScaledModel& model, const Execution& execution) {
  const Index columns = data.shape.num_columns();
  const Index unweighted = data.weights ? columns : 0;
  const auto entries = static_cast<double>((columns + unweighted) * (columns + 1)) / 2;
  const Workload work{.plan = {.weighting = Weighting::indicator,
                               .scratch_columns = 2,
                               .block_rows = std::min(cache_block_rows(columns), kMostFactoredRows),
                               .products_per_row = kLongProductCost * entries}};
  return reduce(
      LongProductsPass{}, model, data, execution, work,
      [&] {
        return LongProducts{
            {}, three_float_zeros(columns, columns), three_float_zeros(unweighted, unweighted)};
      },
      [&](Block& block, LongProducts& sums) {
        const bool is_first = !std::exchange(sums.has_blocks, true);
        add_products(block, block.weights(), is_first, sums.weighted);
        if (block.weights() == nullptr) return;
        add_products(block, nullptr, is_first, sums.unweighted);
        if (std::isnan(Eigen::Map<Vector>(block.root_weights(), block.count()).sum())) {
          sums.weighted.high(0, 0) = kNaN;
        }
      });
}

bool is_in_range(const LongProducts& sums, Index j) {
  const auto fits = [&](const Matrix& high) {
    return high.size() == 0 || (high(j, j) >= kLeastSquare && high(j, j) <= kGreatestSquare);
  };
  return fits(sums.weighted.high) && fits(sums.unweighted.high);
}

// The exponent of `size`, within the range where its negative is also that of a double.
int exponent_of(double size) { return size > 0 ? std::clamp(std::ilogb(size), -1022, 1022) : 0; }

// The factors that restate a Gram matrix's columns in greater exponents.
Vector factors_for(const LongGram& gram, const IndexVector& exponents) {
  return (gram.exponents - exponents).unaryExpr([](Index difference) {
    return std::ldexp(1.0, static_cast<int>(std::min<Index>(difference, 0)));
  });
}

void add(const LongGram& terms, LongGram& sums) {
  if (terms.exponents == sums.exponents) {
    add_upper(terms.products, sums.products);
    return;
  }
  IndexVector exponents = sums.exponents.cwiseMax(terms.exponents);
  for (Index j = 0; j < sums.size(); ++j) {
    // A column of zeros has no exponent of its own.
    if (terms.products.high(j, j) == 0) exponents[j] = sums.exponents[j];
    if (sums.products.high(j, j) == 0) exponents[j] = terms.exponents[j];
  }
  const Vector own = factors_for(sums, exponents);
  const Vector other = factors_for(terms, exponents);
  for (Index j = 0; j < sums.size(); ++j) {
    for (Index i = 0; i <= j; ++i) {
      assign(sums.products, i, j,
             scaled(entry(sums.products, i, j), own[i] * own[j]) +
                 scaled(entry(terms.products, i, j), other[i] * other[j]));
    }
  }
  sums.exponents = std::move(exponents);
}

LongGram permuted(const LongGram& gram, const Indices& order) {
  const auto source = [&](Index j) { return j < size_of(order) ? order[j] : j; };
  LongGram result = gram;
  for (Index j = 0; j < gram.size(); ++j) {
    result.exponents[j] = gram.exponents[source(j)];
    for (Index i = 0; i <= j; ++i) {
      const auto [row, column] = std::minmax({source(i), source(j)});
      assign(result.products, i, j, entry(gram.products, row, column));
    }
  }
  return result;
}

bool is_well_formed(const LongGram& gram) {
  constexpr Index kMostExponent = 4096;
  const auto is_square = [&](const Matrix& part) {
    return part.rows() == gram.size() && part.cols() == gram.size();
  };
  const auto exponents = gram.exponents.array();
  return is_square(gram.products.high) && is_square(gram.products.middle) &&
         is_square(gram.products.low) &&
         (exponents >= -kMostExponent && exponents <= kMostExponent).all();
}

}  // namespace

void validate(const LongSums& sums) {
  const Index columns = sums.shape.num_columns();
  require(sums.shape.num_predictors > 0 && sums.shape.num_responses >= 0 &&
              sums.weighted.size() == columns && sums.gram(true).size() == columns &&
              is_well_formed(sums.weighted) && is_well_formed(sums.unweighted),
          "the sums are malformed");
}

LongSums long_sums(const Data& data, const Execution& execution) {
  validate(data);
  require(data.shape.num_predictors > 0, "there are no predictors");
  require(data.effect_sets.empty(), "absorbed effects need rows that can be read again");
  const Index columns = data.shape.num_columns();
  ScaledModel model = unscaled_model(columns);
  LongProducts sums = products_of(data, model, execution);
  IndexVector exponents = IndexVector::Zero(columns);
  int weight_exponent = 0;

  // Most columns need no scale. The ranges tell a column of zeros from one that has underflowed.
  const auto all_columns = [&](const auto& holds) {
    Index j = 0;
    while (j < columns && holds(j)) ++j;
    return j == columns;
  };
  if (!all_columns([&](Index j) { return is_in_range(sums, j); })) {
    const ColumnRanges ranges = run_pass(RangePass{}, {}, data, execution);
    const Vector sizes = ranges.greatest.cwiseMax(-ranges.least);
    if (!all_columns([&](Index j) { return is_in_range(sums, j) || !(sizes[j] > 0); })) {
      for (Index j = 0; j < columns; ++j) {
        exponents[j] = exponent_of(sizes[j]);
        model.scaling.scale[j] = std::ldexp(1.0, -exponent_of(sizes[j]));
      }
      weight_exponent = exponent_of(std::sqrt(ranges.weight_totals.greatest));
      model.scaling.root_weight_scale = std::ldexp(1.0, -weight_exponent);
      sums = products_of(data, model, execution);
    }
    if (!sums.weighted.high.allFinite()) throw DataChanged();
  }
  return {data.shape,
          {std::move(sums.weighted), exponents.array() + weight_exponent},
          {std::move(sums.unweighted), data.weights ? exponents : IndexVector()},
          sums.weight_totals};
}

LongSums merge(LongSums earlier, const LongSums& later) {
  validate(earlier);
  validate(later);
  require(earlier.shape == later.shape, "the sums have different columns");
  if (earlier.unweighted.size() == 0 && later.unweighted.size() > 0) {
    earlier.unweighted = earlier.weighted;
  }
  if (earlier.unweighted.size() > 0) add(later.gram(true), earlier.unweighted);
  add(later.weighted, earlier.weighted);
  earlier.weight_totals += later.weight_totals;
  return earlier;
}

LongSums reordered(const LongSums& sums, const Indices& order) {
  validate(sums);
  const Index p = sums.shape.num_predictors;
  Indices sorted = order;
  std::ranges::sort(sorted);
  require(size_of(sorted) == p && sorted.front() == 0 && sorted.back() == p - 1 &&
              std::ranges::adjacent_find(sorted) == sorted.end() &&
              (!sums.shape.intercept || order[0] == 0),
          "the order must name each predictor once, and an intercept first");
  return {sums.shape, permuted(sums.weighted, order), permuted(sums.unweighted, order),
          sums.weight_totals};
}

}  // namespace perpend
