#include "parallel.h"

#if defined(__linux__)
#include <sched.h>
#endif

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <future>
#include <limits>
#include <system_error>
#include <thread>

#include "control_groups.h"
#include "perpend/errors.h"

namespace perpend {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();
constexpr std::chrono::milliseconds kPollInterval{50};

// Starting and joining a thread takes about as long as this.
constexpr double kCyclesPerThread = 3e5;

// Unwinds a thread after another one has failed or been interrupted.
struct Stopped : std::exception {};

int available_processors() {
#if defined(__linux__)
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

int default_threads() {
  // An atomic is used because a fork while a static is initialised would leave its guard locked.
  static std::atomic<int> quota = 0;
  if (quota == 0) quota = internal::processor_quota().value_or(kUnlimited);
  const int limit = std::min(available_processors(), quota.load());
  const char* const setting = std::getenv("OMP_NUM_THREADS");
  const long asked = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
  return asked > 0 && asked < limit ? static_cast<int>(asked) : limit;
}

namespace internal {

void Checkpoint::check() {
  if (stopped_ != nullptr && stopped_->load(std::memory_order_relaxed)) throw Stopped();
  if (execution_.poll) execution_.poll();
}

void share_tasks(Index count, double cycles, const Execution& execution, const ThreadBody& body) {
  require(execution.threads >= 0, "threads must not be negative");
  Tasks tasks(count);
  auto threads =
      static_cast<Index>(std::min(static_cast<double>(count), cycles / kCyclesPerThread));
  if (threads > 1) {
    threads =
        std::min<Index>(threads, execution.threads > 0 ? execution.threads : default_threads());
  }

  std::atomic<bool> stopped = false;
  std::exception_ptr error;
  const auto guarded = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      if (!stopped.exchange(true)) error = std::current_exception();
    }
  };
  const auto help = [&] {
    const Execution unpolled;
    Checkpoint checkpoint(unpolled, &stopped);
    guarded([&] { body(tasks, checkpoint); });
  };

  // Each future joins its thread when it is destroyed.
  std::vector<std::future<void>> helpers;
  try {
    for (Index i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, help));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  guarded([&] {
    Checkpoint checkpoint(execution, &stopped);
    body(tasks, checkpoint);
    for (const auto& helper : helpers) {
      while (helper.wait_for(kPollInterval) != std::future_status::ready) checkpoint.check();
    }
  });
  helpers.clear();
  if (error) std::rethrow_exception(error);
}

}  // namespace internal
}  // namespace perpend
