// Householder QR of a triangle stacked on a block of rows: the step of TSQR (Demmel, Grigori,
// Hoemmen and Langou, 2012). Reflector j is I - gain * u u', where u is `head` in row j of the
// triangle and column j of the block below it. A panel of reflectors is applied at once.
#pragma once

#include "kernels/products.h"

namespace perpend::internal::PERPEND_VARIANT {

struct ReflectorPanel {
  const double* tails[kTileRows];
  double heads[kTileRows];
  double gains[kTileRows];
  double overlaps[kTileRows][kTileRows];  // tails[i]' * tails[j]
  Index size;
};

// Reflects Count columns, the first of which defines the reflector. `dots` holds its products with
// them, and is left holding those of the next reflector, which come from the same sweep.
template <int Count>
void factor_panel(Index rows, Panel block, Panel factor, const double (&dots)[Count],
                  ReflectorPanel& panel) {
  // Squares below this have lost bits to underflow, and are negligible beside a scaled column.
  constexpr double kNegligible = 0x1p-960;
  double head = 0;
  double gain = 0;
  if (!(dots[0] < kNegligible)) {
    // Parlett's form of the head keeps the diagonal positive without cancellation.
    const double diagonal = factor.data[0];
    const double norm = __builtin_sqrt((diagonal * diagonal) + dots[0]);
    head = -dots[0] / (diagonal + norm);
    gain = 2 / ((head * head) + dots[0]);
    factor.data[0] = norm;
  }
  panel.heads[panel.size - Count] = head;
  panel.gains[panel.size - Count] = gain;

  if constexpr (Count > 1) {
    Vec amounts[Count - 1];
    PERPEND_UNROLL
    for (int j = 1; j < Count; ++j) {
      double& entry = factor.data[j * factor.stride];
      const double amount = gain * ((head * entry) + dots[j]);
      entry -= head * amount;
      amounts[j - 1] = broadcast(-amount);
    }
    Vec sums[Count - 1] = {};
    for (Index row = 0; row < rows; row += kLanes) {
      const Vec tail = load(block.data + row);
      Vec updated[Count - 1];
      PERPEND_UNROLL
      for (int j = 0; j < Count - 1; ++j) {
        double* const address = block.data + ((j + 1) * block.stride) + row;
        updated[j] = multiply_add(tail, amounts[j], load(address));
        store(address, updated[j]);
        sums[j] = multiply_add(updated[0], updated[j], sums[j]);
      }
    }
    double next[Count - 1];
    PERPEND_UNROLL
    for (int j = 0; j < Count - 1; ++j) next[j] = sum(sums[j]);
    factor_panel<Count - 1>(rows, {block.data + block.stride, block.stride, Count - 1},
                            {factor.data + factor.stride + 1, factor.stride, Count - 1}, next,
                            panel);
  }
}

template <int Count>
ReflectorPanel make_panel(Index rows, Panel block, Panel factor) {
  ReflectorPanel panel{};
  panel.size = Count;
  point_at(block.data, block.stride, 0, Count, panel.tails);
  Vec sums[Count] = {};
  for (Index row = 0; row < rows; row += kLanes) {
    PERPEND_UNROLL
    for (int j = 0; j < Count; ++j) {
      sums[j] = multiply_add(load(block.data + row), load(panel.tails[j] + row), sums[j]);
    }
  }
  double dots[Count];
  PERPEND_UNROLL
  for (int j = 0; j < Count; ++j) dots[j] = sum(sums[j]);
  factor_panel<Count>(rows, block, factor, dots, panel);

  Vec overlaps[Count][Count] = {};
  for (Index row = 0; row < rows; row += kLanes) {
    PERPEND_UNROLL
    for (int i = 1; i < Count; ++i) {
      PERPEND_UNROLL
      for (int j = 0; j < i; ++j) {
        overlaps[i][j] =
            multiply_add(load(panel.tails[i] + row), load(panel.tails[j] + row), overlaps[i][j]);
      }
    }
  }
  PERPEND_UNROLL
  for (int i = 1; i < Count; ++i) {
    PERPEND_UNROLL
    for (int j = 0; j < i; ++j) panel.overlaps[i][j] = sum(overlaps[i][j]);
  }
  return panel;
}

template <int Wide>
__attribute__((noinline)) void apply_panel(Index rows, const ReflectorPanel& panel, Panel block,
                                           Panel factor, Lookahead& ahead) {
  double amounts[Wide][kTileRows];
  dot_tile(rows, panel.tails, block.data, block.stride, amounts, ahead);
  Vec negated[Wide][kTileRows];
  PERPEND_UNROLL
  for (int j = 0; j < Wide; ++j) {
    PERPEND_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      double amount = 0;
      if (i < panel.size) {
        double& entry = factor.data[(j * factor.stride) + i];
        amount = (panel.heads[i] * entry) + amounts[j][i];
        PERPEND_UNROLL
        for (int k = 0; k < i; ++k) amount -= panel.overlaps[i][k] * amounts[j][k];
        amount *= panel.gains[i];
        entry -= panel.heads[i] * amount;
      }
      amounts[j][i] = amount;
      negated[j][i] = broadcast(-amount);
    }
  }
  Prefetcher prefetcher(ahead, Index{kLanes} * kTileRows * Wide);
  for (Index row = 0; row < rows; row += kLanes) {
    prefetcher.fetch();
    Vec tails[kTileRows];
    PERPEND_UNROLL
    for (int i = 0; i < kTileRows; ++i) tails[i] = load(panel.tails[i] + row);
    PERPEND_UNROLL
    for (int j = 0; j < Wide; ++j) {
      double* const address = block.data + (j * block.stride) + row;
      Vec value = load(address);
      PERPEND_UNROLL
      for (int i = 0; i < kTileRows; ++i) value = multiply_add(tails[i], negated[j][i], value);
      store(address, value);
    }
  }
}

inline void householder(Index rows, Panel block, Index first, Index num_reflectors, Panel factor,
                        Lookahead& ahead) {
  for_column_tiles<kTileRows>(first, num_reflectors, [&]<int Count>(Index top) {
    const auto block_at = [&](Index j) {
      return Panel{block.data + (j * block.stride), block.stride, block.columns - j};
    };
    const auto factor_at = [&](Index j) {
      return Panel{factor.data + (j * factor.stride) + top, factor.stride, block.columns - j};
    };
    const ReflectorPanel panel = make_panel<Count>(rows, block_at(top), factor_at(top));
    for_column_tiles<kTileColumns>(top + Count, block.columns, [&]<int Wide>(Index j) {
      apply_panel<Wide>(rows, panel, block_at(j), factor_at(j), ahead);
    });
  });
}

}  // namespace perpend::internal::PERPEND_VARIANT
