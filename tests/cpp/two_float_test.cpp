#include "two_float.h"

#include <gtest/gtest.h>

#include <random>

namespace perpend::internal {
namespace {

TEST(TwoFloat, ProductsAreExact) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (int trial = 0; trial < 10000; ++trial) {
    const std::uint64_t a = random() >> 11;
    const std::uint64_t b = random() >> 11;
    const TwoFloat product = exact_product(static_cast<double>(a), static_cast<double>(b));
    // The low part is a whole number below 2^53, so the last 64 bits of the product settle it.
    const auto high = static_cast<std::uint64_t>(std::fmod(product.high, 0x1p64));
    ASSERT_EQ(product.low, static_cast<double>(static_cast<std::int64_t>((a * b) - high)));
  }
}

}  // namespace
}  // namespace perpend::internal
