// Brings a block of rows into cache, from any layout and type, and transforms it on the way.
#pragma once

#include "kernels/vec.h"

namespace perpend::internal::PERPEND_VARIANT {

PERPEND_INLINE const char* address_of(const Column& column, Index position) {
  return static_cast<const char*>(column.values) + (position * column.stride);
}

template <class Stored>
PERPEND_INLINE Vec load_as(const char* address) {
  if constexpr (sizeof(Stored) == sizeof(double)) {
    return read<Vec>(address);
  } else {
#if defined(__AVX512F__)
    return _mm512_maskz_cvtps_pd(0xff, read<Floats>(address));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(read<Floats>(address));
#else
    return __builtin_convertvector(read<Floats>(address), Vec);
#endif
  }
}

PERPEND_INLINE Vec load_integers(const void* address) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtepi32_pd(0xff, read<__m256i>(address));
#else
  return __builtin_convertvector(read<Integers>(address), Vec);
#endif
}

// The one level at which a category's column is not +0, or -1 if it is no such dummy.
inline Index dummy_level(const Column& column) {
  if (column.codes == nullptr || column.values != &kOne || column.num_levels >= kManyLevels)
    return -1;
  Index found = -1;
  for (Index level = 0; level < column.num_levels; ++level) {
    if (read<std::uint64_t>(column.table + (level * column.table_stride)) == 0) continue;
    if (found >= 0) return -1;
    found = level;
  }
  return found;
}

template <class Read, int... Lane>
PERPEND_INLINE Vec gather(Read read_lane, std::integer_sequence<int, Lane...> /*lanes*/) {
  return Vec{static_cast<double>(read_lane(Lane))...};
}

template <class Stored>
void convert(const Column& column, const Index* selection, Index first, Index count,
             double* __restrict out) {
  const char* const start = address_of(column, first);
  if (selection != nullptr) {
    for (Index i = 0; i < count; ++i) {
      out[i] = static_cast<double>(read<Stored>(address_of(column, selection[first + i])));
    }
  } else if (column.stride == sizeof(Stored)) {
    for (Index i = 0; i < count; ++i) {
      out[i] = static_cast<double>(read<Stored>(start + (i * sizeof(Stored))));
    }
  } else {
    for (Index i = 0; i < count; ++i) {
      out[i] = static_cast<double>(read<Stored>(start + (i * column.stride)));
    }
  }
}

// The general route: any column, a row at a time, as plain doubles.
inline void stage(const Column& column, const Index* selection, Index first, Index count,
                  double* __restrict out) {
  const bool plain_category = column.codes != nullptr && column.values == &kOne;
  if (!plain_category) {
    // In the order of Type.
    constexpr decltype(&convert<double>) kConverters[] = {
        convert<double>,        convert<float>,         convert<std::int8_t>,
        convert<std::int16_t>,  convert<std::int32_t>,  convert<std::int64_t>,
        convert<std::uint8_t>,  convert<std::uint16_t>, convert<std::uint32_t>,
        convert<std::uint64_t>, convert<std::uint8_t>};
    kConverters[static_cast<int>(column.type)](column, selection, first, count, out);
  }
  if (column.type == Type::boolean) {
    for (Index i = 0; i < count; ++i) out[i] = out[i] == 0 ? 0 : 1;
  }
  if (column.codes == nullptr) return;
  for (Index i = 0; i < count; ++i) {
    const Index code = column.codes[selection != nullptr ? selection[first + i] : first + i];
    const bool known = code >= 0 && code < column.num_levels;
    const double entry = known ? column.table[code * column.table_stride] : __builtin_nan("");
    out[i] = plain_category ? entry : entry * out[i];
  }
}

// Writes `width` neighbouring columns of a sparse matrix as plain doubles, padded to `rows` rows.
inline void expand(const PackJob& job, const PackColumn* columns, Index width, Index rows) {
  for (Index j = 0; j < width; ++j) {
    for (Index row = 0; row < rows; row += kLanes) store(job.block + columns[j].start + row, Vec{});
  }
  const SparseMatrix matrix = *columns->source.sparse;
  for (Index i = 0; i < job.count; ++i) {
    const Index row = job.selection != nullptr ? job.selection[job.first + i] : job.first + i;
    for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; ++k) {
      const Index j = matrix.columns[k] - columns->source.sparse_column;
      if (j >= 0 && j < width) job.block[columns[j].start + i] = matrix.values[k];
    }
  }
}

// Transforms and stores the vectors of a column. The fingerprint is a sum of NH products (Black et
// al., UMAC, 1999), keyed by row and column, so that neither the layout, the block size nor the
// vector width changes it.
template <bool Multiplied, bool Hashed>
class Writer {
 public:
  PERPEND_INLINE Writer(const PackJob& job, const std::uint64_t* row_keys)
      : multipliers_(job.multipliers), row_keys_(row_keys), fingerprint_(job.fingerprint) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  PERPEND_INLINE ~Writer() {
    if constexpr (Hashed) {
      const Bits hash = hash_;
      PERPEND_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) *fingerprint_ += hash[lane];
    }
  }

  template <bool HashesZeros = true>
  PERPEND_INLINE void put(const PackColumn& column, double* out, Index row, Vec raw) {
    if constexpr (Hashed) {
      const Bits hash = multiply_halves(bits_of(raw) ^ read<Bits>(row_keys_ + row) ^ column.key);
      if constexpr (HashesZeros) {
        hash_ += hash;
      } else {
        hash_ += raw != 0 ? hash : Bits{};
      }
    }
    const Vec offset = broadcast(column.offset);
    if constexpr (Multiplied) {
      const Vec multiplier = load(multipliers_ + row);
      const Vec scale = multiplier != 0 ? broadcast(column.scale) : Vec{};
      store(out + column.start + row, multiply_add(raw, scale, offset) * multiplier);
    } else {
      store(out + column.start + row, multiply_add(raw, broadcast(column.scale), offset));
    }
  }

 private:
  const double* multipliers_;
  const std::uint64_t* row_keys_;
  std::uint64_t* fingerprint_;
  Bits hash_{};
};

template <bool Multiplied, bool Hashed>
struct Packer {
  const PackJob& job;
  const std::uint64_t* row_keys;
  Lookahead& ahead;

  template <bool HashesZeros = true, class Read>
  PERPEND_INLINE void down_column(const PackColumn column, Index rows, Read read_at) const {
    constexpr int kTall = 4;
    Writer<Multiplied, Hashed> writer(job, row_keys);
    Prefetcher prefetcher(ahead, kPackCost * kTall * kLanes);
    double* const out = job.block;
    for_row_tiles<kTall>(rows, [&]<int Tall>(Index row) __attribute__((always_inline)) {
      prefetcher.fetch();
      PERPEND_UNROLL
      for (Index i = 0; i < Index{Tall} * kLanes; i += kLanes) {
        writer.template put<HashesZeros>(column, out, row + i, read_at(row + i));
      }
    });
  }

  // Square tiles of columns that lie side by side are transposed in registers.
  template <class Stored>
  void transposed(const PackColumn* columns, Index width) const {
    Writer<Multiplied, Hashed> writer(job, row_keys);
    Prefetcher prefetcher(ahead, kPackCost * kLanes * kLanes);
    double* const out = job.block;
    for (Index row = 0; row < job.count; row += kLanes) {
      const char* starts[kLanes];
      PERPEND_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        const Index index = job.first + row + i;
        starts[i] = address_of(columns->source, job.selection ? job.selection[index] : index);
      }
      for (Index left = 0; left < width; left += kLanes) {
        prefetcher.fetch();
        Vec tile[kLanes];
        PERPEND_UNROLL
        for (int i = 0; i < kLanes; ++i)
          tile[i] = load_as<Stored>(starts[i] + (left * sizeof(Stored)));
        transpose(tile);
        PERPEND_UNROLL
        for (int j = 0; j < kLanes; ++j) writer.put(columns[left + j], out, row, tile[j]);
      }
    }
  }

  // Returns how many columns it packed.
  template <class Stored>
  Index floating(const PackColumn* columns) const {
    const Index width = columns->neighbours - (columns->neighbours % kLanes);
    if (width > 0) {
      transposed<Stored>(columns, width);
      return width;
    }
    const Index stride = columns->source.stride;
    const char* const base = address_of(columns->source, 0);
    const char* const start = address_of(columns->source, job.selection ? 0 : job.first);
    if (stride == 0) {
      const Vec constant = broadcast(read<Stored>(base));
      down_column(*columns, job.count, [=](Index /*row*/) { return constant; });
    } else if (job.selection != nullptr) {
      down_column(*columns, job.count, [=, positions = job.selection + job.first](Index row) {
        return gather([&](int i) { return read<Stored>(base + (positions[row + i] * stride)); },
                      Lanes{});
      });
    } else if (stride == sizeof(Stored)) {
      down_column(*columns, job.count,
                  [=](Index row) { return load_as<Stored>(start + (row * sizeof(Stored))); });
    } else {
      down_column(*columns, job.count, [=](Index row) {
        const char* const top = start + (row * stride);
        return gather([&](int i) { return read<Stored>(top + (i * stride)); }, Lanes{});
      });
    }
    return 1;
  }

  // Contiguous 32-bit integers, such as codes, need no staging.
  void integers(const PackColumn& column) const {
    const char* const start = address_of(column.source, job.first);
    down_column(column, job.count,
                [=](Index row) { return load_integers(start + (row * sizeof(std::int32_t))); });
  }

  // Nor does a dummy, which compares whole vectors of codes with its level.
  void dummy(const PackColumn& column, Index level) const {
    const Column& source = column.source;
    const Vec entry = broadcast(source.table[level * source.table_stride]);
    const auto own = static_cast<double>(level);
    const auto end = static_cast<double>(source.num_levels);
    down_column(column, job.count, [=, start = source.codes + job.first](Index row) {
      const Vec codes = load_integers(start + row);
      const Vec value = codes == own ? entry : Vec{};
      return ((codes >= 0) & (codes < end)) ? value : broadcast(__builtin_nan(""));
    });
  }

  void mostly_zero(const PackColumn& column, Index rows) const {
    const double* const values = job.block + column.start;
    down_column<false>(column, rows, [=](Index row) { return load(values + row); });
  }

  // Returns how many columns it packed.
  Index staged(const PackColumn* columns, Index rows) const {
    const PackColumn& column = *columns;
    if (column.source.sparse != nullptr) {
      expand(job, columns, column.neighbours, rows);
      for (Index j = 0; j < column.neighbours; ++j) mostly_zero(columns[j], rows);
      return column.neighbours;
    }
    double* const out = job.block + column.start;
    if (rows > job.count) {
      for (Index row = rows - kRowMultiple; row < rows; row += kLanes) store(out + row, Vec{});
    }
    stage(column.source, job.selection, job.first, job.count, out);
    if (column.source.num_levels >= kManyLevels) {
      mostly_zero(column, rows);
    } else {
      down_column(column, rows, [=](Index row) { return load(out + row); });
    }
    return 1;
  }

  void whole_vectors() const {
    for (Index j = 0; j < job.num_columns && job.count > 0;) {
      const Column& source = job.columns[j].source;
      const bool plain = source.codes == nullptr && source.sparse == nullptr;
      if (plain && source.type == Type::float64) {
        j += floating<double>(job.columns + j);
      } else if (plain && source.type == Type::float32) {
        j += floating<float>(job.columns + j);
      } else if (plain && source.type == Type::int32 && source.stride == sizeof(std::int32_t) &&
                 job.selection == nullptr) {
        integers(job.columns[j++]);
      } else if (const Index level = dummy_level(source); level >= 0 && job.selection == nullptr) {
        dummy(job.columns[j++], level);
      } else {
        j += staged(job.columns + j, job.count);
      }
    }
  }
};

template <bool Hashed>
void pack_with_keys(const PackJob& job, const std::uint64_t* row_keys, Lookahead& ahead) {
  PackJob part = job;
  part.count = job.count - (job.count % kRowMultiple);
  if (job.multipliers != nullptr) {
    Packer<true, Hashed>{part, row_keys, ahead}.whole_vectors();
  } else {
    Packer<false, Hashed>{part, row_keys, ahead}.whole_vectors();
  }
  const Index done = part.count;
  if (done == job.count) return;

  double multipliers[kRowMultiple] = {};
  for (Index i = done; i < job.count; ++i) {
    multipliers[i - done] = job.multipliers != nullptr ? job.multipliers[i] : 1;
  }
  part.first += done;
  part.count = job.count - done;
  part.multipliers = multipliers;
  part.block += done;
  const Packer<true, Hashed> packer{part, Hashed ? row_keys + done : nullptr, ahead};
  for (Index j = 0; j < job.num_columns;) j += packer.staged(job.columns + j, kRowMultiple);
}

inline void pack(const PackJob& job, Lookahead& ahead) {
  if (job.fingerprint == nullptr) {
    pack_with_keys<false>(job, nullptr, ahead);
    return;
  }
  alignas(kCacheLine) std::uint64_t row_keys[kMaxBlockRows];
  row_keys[0] = 0;
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15U;
  Bits multiples{};
  for (int lane = 0; lane < kLanes; ++lane) multiples[lane] = (job.first + lane + 1) * kOdd;
  for (Index row = 0; row < job.count + (-job.count & (kRowMultiple - 1)); row += kLanes) {
    const Bits keys = multiples ^ multiply_halves(multiples);
    __builtin_memcpy(row_keys + row, &keys, sizeof keys);
    multiples += kLanes * kOdd;
  }
  pack_with_keys<true>(job, row_keys, ahead);
}

inline WeightSummary weigh(Index rows, double root_scale, double* weights, double* roots,
                           double* indicators) {
  constexpr std::uint64_t kMantissa = (std::uint64_t{1} << 52) - 1;
  const Vec ones = broadcast(1);
  Vec count{};
  Vec total{};
  Vec greatest{};
  Vec least_positive = broadcast(__builtin_inf());
  // The logarithm of a product takes one call a block. Square roots are never subnormal, and
  // kMaxBlockRows mantissas below 2 cannot overflow.
  Vec mantissas = ones;
  Bits exponents{};
  for (Index row = 0; row < rows; row += kLanes) {
    const Vec weight = load(weights + row);
    const Vec root = square_root(weight);
    const Vec indicator = weight > 0 ? ones : Vec{};
    const Bits factor = bits_of(weight > 0 ? root : ones);
    mantissas *= from_bits((factor & kMantissa) | bits_of(ones));
    exponents += factor >> 52;
    count += indicator;
    total += weight;
    greatest = weight > greatest ? weight : greatest;
    const Vec positive = weight > 0 ? weight : least_positive;
    least_positive = positive < least_positive ? positive : least_positive;
    store(weights + row, weight * root_scale * root_scale);
    store(roots + row, root * root_scale);
    store(indicators + row, indicator);
  }
  WeightSummary summary{static_cast<Index>(sum(count)), sum(total), 0, __builtin_inf(), 0};
  double product = 1;
  Index exponent = -1023 * rows;
  for (int lane = 0; lane < kLanes; ++lane) {
    product *= mantissas[lane];
    exponent += static_cast<Index>(exponents[lane]);
    summary.least_positive = __builtin_fmin(summary.least_positive, least_positive[lane]);
    summary.greatest = __builtin_fmax(summary.greatest, greatest[lane]);
  }
  int carried = 0;
  product = __builtin_frexp(product, &carried);
  summary.sum_of_logs =
      2 * (__builtin_log(product) + (static_cast<double>(exponent + carried) * __builtin_log(2.0)));
  return summary;
}

}  // namespace perpend::internal::PERPEND_VARIANT
