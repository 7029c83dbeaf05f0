#include "parallel.h"

#if defined(__linux__)
#include <sched.h>
#endif

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <future>
#include <limits>
#include <system_error>
#include <thread>

#include "perpend/errors.h"

namespace perpend {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();
constexpr std::chrono::milliseconds kPollInterval{50};

// Starting and joining a thread takes about as long as this.
constexpr double kCyclesPerThread = 3e5;

// Unwinds a thread after another one has failed or been interrupted.
struct Stopped : std::exception {};

int whole_processors(double quota, double period) {
  return quota > 0 && period > 0 ? static_cast<int>(std::ceil(quota / period)) : kUnlimited;
}

int cgroup_quota() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  double quota = 0;
  double period = 0;
  std::ifstream(root / "cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream(root / "cpu/cpu.cfs_period_us") >> period;
  int limit = whole_processors(quota, period);

  // Under version 2, this process's group and every group above it may set a quota.
  std::filesystem::path group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(4);
  }
  for (;; group = group.parent_path()) {
    if (std::ifstream(root / group / "cpu.max") >> quota >> period) {
      limit = std::min(limit, whole_processors(quota, period));
    }
    if (!group.has_relative_path()) return limit;
  }
}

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
  if (quota == 0) quota = cgroup_quota();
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
