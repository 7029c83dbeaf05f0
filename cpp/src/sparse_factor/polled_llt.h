// Eigen's SimplicialLLT has no hook for interruption, but it takes any type of number, and takes
// one square root for each row. So the square root of the type here polls.
#pragma once

#include <Eigen/SparseCholesky>
#include <cmath>
#include <compare>
#include <type_traits>
#include <utility>

#include "parallel.h"
#include "two_float.h"

namespace perpend::internal {

// That of the factorization which this thread is running.
inline Checkpoint*& polled_checkpoint() {
  thread_local Checkpoint* running = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
  return running;
}

// `Value` is double or TwoFloat.
template <class Value>
struct Polled {
  Value value{};

  Polled() = default;
  Polled(double number) : value{number} {}  // NOLINT(*-explicit-*): Eigen assigns literals.

  static Polled of(Value value) {
    Polled result;
    result.value = value;
    return result;
  }
  static Polled nearest(TwoFloat number) {
    if constexpr (std::is_same_v<Value, TwoFloat>) return of(number);
    return rounded(number);
  }
  [[nodiscard]] TwoFloat parts() const { return TwoFloat{value}; }

  friend Polled operator+(Polled a, Polled b) { return of(a.value + b.value); }
  friend Polled operator-(Polled a, Polled b) { return of(a.value - b.value); }
  friend Polled operator-(Polled a) { return Polled() - a; }  // Eigen 5 needs it.
  friend Polled operator*(Polled a, Polled b) { return of(a.value * b.value); }
  friend Polled operator/(Polled a, Polled b) { return of(a.value / b.value); }
  Polled& operator+=(Polled other) { return *this = *this + other; }
  Polled& operator-=(Polled other) { return *this = *this - other; }
  Polled& operator*=(Polled other) { return *this = *this * other; }
  Polled& operator/=(Polled other) { return *this = *this / other; }

  // Eigen compares only with 0.
  friend bool operator==(Polled a, Polled b) { return a.parts().high == b.parts().high; }
  friend auto operator<=>(Polled a, Polled b) { return a.parts().high <=> b.parts().high; }

  friend Polled sqrt(Polled a) {
    polled_checkpoint()->check();
    if constexpr (std::is_same_v<Value, TwoFloat>) {
      return of(square_root(a.value));
    } else {
      return std::sqrt(a.value);
    }
  }
};

}  // namespace perpend::internal

template <class Value>
struct Eigen::NumTraits<perpend::internal::Polled<Value>> : Eigen::NumTraits<double> {
  using Real = perpend::internal::Polled<Value>;
  using NonInteger = Real;
  using Nested = Real;
  using Literal = Real;
};

namespace perpend::internal {

// It reads the upper triangle of a matrix that is already in the order of elimination.
template <class Value>
using PolledLLT = Eigen::SimplicialLLT<Eigen::SparseMatrix<Polled<Value>>, Eigen::Upper,
                                       Eigen::NaturalOrdering<int>>;

template <class Value>
void factor_polled(const Eigen::SparseMatrix<Polled<Value>>& matrix, Checkpoint& checkpoint,
                   PolledLLT<Value>& llt) {
  // A signal handler may run another factorization inside this one.
  struct Restore {
    Checkpoint* outer;
    ~Restore() { polled_checkpoint() = outer; }
  } const restore{std::exchange(polled_checkpoint(), &checkpoint)};
  llt.compute(matrix);
}

}  // namespace perpend::internal
