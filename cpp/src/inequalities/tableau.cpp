#include "inequalities/tableau.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "perpend/errors.h"

namespace perpend::internal {
namespace {

// Rounding the constraints' numbers can leave this share of the terms of a sum that is meant to be
// 0, as in a >= 0.1, b >= 0.2, a + b <= 0.3.
constexpr double kCancelled = 0x1p-50;

constexpr double kTwoFloatRoundoff = 0x1p-102;

// A weight with few bits, such as an integer or a half, is taken to be exact.
double rounding_in(double weight) {
  int exponent = 0;
  const double leading = std::ldexp(std::frexp(weight, &exponent), 40);
  return leading == std::trunc(leading) ? 0 : 4 * kRoundoff * std::abs(weight);
}

TwoFloat product(TwoFloat a, TwoFloat b) { return (a * b.high) + TwoFloat{a.high * b.low}; }

TwoFloat quotient(TwoFloat a, TwoFloat b) {
  const double first = a.high / b.high;
  return exact_sum(first, (a - (b * first)).high / b.high);
}

}  // namespace

Tableau::Tableau(Inequalities inequalities, Index num_typed)
    : lower_(std::move(inequalities.lower)),
      upper_(std::move(inequalities.upper)),
      values_(lower_.size()),
      coordinates_(inequalities.rows.cols()),
      basic_(inequalities.rows.rows()),
      places_(lower_.size()),
      rates_{std::move(inequalities.rows), Matrix::Zero(size_of(basic_), size_of(coordinates_))},
      errors_(rates_.low) {
  errors_.topRows(num_typed) = rates_.high.topRows(num_typed).unaryExpr(&rounding_in);
  std::iota(coordinates_.begin(), coordinates_.end(), 0);
  std::iota(basic_.begin(), basic_.end(), num_coordinates());
  for (const Index j : coordinates_) {
    places_[j] = j;
    values_[j] = {std::clamp(0.0, lower_[j], upper_[j])};
  }
  for (Index row = 0; row < size_of(basic_); ++row) places_[basic_[row]] = -1 - row;
  recompute_basic_values();
}

std::optional<Index> Tableau::coordinate_of(Index variable) const {
  return places_[variable] < 0 ? std::nullopt : std::optional(places_[variable]);
}

double Tableau::room(Bound bound) const {
  const TwoFloat value = values_[bound.variable];
  const double gap = (limit(bound) - value.high) - value.low;
  return bound.upper ? gap : -gap;
}

double Tableau::terms(Index variable) const {
  if (places_[variable] >= 0) return std::abs(values_[variable].high);
  double sum = 0;
  for (Index j = 0; j < num_coordinates(); ++j) {
    sum += std::abs(rates_.high(row_of(variable), j) * values_[coordinates_[j]].high);
  }
  return sum;
}

void Tableau::spread(std::span<const Index> coordinates, const Vector& amounts,
                     Vector& changes) const {
  changes.setZero(num_variables());
  for (Index i = 0; i < size_of(coordinates); ++i) {
    changes[coordinates_[coordinates[i]]] = amounts[i];
    for (Index row = 0; row < size_of(basic_); ++row) {
      changes[basic_[row]] += rates_.high(row, coordinates[i]) * amounts[i];
    }
  }
}

Vector Tableau::reduce(std::span<const TwoFloat> gradient) const {
  const Index p = num_coordinates();
  Vector reduced(p);
  for (Index j = 0; j < p; ++j) {
    TwoFloat sum = coordinates_[j] < p ? gradient[coordinates_[j]] : TwoFloat{};
    for (Index row = 0; row < size_of(basic_); ++row) {
      if (basic_[row] >= p || rates_.high(row, j) == 0) continue;
      sum = sum + product(entry(rates_, row, j), gradient[basic_[row]]);
    }
    reduced[j] = sum.high;
  }
  return reduced;
}

std::optional<Blocking> Tableau::first_blocking(const Vector& changes, double limit) const {
  std::optional<Blocking> first;
  for (Index variable = 0; variable < num_variables(); ++variable) {
    if (changes[variable] == 0) continue;
    const Bound bound{variable, changes[variable] > 0};
    const double length = std::max(room(bound), 0.0) / std::abs(changes[variable]);
    if (length < limit) {
      limit = length;
      first = {bound, length};
    }
  }
  return first;
}

void Tableau::move(const Vector& changes, double length) {
  for (Index variable = 0; variable < num_variables(); ++variable) {
    if (changes[variable] == 0) continue;
    values_[variable] = values_[variable] + TwoFloat{length * changes[variable]};
    if (places_[variable] < 0) continue;
    // Rounding can carry a coordinate past a bound that it meets together with the blocking one.
    const Bound ahead{variable, changes[variable] > 0};
    if (room(ahead) < 0) place(ahead);
  }
}

void Tableau::place(Bound bound) { values_[bound.variable] = {limit(bound)}; }

void Tableau::exchange(Index variable, Index coordinate) {
  const Index pivot_row = row_of(variable);
  const TwoFloat pivot = entry(rates_, pivot_row, coordinate);
  const double pivot_error =
      (errors_(pivot_row, coordinate) / std::abs(pivot.high)) + kTwoFloatRoundoff;
  const auto divide = [&](Index row, Index j, TwoFloat divisor) {
    assign(rates_, row, j, quotient(entry(rates_, row, j), divisor));
    errors_(row, j) =
        (errors_(row, j) / std::abs(pivot.high)) + (pivot_error * std::abs(rates_.high(row, j)));
  };
  for (Index j = 0; j < num_coordinates(); ++j) {
    if (j == coordinate || rates_.high(pivot_row, j) == 0) continue;
    divide(pivot_row, j, TwoFloat{} - pivot);
    const TwoFloat ratio = entry(rates_, pivot_row, j);
    for (Index row = 0; row < size_of(basic_); ++row) {
      if (row == pivot_row || rates_.high(row, coordinate) == 0) continue;
      const TwoFloat term = product(entry(rates_, row, coordinate), ratio);
      const TwoFloat rest = entry(rates_, row, j) + term;
      errors_(row, j) += (errors_(row, coordinate) * std::abs(ratio.high)) +
                         (errors_(pivot_row, j) * std::abs(rates_.high(row, coordinate)));
      // After many exchanges the running bound is far too large, and the size of the term rules.
      const double noise = std::fmin(errors_(row, j), kCancelled * std::abs(term.high));
      const bool cancelled = std::abs(rest.high) <= noise;
      assign(rates_, row, j, cancelled ? TwoFloat{} : rest);
      if (cancelled) errors_(row, j) = 0;
    }
  }
  assign(rates_, pivot_row, coordinate, {1});
  errors_(pivot_row, coordinate) = 0;
  for (Index row = 0; row < size_of(basic_); ++row) {
    if (rates_.high(row, coordinate) != 0) divide(row, coordinate, pivot);
  }
  std::swap(places_[variable], places_[coordinates_[coordinate]]);
  std::swap(basic_[pivot_row], coordinates_[coordinate]);
}

void Tableau::recompute_basic_values() {
  for (const Index variable : basic_) values_[variable] = {};
  for (Index j = 0; j < num_coordinates(); ++j) {
    const TwoFloat amount = values_[coordinates_[j]];
    for (Index row = 0; row < size_of(basic_) && amount.high != 0; ++row) {
      if (rates_.high(row, j) == 0) continue;
      values_[basic_[row]] = values_[basic_[row]] + product(entry(rates_, row, j), amount);
    }
  }
}

bool Tableau::broken(Bound bound) const {
  return room(bound) < 0 && -room(bound) > kCancelled * terms(bound.variable);
}

bool Tableau::feasible() const {
  return std::ranges::none_of(basic_, [&](Index variable) {
    return broken({variable, false}) || broken({variable, true});
  });
}

std::vector<Bound> Tableau::make_feasible(Checkpoint& checkpoint) {
  // A broken bound is lifted until its turn comes, so that every move stays within all the others.
  std::vector<std::pair<Bound, double>> lifted;
  for (const Index variable : basic_) {
    for (const Bound bound : {Bound{variable, false}, Bound{variable, true}}) {
      if (!broken(bound)) continue;
      lifted.emplace_back(bound, std::exchange(limit(bound), bound.upper ? kInfinity : -kInfinity));
    }
  }
  for (const auto& [bound, value] : lifted) {
    limit(bound) = value;
    if (std::vector<Bound> conflict = mend(bound, checkpoint); !conflict.empty()) return conflict;
  }
  return {};
}

// A coordinate that can move a basic variable towards its broken bound: the first, or the fastest.
std::optional<Index> Tableau::helpful_coordinate(Bound bound, bool first) const {
  const auto rates = rates_.high.row(row_of(bound.variable));
  std::optional<Index> best;
  for (Index j = 0; j < num_coordinates(); ++j) {
    if (rates[j] == 0 || !(room({coordinates_[j], (rates[j] > 0) != bound.upper}) > 0)) continue;
    if (!best || (first ? coordinates_[j] < coordinates_[*best]
                        : std::abs(rates[j]) > std::abs(rates[*best]))) {
      best = j;
    }
  }
  return best;
}

std::vector<Bound> Tableau::mend(Bound bound, Checkpoint& checkpoint) {
  Vector changes;
  bool stalled = false;
  for (Index step = 0; broken(bound); ++step) {
    checkpoint.check();
    if (step > most_steps()) {
      throw NotConverged("the constraints are too nearly dependent to be met: leave some out");
    }
    const auto rates = rates_.high.row(row_of(bound.variable));
    const std::optional<Index> helpful = helpful_coordinate(bound, stalled);
    if (!helpful) {
      std::vector<Bound> conflict{bound};
      for (Index j = 0; j < num_coordinates(); ++j) {
        if (rates[j] != 0) conflict.push_back({coordinates_[j], (rates[j] > 0) != bound.upper});
      }
      return conflict;
    }
    const Index j = *helpful;
    spread({&j, 1}, Vector::Constant(1, (rates[j] > 0) != bound.upper ? 1 : -1), changes);
    const double needed = -room(bound) / std::abs(rates[j]);
    const Blocking stop = first_blocking(changes, needed).value_or(Blocking{bound, needed});
    if (places_[stop.bound.variable] < 0) exchange(stop.bound.variable, j);
    place(stop.bound);
    recompute_basic_values();
    stalled = stop.length == 0;
  }
  return {};
}

}  // namespace perpend::internal
