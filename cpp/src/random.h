// Random numbers for probes and null vectors.
#pragma once

#include <random>

namespace perpend::internal {

// Numbers in [-1, 1) that are the same on every platform.
class Random {  // NOLINT(bugprone-random-generator-seed): fits are reproducible.
 public:
  double next() { return (static_cast<double>(engine_() >> 11) * 0x1p-52) - 1; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace perpend::internal
