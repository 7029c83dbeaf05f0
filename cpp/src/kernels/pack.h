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

// The fingerprint is a sum of NH products (Black et al., UMAC, 1999), keyed by row and column, so
// that neither the layout, the block size nor the vector width changes it.
template <bool Multiplied, bool Hashed>
class Packer {
 public:
  PERPEND_INLINE Packer(const PackJob& job, const std::uint64_t* row_keys)
      : job_(job), row_keys_(row_keys) {}
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  PERPEND_INLINE ~Packer() {
    if constexpr (Hashed) {
      for (int lane = 0; lane < kLanes; ++lane) *job_.fingerprint += hash_[lane];
    }
  }

  template <class Read>
  PERPEND_INLINE void down_column(const PackColumn column, Index rows, Read read_at) {
    for (Index row = 0; row < rows; row += kLanes) put(column, row, read_at(row));
  }

  template <class Stored>
  PERPEND_INLINE void contiguous(const PackColumn& column, Prefetcher& prefetcher) {
    const char* const start = address_of(column.source, job_.first);
    down_column(column, job_.count, [&](Index row) {
      if (row % (2 * kRowMultiple) == 0) prefetcher.fetch(1);
      return load_as<Stored>(start + (row * sizeof(Stored)));
    });
  }

  // At least kLanes columns that lie side by side: square tiles are transposed in registers.
  template <class Stored>
  PERPEND_INLINE void side_by_side(const PackColumn* columns, Prefetcher& prefetcher) {
    const Index width = columns->neighbours;
    for (Index row = 0; row < job_.count; row += kLanes) {
      const char* starts[kLanes];
      PERPEND_UNROLL
      for (int i = 0; i < kLanes; ++i) starts[i] = address_of(columns->source, position(row + i));
      for (Index done = 0; done < width; done += kLanes) {
        // The last tile steps back, so as not to read past the end of the row.
        const Index left = least(done, width - kLanes);
        prefetcher.fetch(2);
        Vec tile[kLanes];
        PERPEND_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          tile[i] = load_as<Stored>(starts[i] + (left * sizeof(Stored)));
        }
        transpose(tile);
        PERPEND_UNROLL
        for (int j = 0; j < kLanes; ++j) {
          if (left + j >= done) put(columns[left + j], row, tile[j]);
        }
      }
    }
  }

  PERPEND_INLINE void staged(const PackColumn& column, Index rows) {
    double* const out = job_.block.data + (column.slot * job_.block.stride);
    if (rows > job_.count) {
      for (Index row = rows - kRowMultiple; row < rows; row += kLanes) store(out + row, Vec{});
    }
    stage(column.source, job_.selection, job_.first, job_.count, out);
    down_column(column, rows, [&](Index row) { return load(out + row); });
  }

 private:
  [[nodiscard]] PERPEND_INLINE Index position(Index row) const {
    return job_.selection != nullptr ? job_.selection[job_.first + row] : job_.first + row;
  }

  PERPEND_INLINE void put(const PackColumn& column, Index row, Vec raw) {
    if constexpr (Hashed) {
      hash_ += multiply_halves(bits_of(raw) ^ read<Bits>(row_keys_ + row) ^ column.key);
    }
    double* const out = job_.block.data + (column.slot * job_.block.stride) + row;
    if constexpr (Multiplied) {
      const Vec multiplier = load(job_.multipliers + row);
      const Vec scale = multiplier != 0 ? broadcast(column.scale) : Vec{};
      store(out, multiply_add(raw, scale, -broadcast(column.shift)) * multiplier);
    } else {
      store(out, multiply_add(raw, broadcast(column.scale), -broadcast(column.shift)));
    }
  }

  const PackJob job_;
  const std::uint64_t* row_keys_;
  Bits hash_{};
};

template <bool Multiplied, bool Hashed>
void pack_whole_vectors(const PackJob& job, const std::uint64_t* row_keys, Lookahead& ahead) {
  Packer<Multiplied, Hashed> packer(job, row_keys);
  Prefetcher prefetcher(ahead);
  for (Index j = 0; j < job.block.columns; ++j) {
    const PackColumn& column = job.columns[j];
    const Column& source = column.source;
    const bool doubles = source.codes == nullptr && source.type == Type::float64;
    const bool floats = source.codes == nullptr && source.type == Type::float32;
    if (column.neighbours >= kLanes) {
      if (doubles) packer.template side_by_side<double>(&column, prefetcher);
      if (floats) packer.template side_by_side<float>(&column, prefetcher);
      j += column.neighbours - 1;
    } else if (doubles && source.stride == 0) {
      const Vec constant = broadcast(read<double>(source.values));
      packer.down_column(column, job.count, [&](Index /*row*/) { return constant; });
    } else if (doubles && job.selection == nullptr && source.stride == sizeof(double)) {
      packer.template contiguous<double>(column, prefetcher);
    } else if (floats && job.selection == nullptr && source.stride == sizeof(float)) {
      packer.template contiguous<float>(column, prefetcher);
    } else {
      packer.staged(column, job.count);
    }
  }
}

template <bool Hashed>
void pack_with_keys(const PackJob& job, const std::uint64_t* row_keys, Lookahead& ahead) {
  PackJob part = job;
  part.count = job.count - (job.count % kRowMultiple);
  if (job.multipliers != nullptr) {
    pack_whole_vectors<true, Hashed>(part, row_keys, ahead);
  } else {
    pack_whole_vectors<false, Hashed>(part, row_keys, ahead);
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
  part.block.data += done;
  Packer<true, Hashed> packer(part, row_keys + done);
  for (Index j = 0; j < job.block.columns; ++j) packer.staged(job.columns[j], kRowMultiple);
}

inline void pack(const PackJob& job, Lookahead& ahead) {
  alignas(kCacheLine) std::uint64_t row_keys[kMaxBlockRows];
  if (job.fingerprint == nullptr) {
    pack_with_keys<false>(job, row_keys, ahead);
    return;
  }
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
