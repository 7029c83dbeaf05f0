#include "parallel.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <stdexcept>

#include "fixtures.h"
#include "perpend/solve.h"

namespace perpend::testing {
namespace {

using internal::Checkpoint;
using internal::Tasks;

constexpr double kLongJob = 1e12;

TEST(MergeTree, HasOneShapeWhateverTheOrderOfArrival) {
  Indices order(6);
  std::iota(order.begin(), order.end(), 0);
  do {
    internal::MergeTree<std::string> tree(6);
    for (const Index task : order) {
      tree.add(task, std::to_string(task), [](std::string& left, const std::string& right) {
        left.insert(0, "(").append(right).append(")");
      });
    }
    ASSERT_EQ(tree.take_root(), "(((01)(23))(45))");
  } while (std::ranges::next_permutation(order).found);
}

TEST(ShareTasks, RunsEachTaskOnce) {
  std::vector<int> runs(1000);
  internal::share_tasks(1000, kLongJob, {.threads = 4}, [&](Tasks& tasks, Checkpoint& /*stop*/) {
    for (Index task = 0; tasks.take(task);) ++runs[task];
  });
  EXPECT_EQ(runs, std::vector<int>(1000, 1));
}

TEST(ShareTasks, StopsEndlessWorkAtAnErrorOnAnyThread) {
  const auto body = [](Tasks& tasks, Checkpoint& checkpoint) {
    Index task = 0;
    if (tasks.take(task) && task == 3) throw std::range_error("the last task");
    while (true) checkpoint.check();
  };
  EXPECT_THROW(internal::share_tasks(4, kLongJob, {.threads = 4}, body), std::range_error);
}

TEST(ShareTasks, PollsWhileTheCallerOnlyWaits) {
  const std::thread::id caller = std::this_thread::get_id();
  const auto body = [&](Tasks& /*tasks*/, Checkpoint& checkpoint) {
    while (std::this_thread::get_id() != caller) checkpoint.check();
  };
  const Execution execution{2, [] { throw std::range_error("interrupted"); }};
  EXPECT_THROW(internal::share_tasks(2, kLongJob, execution, body), std::range_error);
}

TEST(Fits, RunFromManyThreadsAtOnce) {
  const Planted problem(integers(20'000, 9), 1, true);
  const Data data = view(problem.design, problem.responses, true);
  std::vector<std::future<Solution>> fits;
  for (const Method method : {Method::cholesky, Method::qr, Method::svd, Method::cholesky}) {
    fits.push_back(std::async(std::launch::async, [&, method] {
      return solve(data, {.method = method}, {.threads = 3});
    }));
  }
  for (auto& fit : fits) EXPECT_EQ(fit.get().coef, problem.coef);
}

}  // namespace
}  // namespace perpend::testing
