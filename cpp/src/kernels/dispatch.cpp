// Chooses the kernels at run time.
#include <atomic>
#include <cstdlib>
#include <stdexcept>

#include "kernels/kernels.h"
#include "perpend/execution.h"

// It comes last, since its macros clash with the headers of Microsoft's library.
#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace perpend::internal {

#if defined(__aarch64__)
namespace neon {
extern const Kernels kKernels;
}  // namespace neon
#else
namespace baseline {
extern const Kernels kKernels;
}  // namespace baseline
#endif
#if defined(__x86_64__)
namespace avx2 {
extern const Kernels kKernels;
}  // namespace avx2
namespace avx512 {
extern const Kernels kKernels;
}  // namespace avx512
#endif

namespace {

#if defined(__x86_64__)
// Whether the processor has AVX, FMA and these further features, and the system saves these
// registers. __builtin_cpu_supports would need a library that clang-cl does not link.
bool can_run(unsigned features, unsigned registers) {
  constexpr unsigned kBasics = bit_OSXSAVE | bit_AVX | bit_FMA;
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  if (__get_cpuid(1, &a, &b, &c, &d) == 0 || (c & kBasics) != kBasics) return false;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0 || (b & features) != features) return false;
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return (a & registers) == registers;
}
#endif

std::vector<const Kernels*> supported() {
#if defined(__aarch64__)
  return {&neon::kKernels};
#else
  std::vector<const Kernels*> found{&baseline::kKernels};
#if defined(__x86_64__)
  constexpr unsigned kAvxRegisters = 0x06;
  constexpr unsigned kAvx512Registers = 0xe6;
  constexpr unsigned kAvx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW;
  if (can_run(bit_AVX2, kAvxRegisters)) found.push_back(&avx2::kKernels);
  if (can_run(bit_AVX2 | kAvx512, kAvx512Registers)) found.push_back(&avx512::kKernels);
#endif
  return found;
#endif
}

const Kernels* named(const std::string& name) {
  std::string choices;
  for (const Kernels* candidate : supported()) {
    if (name == candidate->name) return candidate;
    choices += (choices.empty() ? "" : ", ") + std::string(candidate->name);
  }
  throw std::invalid_argument("this processor has no instruction set '" + name +
                              "': set PERPEND_INSTRUCTION_SET to one of " + choices);
}

std::atomic<const Kernels*>& chosen() {
  static std::atomic<const Kernels*> choice = [] {
    const char* const name = std::getenv("PERPEND_INSTRUCTION_SET");
    return name != nullptr && *name != '\0' ? named(name) : supported().back();
  }();
  return choice;
}

}  // namespace

const Kernels& kernels() { return *chosen().load(std::memory_order_relaxed); }

}  // namespace perpend::internal

namespace perpend {

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const internal::Kernels* variant : internal::supported()) names.emplace_back(variant->name);
  return names;
}

std::string instruction_set() { return internal::kernels().name; }

void use_instruction_set(const std::string& name) { internal::chosen() = internal::named(name); }

}  // namespace perpend
