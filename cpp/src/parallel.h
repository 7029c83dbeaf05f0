// Threads that live for one call, so that nothing is left to break after a fork.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "perpend/column.h"
#include "perpend/execution.h"

namespace perpend::internal {

// Long loops call check() often. It throws when the caller, or another thread's error, stops the
// work.
class Checkpoint {
 public:
  explicit Checkpoint(const Execution& execution, const std::atomic<bool>* stopped = nullptr)
      : execution_(execution), stopped_(stopped) {}

  void check();

 private:
  const Execution& execution_;
  const std::atomic<bool>* stopped_;
};

// Hands out the numbers 0 to count - 1, each to one thread.
class Tasks {
 public:
  explicit Tasks(Index count) : count_(count) {}

  bool take(Index& task) {
    task = next_++;
    return task < count_;
  }

 private:
  Index count_;
  std::atomic<Index> next_ = 0;
};

using ThreadBody = std::function<void(Tasks&, Checkpoint&)>;

// Runs `body` on as many threads as the tasks and the cost, in processor cycles, can use.
void share_tasks(Index count, double cycles, const Execution& execution, const ThreadBody& body);

// Merges the results of tasks in a binary tree that depends only on their number, so the order in
// which they finish changes nothing. A result is stored for its sibling, so no thread waits.
template <class Result>
class MergeTree {
 public:
  explicit MergeTree(Index count) : count_(count) {}

  template <class Merge>
  void add(Index task, Result result, const Merge& merge) {
    for (Index width = 1; width < count_; width *= 2, task /= 2) {
      const Index sibling = task ^ 1;
      if (sibling * width >= count_) continue;
      std::unique_lock lock(mutex_);
      auto waiting = waiting_.extract({width, sibling});
      if (!waiting) {
        waiting_.emplace(std::pair{width, task}, std::move(result));
        return;
      }
      lock.unlock();
      if (sibling < task) std::swap(result, waiting.mapped());
      merge(result, waiting.mapped());
    }
    root_ = std::move(result);
  }

  Result take_root() { return std::move(root_); }

 private:
  Index count_;
  std::mutex mutex_;
  std::map<std::pair<Index, Index>, Result> waiting_;
  Result root_;
};

}  // namespace perpend::internal
