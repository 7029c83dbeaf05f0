// Chooses the kernels at run time.
#include <atomic>
#include <cstdlib>
#include <stdexcept>

#include "kernels/kernels.h"
#include "perpend/execution.h"

namespace perpend::internal {

#if defined(__aarch64__)
namespace neon {
extern const Kernels kKernels;
}
#else
namespace baseline {
extern const Kernels kKernels;
}
#endif
#if defined(__x86_64__)
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
#endif

namespace {

std::vector<const Kernels*> supported() {
#if defined(__aarch64__)
  return {&neon::kKernels};
#else
  std::vector<const Kernels*> found{&baseline::kKernels};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(&avx2::kKernels);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
      found.push_back(&avx512::kKernels);
    }
  }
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
