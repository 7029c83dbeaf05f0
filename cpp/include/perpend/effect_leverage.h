// The share of absorbed effects in the leverage of a row.
//
// With the largest set eliminated as in src/effects/elimination.h, a row d = (d1, d2) of D has
//
//   d'(D'WD)^+ d = u'u + z'Gz,  where u = F'd1, z = d2 - C'u, and G is a generalized inverse of S.
#pragma once

#include <cstdint>
#include <vector>

#include "perpend/data.h"
#include "perpend/execution.h"

namespace perpend {

// G is dense, so the nodes outside the largest set are limited to this many.
inline constexpr Index kMaxLeverageNodes = 5000;

struct EffectLeverage {
  Indices offsets;  // As in EffectStructure.
  Indices widths;
  Index largest = 0;
  double root_weight_scale = 1;
  Vector centres;  // For each node. An empty level has NaN.
  Vector
      whitening;  // A square for each level of each set, which turns its row of D into one of DF.

  // C in compressed rows, whose columns ascend and number those of G.
  Indices starts;
  std::vector<std::int32_t> columns;
  Vector coupling;
  Vector coupling_products;  // The entries of CG at the same places.
  Vector level_products;     // The square of CGC' for each level of the largest set.
  Vector coupling_bounds;    // For each row of C, the sum of |C(i, j)| sqrt(G(j, j)).

  // For each remaining node, its column of G, or -1 if its column of D is zero.
  std::vector<std::int32_t> positions;
  // G above the diagonal. On and below it lies the triangle T for which G = T'T.
  Matrix inverse;
  Vector inverse_diagonal;  // That of G.
};

// Reads the sets and the weights of `cells`, as EffectGraph does. Throws std::invalid_argument,
// with a message for users, if there are too many nodes or the weights are too uneven.
EffectLeverage effect_leverage(const Data& cells, const Execution& execution = {});

// Writes d'(D'WD)^+ d for the rows [first, first + count) to out[0] onwards. W holds the unscaled
// weights, so a row's leverage is its weight times this. A code outside its set, or an empty level,
// gives NaN. The value means nothing for a row that is not estimable. Threads may share `leverage`.
void effect_variances(const EffectLeverage& leverage, const Data& rows, Index first, Index count,
                      double* out);

}  // namespace perpend
