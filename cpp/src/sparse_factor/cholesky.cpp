#include "sparse_factor/cholesky.h"

#include <algorithm>
#include <utility>

#include "sparse_factor/polled_llt.h"

namespace perpend::internal {
namespace {

template <class Value>
class EigenFactor final : public SparseFactor {
 public:
  EigenFactor(const OrderedGram& gram, Omitted omitted, double shift, Checkpoint& checkpoint)
      : order_(gram.order), omitted_(std::move(omitted)) {
    const Index size = size_of(order_);
    Sparse matrix(size, size);
    matrix.resizeNonZeros(size_of(gram.rows));
    std::ranges::copy(gram.starts, matrix.outerIndexPtr());
    std::ranges::copy(gram.rows, matrix.innerIndexPtr());
    Number* const values = matrix.valuePtr();
    for (Index step = 0; step < size; ++step) {
      const Index diagonal = gram.starts[step + 1] - 1;
      for (Index k = gram.starts[step]; k < diagonal; ++k) {
        values[k] =
            is_omitted(step) || is_omitted(gram.rows[k]) ? 0 : Number::nearest(gram.values[k]);
      }
      const TwoFloat value = gram.values[diagonal];
      values[diagonal] = is_omitted(step) ? 1 : Number::nearest(value + (value * shift));
    }
    factor_polled(matrix, checkpoint, llt_);
  }

  [[nodiscard]] bool is_definite() const { return llt_.info() == Eigen::Success; }

  [[nodiscard]] Vector whiten(const TwoFloatList& gradient) const override {
    Numbers numbers(size_of(order_));
    for (Index step = 0; step < numbers.size(); ++step) {
      numbers[step] = is_omitted(step) ? 0 : Number::nearest(gradient[order_[step]]);
    }
    llt_.matrixL().solveInPlace(numbers);
    Vector result(numbers.size());
    for (Index step = 0; step < numbers.size(); ++step) {
      result[order_[step]] = numbers[step].parts().high;
    }
    return result;
  }

  [[nodiscard]] TwoFloatList coefficients(const Vector& whitened) const override {
    Numbers numbers(size_of(order_));
    for (Index step = 0; step < numbers.size(); ++step) {
      numbers[step] = is_omitted(step) ? 0 : whitened[order_[step]];
    }
    substitute_back(numbers);
    TwoFloatList result(order_.size());
    for (Index step = 0; step < numbers.size(); ++step) {
      result[order_[step]] = numbers[step].parts();
    }
    return result;
  }

 private:
  using Number = Polled<Value>;
  using Numbers = Eigen::Matrix<Number, Eigen::Dynamic, 1>;
  using Sparse = Eigen::SparseMatrix<Number>;

  [[nodiscard]] bool is_omitted(Index step) const { return omitted_[order_[step]]; }

  // Eigen's own loop waits for each addition to its running sum, so this one adds four terms at
  // once.
  void substitute_back(Numbers& numbers) const {
    const Sparse& lower = llt_.matrixL().nestedExpression();
    const Number* const values = lower.valuePtr();
    const auto term = [&](Index k) { return values[k] * numbers[lower.innerIndexPtr()[k]]; };
    for (Index step = numbers.size() - 1; step >= 0; --step) {
      const Index diagonal = lower.outerIndexPtr()[step];
      const Index end = lower.outerIndexPtr()[step + 1];
      Number sum;
      Index k = diagonal + 1;
      for (; k + 4 <= end; k += 4) sum += (term(k) + term(k + 1)) + (term(k + 2) + term(k + 3));
      for (; k < end; ++k) sum += term(k);
      numbers[step] = (numbers[step] - sum) / values[diagonal];
    }
  }

  std::span<const std::int32_t> order_;
  Omitted omitted_;
  PolledLLT<Value> llt_;
};

// A larger shift slows refinement, so it is kept for factors whose long sums round more.
template <class Value>
std::unique_ptr<SparseFactor> definite_factor(const OrderedGram& gram, const Omitted& omitted,
                                              double roundoff, Checkpoint& checkpoint) {
  for (const double shift : {16 * roundoff, 4096 * roundoff}) {
    auto factor = std::make_unique<EigenFactor<Value>>(gram, omitted, shift, checkpoint);
    if (factor->is_definite()) return factor;
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<SparseFactor> factor_gram(const OrderedGram& gram, const Omitted& omitted,
                                          int floats, Checkpoint& checkpoint) {
  return floats == 1 ? definite_factor<double>(gram, omitted, kRoundoff, checkpoint)
                     : definite_factor<TwoFloat>(gram, omitted, kRoundoff * kRoundoff, checkpoint);
}

}  // namespace perpend::internal
