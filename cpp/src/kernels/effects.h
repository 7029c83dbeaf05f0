// Subtracts absorbed effects from a block, and sums a block by level. A table has a row for each
// node while a block is column-major, so tiles are transposed in registers on the way.
#pragma once

#include "kernels/compensated.h"

namespace perpend::internal::PERPEND_VARIANT {

// A tile has kLanes rows and kTileWidth columns.
inline constexpr int kTileWidth = kLanes < kTableMultiple ? kLanes : kTableMultiple;
using TileRow = double __attribute__((vector_size(8 * kTileWidth)));
using Tile = Vec[kTileWidth];

PERPEND_INLINE void store_row(double* address, TileRow value) {
  // NOLINTNEXTLINE(modernize-use-using): in an alias declaration Clang ignores the alignment.
  typedef double Unaligned __attribute__((vector_size(8 * kTileWidth), aligned(8)));
  *reinterpret_cast<Unaligned*>(address) = value;
}

// Turns columns into rows, or back. With eight lanes, vector i holds rows i and i + 4.
PERPEND_INLINE void transpose_tile(Tile& tile) {
  exchange<1>(tile[0], tile[1]);
#if defined(__AVX2__)
  exchange<1>(tile[2], tile[3]);
  exchange<2>(tile[0], tile[2]);
  exchange<2>(tile[1], tile[3]);
#endif
}

PERPEND_INLINE TileRow row_of(const Tile& rows, int i) {
#if defined(__AVX512F__)
  return i < kTileWidth ? _mm512_maskz_extractf64x4_pd(0xff, rows[i], 0)
                        : _mm512_maskz_extractf64x4_pd(0xff, rows[i - kTileWidth], 1);
#else
  return rows[i];
#endif
}

PERPEND_INLINE void gather_columns(const double* table, const Index* offsets, Tile& tile) {
  PERPEND_UNROLL
  for (int i = 0; i < kTileWidth; ++i) {
#if defined(__AVX512F__)
    tile[i] =
        _mm512_maskz_insertf64x4(0xff, _mm512_castpd256_pd512(read<TileRow>(table + offsets[i])),
                                 read<TileRow>(table + offsets[i + kTileWidth]), 1);
#else
    tile[i] = load(table + offsets[i]);
#endif
  }
  transpose_tile(tile);
}

// Prefetches the nodes of a later tile, in the columns that start at `table`.
PERPEND_INLINE void prefetch_nodes(const EffectTerm& term, Index row, const double* table) {
  if (!term.scattered) return;
  PERPEND_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    __builtin_prefetch(table + term.start + term.offsets[row + kNodeLookahead + i]);
  }
}

inline bool locate_levels(Index count, const std::int32_t* codes, LevelPlaces places,
                          Index* __restrict offsets) {
  Index outside = 0;
  for (Index i = 0; i < count; ++i) {
    const Index code = codes[i];
    const bool inside = static_cast<std::uint64_t>(code - places.first) <
                        static_cast<std::uint64_t>(places.end - places.first);
    const Index offset =
        (code * places.step) + (code < places.boundary ? places.below : places.above);
    offsets[i] = inside ? offset : 0;
    outside |= inside ? 0 : 1;
  }
  return outside == 0;
}

inline void widen_code_range(Index count, const std::int32_t* codes, std::int32_t& least_code,
                             std::int32_t& greatest_code) {
  std::int32_t low = least_code;
  std::int32_t high = greatest_code;
  for (Index i = 0; i < count; ++i) {
    low = codes[i] < low ? codes[i] : low;
    high = codes[i] > high ? codes[i] : high;
  }
  least_code = low;
  greatest_code = high;
}

// Subtracts a term from a tile, whose two floats are `high` and `low`. `table` starts at the tile's
// first column.
template <bool HasLow, int Wide>
PERPEND_INLINE void subtract_term(const EffectTerm& term, Index row, TwoFloats table, Tile& high,
                                  Tile& low) {
  Tile effects;
  Tile remainders = {};
  prefetch_nodes(term, row, table.high);
  if constexpr (HasLow) prefetch_nodes(term, row, table.low);
  gather_columns(table.high + term.start, term.offsets + row, effects);
  if constexpr (HasLow) gather_columns(table.low + term.start, term.offsets + row, remainders);
  if (term.high != nullptr) {
    const Vec slope = load(term.high + row);
    const Vec slope_low = load(term.low + row);
    PERPEND_UNROLL
    for (int j = 0; j < Wide; ++j) {
      const Vec product = effects[j] * slope;
      low[j] -=
          multiply_add(effects[j], slope_low, product_excess(effects[j], slope, product, product));
      if constexpr (HasLow) remainders[j] *= slope;
      effects[j] = product;
    }
  }
  PERPEND_UNROLL
  for (int j = 0; j < Wide; ++j) {
    const Vec lost = subtract_exactly(high[j], effects[j]);
    low[j] += HasLow ? lost - remainders[j] : lost;
  }
}

template <bool HasLow>
void subtract_effects_in(const EffectsJob job, const double* shifts, TwoFloats table,
                         Lookahead& ahead) {
  Prefetcher prefetcher(ahead, kPackCost * kTileWidth * kLanes);
  for (Index row = 0; row < job.rows; row += kLanes) {
    for_column_tiles<kTileWidth>(
        0, job.num_columns, [&]<int Wide>(Index left) __attribute__((always_inline)) {
          Tile high;
          Tile low;
          PERPEND_UNROLL
          for (int j = 0; j < Wide; ++j) {
            high[j] = load(job.high[left + j] + row);
            low[j] = subtract_exactly(high[j], broadcast(shifts[left + j]));
          }
          for (Index k = 0; k < job.num_terms; ++k) {
            prefetcher.fetch();
            subtract_term<HasLow, Wide>(job.terms[k], row,
                                        {table.high + left, HasLow ? table.low + left : nullptr},
                                        high, low);
          }
          PERPEND_UNROLL
          for (int j = 0; j < Wide; ++j) {
            low[j] = add_exactly(high[j], low[j]);
            if (job.multipliers != nullptr) {
              high[j] *= load(job.multipliers + row);
              low[j] *= load(job.multipliers + row);
            }
            store(job.high[left + j] + row, high[j]);
            store(job.low[left + j] + row, low[j]);
          }
        });
  }
}

inline void subtract_effects(const EffectsJob& job, const double* shifts, TwoFloats table,
                             Lookahead& ahead) {
  (table.low != nullptr ? subtract_effects_in<true> : subtract_effects_in<false>)(job, shifts,
                                                                                  table, ahead);
}

// A tile of a block, in one float or in two.
template <bool Compensated>
struct LongTile {
  Tile high;
  Tile low;

  PERPEND_INLINE void multiply_rows(Vec factor, Vec factor_low) {
    PERPEND_UNROLL
    for (int j = 0; j < kTileWidth; ++j) {
      const Vec product = high[j] * factor;
      if constexpr (Compensated) {
        const Vec excess = product_excess(high[j], factor, product, product);
        low[j] = multiply_add(low[j], factor, multiply_add(high[j], factor_low, excess));
      }
      high[j] = product;
    }
  }

  PERPEND_INLINE void transpose() {
    transpose_tile(high);
    if constexpr (Compensated) transpose_tile(low);
  }

  // The tile must be transposed. Rows are added one by one, since two of them may share a node.
  PERPEND_INLINE void scatter(const Index* offsets, Index start, double* sums,
                              double* remainders) const {
    PERPEND_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      const Index at = start + offsets[i];
      auto total = read<TileRow>(sums + at);
      if constexpr (Compensated) {
        const TileRow lost = add_exactly(total, row_of(high, i)) + row_of(low, i);
        store_row(remainders + at, read<TileRow>(remainders + at) + lost);
      } else {
        total += row_of(high, i);
      }
      store_row(sums + at, total);
    }
  }
};

template <bool Compensated>
void sum_by_level_in(const EffectsJob job, double* sums, double* remainders, Lookahead& ahead) {
  Prefetcher prefetcher(ahead, kPackCost * kTileWidth * kLanes);
  // Sorted rows add to one node many times over, and each addition waits for the last. So the tiles
  // come from the two halves of the block in turn.
  const Index tiles = job.rows / kLanes;
  for (Index tile = 0; tile < tiles; ++tile) {
    const Index row = kLanes * ((tile / 2) + ((tile % 2) * ((tiles + 1) / 2)));
    for (Index left = 0; left < job.num_columns; left += kTileWidth) {
      LongTile<Compensated> columns{};
      PERPEND_UNROLL
      for (int j = 0; j < kTileWidth; ++j) {
        if (left + j >= job.num_columns) continue;
        columns.high[j] = load(job.high[left + j] + row);
        if constexpr (Compensated) columns.low[j] = load(job.low[left + j] + row);
      }
      if (job.multipliers != nullptr) columns.multiply_rows(load(job.multipliers + row), Vec{});
      LongTile<Compensated> rows = columns;
      rows.transpose();
      for (Index k = 0; k < job.num_terms; ++k) {
        prefetcher.fetch();
        const EffectTerm term = job.terms[k];
        prefetch_nodes(term, row, sums + left);
        if constexpr (Compensated) prefetch_nodes(term, row, remainders + left);
        if (term.high == nullptr) {
          rows.scatter(term.offsets + row, term.start + left, sums, remainders);
          continue;
        }
        LongTile<Compensated> products = columns;
        products.multiply_rows(load(term.high + row), load(term.low + row));
        products.transpose();
        products.scatter(term.offsets + row, term.start + left, sums, remainders);
      }
    }
  }
}

inline void sum_by_level(const EffectsJob& job, double* high, double* low, Lookahead& ahead) {
  (low != nullptr ? sum_by_level_in<true> : sum_by_level_in<false>)(job, high, low, ahead);
}

}  // namespace perpend::internal::PERPEND_VARIANT
