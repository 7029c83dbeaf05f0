// Solves a window in each lane, by the LDL' factorization of its Gram matrix G in two floats, and
// bounds the errors. Lanes never mix, so no window depends on its neighbours.
//
// Column k is fitted to the predictors before it, with coefficients c and squared residual norm
// d_k. Let n_j be the norms of the shifted columns, and a_k = n_k + Σ |c_j| n_j. Rounding changes
// G_ij by at most ε n_i n_j, where ε grows with the rows and the columns. With κ² = Σ a_k² / d_k
// over the kept predictors, it then changes, to first order,
//
//   d_k, and so the residual sum of squares,   by ε a_k²
//   a coefficient's variance                   by ε κ² times itself
//   a coefficient                              by ε κ a_y times its unit error.
//
// The coefficients c are the rows of the inverse of L. They are found in one float, which is enough
// for the bounds and the rank, and for the variances of a window whose κ is small.
#pragma once

#include "kernels/window_sums.h"

namespace perpend::internal::PERPEND_VARIANT {

using Mask = decltype(Vec{} < Vec{});

// The relative error that a bound may reach. It leaves a margin on 10 digits.
inline constexpr double kTolerated = 0x1p-36;

// So many sums run side by side, which hides the long latency of each.
inline constexpr int kTile = kRegisters / 8;

PERPEND_INLINE Vec magnitude(Vec value) { return from_bits(bits_of(value) << 1 >> 1); }
PERPEND_INLINE Vec select(Mask mask, Vec chosen, Vec otherwise) {
  return mask ? chosen : otherwise;
}

class LaneSolver {
 public:
  static Index scratch_size(Index columns) {
    return kTwoVecSize * ((columns * (columns + 1)) + (7 * columns));
  }

  PERPEND_INLINE LaneSolver(const WindowShape& shape, const WindowBatch& batch)
      : shape_(shape),
        batch_(batch),
        columns_(shape.num_columns),
        factor_(reinterpret_cast<TwoVec*>(batch.scratch)),
        products_(factor_ + (columns_ * (columns_ + 1) / 2)),
        coef_(products_ + columns_),
        shifts_(coef_ + columns_),
        reciprocals_(shifts_ + columns_),
        norms_(reinterpret_cast<Norms*>(reciprocals_ + columns_)),
        fits_(reinterpret_cast<Vec*>(norms_ + columns_)),
        noise_((load(batch.num_rows) + static_cast<double>(16 * columns_)) * 0x1p-105) {
    sums_to_lanes(columns_, batch.sums, factor_);
    for (Index j = 0; j < columns_; ++j) shifts_[j] = {load(batch.shifts + (j * kLanes)), Vec{}};
  }

  PERPEND_INLINE void solve() {
    const Index p = shape_.num_predictors;
    for (Index k = 0; k < p; ++k) keep_or_alias(k, fit_column(k));
    const ColumnFit response = fit_column(p);
    find_coefficients();
    finish_variances();
    write_coefficients(response);
    write_norms(response);
    store(batch_.rank, rank_);
    confirmed_ &= noise_ * condition_squared_ <= kTolerated;
    store(batch_.confirmed, select(confirmed_, broadcast(1), Vec{}));
  }

 private:
  struct Norms {
    Vec shifted;
    Vec plain;
    Vec centred_squared;
    Vec variance;  // Of the column's coefficient, for a noise level of 1.
  };

  struct ColumnFit {
    TwoVec explained;  // Both are squared norms. The intercept's share is in neither.
    TwoVec residual;
    Vec shifted_terms;  // a_k.
    Vec plain_terms;    // The same for the columns as given, which the rank rule takes.
  };

  [[nodiscard]] PERPEND_INLINE TwoVec* row(Index k) const { return factor_ + (k * (k + 1) / 2); }
  [[nodiscard]] PERPEND_INLINE Vec* fit_of(Index k) const { return fits_ + (k * (k + 1) / 2); }

  // Turns row k of G into that of L, and finds the column's coefficients.
  ColumnFit fit_column(Index k) {
    const Index before = least(k, shape_.num_predictors);
    TwoVec* const own = row(k);
    for_column_tiles<kTile>(0, before, [&]<int Wide>(Index j) { eliminate<Wide>(own, j); });
    const Index first = shape_.intercept && k > 0 ? 1 : 0;
    const TwoVec centred = subtract_dot(own[k], products_, own, first);
    const TwoVec explained = -subtract_dot(kZero, products_ + first, own + first, before - first);
    const Vec shifted = square_root(own[k].high);
    norms_[k] = {shifted, shifted, centred.high, Vec{}};

    Vec* const fit = fit_of(k);
    for (Index j = 0; j < before; ++j) {
      const Vec multiple = own[j].high;
      const Vec* const earlier = fit_of(j);
      fit[j] = multiple;
      for (Index i = 0; i < j; ++i) fit[i] = multiply_add(-multiple, earlier[i], fit[i]);
    }
    ColumnFit found{explained, centred + -explained, shifted, Vec{}};
    Vec offset = shifts_[k].high;
    for (Index i = first; i < before; ++i) {
      found.shifted_terms += magnitude(fit[i]) * norms_[i].shifted;
      found.plain_terms += magnitude(fit[i]) * norms_[i].plain;
      offset -= fit[i] * shifts_[i].high;
    }
    if (first > 0) {
      const Vec mean = (shifts_[k] + own[0]).high;
      norms_[k].plain = square_root(centred.high + (mean * mean * factor_[0].high));
      found.shifted_terms += magnitude(fit[0]) * norms_[0].plain;
      found.plain_terms += magnitude(fit[0] + offset) * norms_[0].plain;
    }
    found.plain_terms += norms_[k].plain;
    return found;
  }

  // Turns the entries of a row of G from `first` on into those of L.
  template <int Wide>
  PERPEND_INLINE void eliminate(TwoVec* own, Index first) {
    TwoVec totals[Wide];
    PERPEND_UNROLL
    for (int c = 0; c < Wide; ++c) totals[c] = -own[first + c];
    for (Index i = 0; i < first; ++i) {
      const TwoVec product = products_[i];
      PERPEND_UNROLL
      for (int c = 0; c < Wide; ++c) totals[c] = add_product(totals[c], product, row(first + c)[i]);
    }
    PERPEND_UNROLL
    for (int c = 0; c < Wide; ++c) {
      const Index j = first + c;
      const TwoVec product = -normalized(totals[c]);
      products_[j] = product;
      own[j] = product * reciprocals_[j];
      PERPEND_UNROLL
      for (int later = c + 1; later < Wide; ++later) {
        totals[later] = add_product(totals[later], product, row(first + later)[j]);
      }
    }
  }

  [[nodiscard]] PERPEND_INLINE Vec error_of(const ColumnFit& fit) const {
    return noise_ * fit.shifted_terms * fit.shifted_terms;
  }

  // The rule of rank.h. A column too near the tolerance leaves its window unconfirmed, and so does
  // a loss that uneven weights could explain.
  PERPEND_INLINE Mask is_independent(const ColumnFit& fit, double tolerance, Vec evenness) {
    const Vec allowed = (tolerance * fit.plain_terms) * (tolerance * fit.plain_terms);
    const Mask independent = fit.residual.high - error_of(fit) > 2 * allowed;
    confirmed_ &= independent | (fit.residual.high + error_of(fit) <= allowed * evenness / 2);
    return independent;
  }

  PERPEND_INLINE void keep_or_alias(Index k, const ColumnFit& fit) {
    const Mask kept = is_independent(fit, batch_.rank_tolerance, load(batch_.evenness));
    if (batch_.has_categories) confirmed_ &= kept | (norms_[k].plain == 0);
    const TwoVec inverse = reciprocal(fit.residual);
    const Vec variance = select(kept, inverse.high, Vec{});
    reciprocals_[k] = {variance, select(kept, inverse.low, Vec{})};
    rank_ += select(kept, broadcast(1), Vec{});
    condition_squared_ += fit.shifted_terms * fit.shifted_terms * variance;
    // Undoing the shift cancels as much as the unshifted terms do.
    confirmed_ &= fit.plain_terms * fit.plain_terms * variance <= 0x1p120;
    norms_[k].variance = variance;
    const Vec* const coef = fit_of(k);
    for (Index i = 0; i < k; ++i) norms_[i].variance += coef[i] * (coef[i] * variance);
  }

  // Back substitution, after which the intercept is that of the unshifted columns.
  PERPEND_INLINE void find_coefficients() {
    const Index p = shape_.num_predictors;
    for (Index j = 0; j < p; ++j) coef_[j] = row(p)[j];
    for (Index j = p - 1; j >= 0; --j) {
      coef_[j] = normalized(coef_[j]);
      const TwoVec multiple = -coef_[j];
      for (Index i = 0; i < j; ++i) coef_[i] = add_product(coef_[i], multiple, row(j)[i]);
    }
    if (shape_.intercept) {
      coef_[0] = subtract_dot(coef_[0] + shifts_[p], coef_ + 1, shifts_ + 1, p - 1);
    }
  }

  // The variance of coefficient j, less the other coefficients times their shifts if it is the
  // intercept, by forward substitution in two floats.
  Vec exact_variance(Index j) {
    const bool is_intercept = shape_.intercept && j == 0;
    TwoVec* const loadings = products_;
    loadings[j] = {broadcast(1), Vec{}};
    Vec variance = reciprocals_[j].high;
    for (Index k = j + 1; k < shape_.num_predictors; ++k) {
      const TwoVec start = is_intercept ? -shifts_[k] : kZero;
      loadings[k] = subtract_dot(start, row(k) + j, loadings + j, k - j);
      variance += loadings[k].high * (loadings[k].high * reciprocals_[k].high);
    }
    return variance;
  }

  // One float leaves a relative error of up to κ times the columns times the roundoff.
  PERPEND_INLINE void finish_variances() {
    if (shape_.intercept) norms_[0].variance = exact_variance(0);
    const Vec error = square_root(condition_squared_) * (static_cast<double>(columns_) * 0x1p-53);
    const Mask rough = confirmed_ & (error > kTolerated);
    if (sum(select(rough, broadcast(1), Vec{})) == 0) return;
    for (Index j = shape_.intercept ? 1 : 0; j < shape_.num_predictors; ++j) {
      norms_[j].variance = select(rough, exact_variance(j), norms_[j].variance);
    }
  }

  PERPEND_INLINE void write_coefficients(const ColumnFit& response) {
    const Vec nan = broadcast(__builtin_nan(""));
    const Vec per_unit_error = noise_ * square_root(condition_squared_) * response.shifted_terms;
    Vec inflation{};
    for (Index j = 0; j < shape_.num_predictors; ++j) {
      const Vec unit_error = square_root(norms_[j].variance);
      Vec error = per_unit_error * unit_error;
      if (shape_.intercept && j == 0) {
        error += noise_ * response.plain_terms / norms_[0].plain;
      } else {
        inflation += norms_[j].centred_squared * norms_[j].variance;
      }
      confirmed_ &= (error <= kTolerated * magnitude(coef_[j].high)) & (error < __builtin_inf());
      const Mask kept = reciprocals_[j].high > 0;
      // Adding 0 turns -0 into 0.
      store(batch_.coef + (j * kLanes), select(kept, coef_[j].high + 0, nan));
      store(batch_.remainders + (j * kLanes), coef_[j].low);
      store(batch_.unit_errors + (j * kLanes), select(kept, unit_error, nan));
    }
    store(batch_.inflation, inflation);
  }

  PERPEND_INLINE void write_norms(const ColumnFit& response) {
    const Vec explained = (response.explained + -explained_by_mean()).high;
    // With as many kept columns as rows, the residuals are exactly 0.
    const Mask saturated = load(batch_.num_rows) == rank_;
    const Vec residual = response.residual.high;
    confirmed_ &= error_of(response) <= kTolerated * select(saturated, explained, residual);
    store(batch_.residual_norm, square_root(select(saturated, Vec{}, magnitude(residual))));
    store(batch_.explained_norm, square_root(select(explained > 0, explained, Vec{})));
    store(batch_.rounding_norm, 0x1p-52 * response.plain_terms);
  }

  // The squared norm of the response's mean, where predictors without an intercept span a constant.
  PERPEND_INLINE TwoVec explained_by_mean() {
    const Index p = shape_.num_predictors;
    if (columns_ == p + 1) return kZero;
    const TwoVec* const ones = row(p + 1);
    const TwoVec share = ones[p] * (ones[p] * reciprocal(ones[p + 1]));
    if (batch_.spans_constant) return share;
    const Mask apart = is_independent(fit_column(p + 1), batch_.constant_tolerance, broadcast(1));
    return {select(apart, Vec{}, share.high), select(apart, Vec{}, share.low)};
  }

  const WindowShape& shape_;
  const WindowBatch& batch_;
  Index columns_;
  TwoVec* factor_;       // The lower triangle, by rows. The diagonal stays that of G.
  TwoVec* products_;     // The current row of L D.
  TwoVec* coef_;         // Those of the response.
  TwoVec* shifts_;       // Zero for the intercept, and for every column without one.
  TwoVec* reciprocals_;  // Of d_k. An aliased column has 0, which drops it from all later fits.
  Norms* norms_;
  Vec* fits_;  // The coefficients of each shifted column on those before it, laid out as factor_.
  Vec noise_;  // ε.
  Vec rank_{};
  Vec condition_squared_{};
  Mask confirmed_ = ~Mask{};
};

inline void solve_lanes(const WindowShape& shape, const WindowBatch& batch) {
  LaneSolver(shape, batch).solve();
}

}  // namespace perpend::internal::PERPEND_VARIANT
