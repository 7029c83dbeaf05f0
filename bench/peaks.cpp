// Prints this machine's read bandwidth in bytes a second, and its multiply-adds a second.
// kernels.py compiles it for the processor at hand, and passes the number of threads.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 8;
#elif defined(__AVX__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif
using Vec = double __attribute__((vector_size(8 * kLanes)));
constexpr int kChains = 12;

volatile double sink = 1;

template <class Work>
double best_seconds(int threads, const Work& work) {
  double best = 1e9;
  for (int run = 0; run < 8; ++run) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> pool;
    for (int thread = 0; thread < threads; ++thread) pool.emplace_back(work, thread);
    for (std::thread& thread : pool) thread.join();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count());
  }
  return best;
}

double bandwidth(int threads) {
  constexpr long kBytes = 1L << 29;
  auto* const values = static_cast<Vec*>(std::aligned_alloc(1 << 21, kBytes));
#if defined(MADV_HUGEPAGE)
  madvise(values, kBytes, MADV_HUGEPAGE);
#endif
  const long share = kBytes / long{sizeof(Vec)} / threads / 4 * 4;
  std::fill_n(values, share * threads, Vec{} + 1);
  const double seconds = best_seconds(threads, [&](int thread) {
    Vec sums[4] = {};
    for (long i = thread * share; i < (thread + 1) * share; i += 4) {
      for (int k = 0; k < 4; ++k) sums[k] += values[i + k];
    }
    sink = (sums[0] + sums[1] + sums[2] + sums[3])[0];
  });
  std::free(values);
  return kBytes / seconds;
}

double multiply_adds(int threads) {
  constexpr long kSteps = 20'000'000;
  const double seconds = best_seconds(threads, [](int /*thread*/) {
    const Vec factor = Vec{} + (0.5 / (1 + (sink * sink)));
    Vec sums[kChains];
    for (int k = 0; k < kChains; ++k) sums[k] = factor + static_cast<double>(k);
    for (long step = 0; step < kSteps; ++step) {
      for (Vec& sum : sums) sum = (sum * factor) + factor;
    }
    for (const Vec& sum : sums) sink = sum[0];
  });
  return static_cast<double>(threads * kSteps * kChains * kLanes) / seconds;
}

}  // namespace

int main(int count, char** arguments) {
  const int threads = count > 1 ? std::atoi(arguments[1]) : 1;
  std::printf("%g %g\n", bandwidth(threads), multiply_adds(threads));
}
