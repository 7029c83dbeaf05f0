#include "inequalities/tableau.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "perpend/errors.h"
#include "random.h"

namespace perpend::internal {
namespace {

// Rounding the constraints' numbers can leave this share of the terms of a sum that is meant to be
// 0, as in a >= 0.1, b >= 0.2, a + b <= 0.3.
constexpr double kCancelled = 0x1p-50;

constexpr double kTwoFloatRoundoff = 0x1p-102;
// The arithmetic leaves less than this share of a term that cancels, and rounded weights more.
constexpr double kArithmeticNoise = 0x1p-80;
// A correction leaves about the rounding of the weights times the rows' condition number.
constexpr Index kCorrections = 4;

// A weight with few bits, such as an integer or a half, is taken to be exact.
double rounding_in(double weight) {
  int exponent = 0;
  const double leading = std::ldexp(std::frexp(weight, &exponent), 40);
  return leading == std::trunc(leading) ? 0 : 4 * kRoundoff * std::abs(weight);
}

}  // namespace

Tableau::Tableau(Inequalities inequalities, Index num_typed)
    : rows_(std::move(inequalities.rows)),
      num_typed_(num_typed),
      lower_(std::move(inequalities.lower)),
      upper_(std::move(inequalities.upper)),
      values_(lower_.size()),
      coordinates_(rows_.cols()),
      basic_(rows_.rows()),
      places_(lower_.size()) {
  start_from_coefficients();
  for (const Index j : coordinates_) values_[j] = {std::clamp(0.0, lower_[j], upper_[j])};
  recompute_basic_values();
}

void Tableau::start_from_coefficients() {
  std::iota(coordinates_.begin(), coordinates_.end(), 0);
  std::iota(basic_.begin(), basic_.end(), num_coordinates());
  for (const Index j : coordinates_) places_[j] = j;
  for (Index row = 0; row < size_of(basic_); ++row) places_[basic_[row]] = -1 - row;
  rates_ = {rows_, Matrix::Zero(rows_.rows(), rows_.cols())};
  dropped_rounding_ = false;
  errors_ = rates_.low;
  errors_.topRows(num_typed_) = rows_.topRows(num_typed_).unaryExpr(&rounding_in);
}

void Tableau::rebuild(Checkpoint& checkpoint) {
  if (basic_.empty()) return;
  const Indices places = places_;
  start_from_coefficients();
  for (Index variable = num_coordinates(); variable < num_variables(); ++variable) {
    if (places[variable] < 0) continue;
    checkpoint.check();
    const auto size = [&](Index j) {
      return places[coordinates_[j]] < 0 ? std::abs(rates_.high(row_of(variable), j)) : 0;
    };
    Index pivot = 0;
    for (Index j = 1; j < num_coordinates(); ++j) {
      if (size(j) > size(pivot)) pivot = j;
    }
    if (size(pivot) > 0) exchange(variable, pivot);
  }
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

bool Tableau::ties_coefficients() const {
  const auto rows = std::span(places_).subspan(num_coordinates(), num_typed_);
  return std::ranges::any_of(rows, [](Index place) { return place >= 0; });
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

std::vector<TwoFloat> Tableau::reduce_by_rates(std::span<const TwoFloat> gradient) const {
  const Index p = num_coordinates();
  std::vector<TwoFloat> reduced(p);
  for (Index j = 0; j < p; ++j) {
    if (coordinates_[j] < p) reduced[j] = gradient[coordinates_[j]];
    for (Index row = 0; row < size_of(basic_); ++row) {
      if (basic_[row] >= p || rates_.high(row, j) == 0) continue;
      reduced[j] = reduced[j] + (entry(rates_, row, j) * gradient[basic_[row]]);
    }
  }
  return reduced;
}

Vector Tableau::reduce(std::span<const TwoFloat> gradient) const {
  const Index p = num_coordinates();
  Vector reduced = Vector::Zero(p);
  std::vector<TwoFloat> rest(gradient.begin(), gradient.end());
  if (dropped_rounding_) {
    // The binding rows hold back most of the gradient, and that part needs no rates.
    for (Index row = 0; row < size_of(basic_); ++row) {
      if (basic_[row] >= p || !is_inside(basic_[row])) continue;
      reduced += gradient[basic_[row]].high * rates_.high.row(row).transpose();
    }
    for (Index j = 0; j < p; ++j) {
      const Index row = coordinates_[j] - p;
      if (row < 0 || row >= num_typed_) reduced[j] = 0;
      for (Index i = 0; i < p && reduced[j] != 0; ++i) {
        rest[i] = rest[i] - exact_product(reduced[j], rows_(row, i));
      }
    }
  }
  const std::vector<TwoFloat> by_rates = reduce_by_rates(rest);
  for (Index j = 0; j < p; ++j) reduced[j] = (by_rates[j] + TwoFloat{reduced[j]}).high;
  return reduced;
}

std::optional<Blocking> Tableau::first_blocking(const Vector& changes, double limit) {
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
  if (first && first->length == 0) return Blocking{break_tie(changes)};
  clearances_.resize(0);
  return first;
}

// Wolfe's rule (1963) for a corner at which more bounds meet than there are coordinates. They are
// moved apart by random infinitesimal amounts, so each step of no length gains a little and none
// can recur. Bland's rule ends too, but can take millions of steps at such a corner.
Bound Tableau::break_tie(const Vector& changes) {
  if (clearances_.size() == 0) {
    Random random;
    clearances_.resize(num_variables());
    for (Index variable = 0; variable < num_variables(); ++variable) {
      clearances_[variable] = lower_[variable] == upper_[variable] ? 0 : 2 + random.next();
    }
  }
  const auto is_blocked = [&](Index variable) {
    return changes[variable] != 0 &&
           !(room({variable, changes[variable] > 0}) / std::abs(changes[variable]) > 0);
  };
  Index first = -1;
  double length = 0;
  for (Index variable = 0; variable < num_variables(); ++variable) {
    if (!is_blocked(variable)) continue;
    const double own = clearances_[variable] / std::abs(changes[variable]);
    if (first < 0 || own < length) {
      first = variable;
      length = own;
    }
  }
  for (Index variable = 0; variable < num_variables() && std::isfinite(length); ++variable) {
    const double change = length * std::abs(changes[variable]);
    clearances_[variable] =
        std::max(clearances_[variable] + (is_blocked(variable) ? -change : change), 0.0);
  }
  return {first, changes[first] > 0};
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
    assign(rates_, row, j, entry(rates_, row, j) / divisor);
    errors_(row, j) =
        (errors_(row, j) / std::abs(pivot.high)) + (pivot_error * std::abs(rates_.high(row, j)));
  };
  for (Index j = 0; j < num_coordinates(); ++j) {
    if (j == coordinate || rates_.high(pivot_row, j) == 0) continue;
    divide(pivot_row, j, TwoFloat{} - pivot);
    const TwoFloat ratio = entry(rates_, pivot_row, j);
    for (Index row = 0; row < size_of(basic_); ++row) {
      if (row == pivot_row || rates_.high(row, coordinate) == 0) continue;
      const TwoFloat term = entry(rates_, row, coordinate) * ratio;
      const TwoFloat rest = entry(rates_, row, j) + term;
      errors_(row, j) += (errors_(row, coordinate) * std::abs(ratio.high)) +
                         (errors_(pivot_row, j) * std::abs(rates_.high(row, coordinate)));
      // After many exchanges the running bound is far too large, and the size of the term rules.
      const double noise = std::fmin(errors_(row, j), kCancelled * std::abs(term.high));
      const bool cancelled = std::abs(rest.high) <= noise;
      assign(rates_, row, j, cancelled ? TwoFloat{} : rest);
      if (!cancelled) continue;
      errors_(row, j) = 0;
      dropped_rounding_ |= std::abs(rest.high) > kArithmeticNoise * std::abs(term.high);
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

// The values, with the basic ones moved by what the binding rows miss.
std::vector<TwoFloat> Tableau::values_on_rows() const {
  std::vector<TwoFloat> moved = values_;
  for (Index row = 0; row < num_typed_; ++row) {
    const auto coordinate = coordinate_of(num_coordinates() + row);
    if (!coordinate) continue;
    // A binding row's own terms can be far smaller than those of the rates, and round less.
    TwoFloat miss = values_[num_coordinates() + row];
    for (Index j = 0; j < num_coordinates(); ++j) {
      if (rows_(row, j) != 0) miss = miss - (values_[j] * rows_(row, j));
    }
    for (Index i = 0; i < size_of(basic_); ++i) {
      moved[basic_[i]] = moved[basic_[i]] + TwoFloat{rates_.high(i, *coordinate) * miss.high};
    }
  }
  return moved;
}

void Tableau::correct_basic_values() {
  const std::vector<TwoFloat> moved = values_on_rows();
  recompute_basic_values();
  for (Index round = 0; dropped_rounding_ && round < kCorrections; ++round) {
    const std::vector<TwoFloat> exact = values_on_rows();
    for (const Index variable : basic_) {
      if (is_inside(variable)) values_[variable] = exact[variable];
    }
  }
  for (const Index variable : basic_) {
    const double drift = std::abs((moved[variable] - values_[variable]).high);
    if (drift <= kTwoFloatRoundoff * terms(variable)) values_[variable] = moved[variable];
  }
}

void Tableau::recompute_basic_values() {
  for (const Index variable : basic_) values_[variable] = {};
  for (Index j = 0; j < num_coordinates(); ++j) {
    const TwoFloat amount = values_[coordinates_[j]];
    for (Index row = 0; row < size_of(basic_) && amount.high != 0; ++row) {
      if (rates_.high(row, j) == 0) continue;
      values_[basic_[row]] = values_[basic_[row]] + (entry(rates_, row, j) * amount);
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

// The coordinate that moves a basic variable fastest towards its broken bound.
std::optional<Index> Tableau::helpful_coordinate(Bound bound) const {
  const auto rates = rates_.high.row(row_of(bound.variable));
  std::optional<Index> best;
  for (Index j = 0; j < num_coordinates(); ++j) {
    if (rates[j] == 0 || !(room({coordinates_[j], (rates[j] > 0) != bound.upper}) > 0)) continue;
    if (!best || std::abs(rates[j]) > std::abs(rates[*best])) best = j;
  }
  return best;
}

std::vector<Bound> Tableau::mend(Bound bound, Checkpoint& checkpoint) {
  Vector changes;
  clearances_.resize(0);
  for (Index step = 0; broken(bound); ++step) {
    checkpoint.check();
    if (step > most_steps()) {
      throw NotConverged("the constraints are too nearly dependent to be met: leave some out");
    }
    const auto rates = rates_.high.row(row_of(bound.variable));
    const std::optional<Index> helpful = helpful_coordinate(bound);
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
  }
  return {};
}

}  // namespace perpend::internal
