// How work is run. Nothing here changes a result, except that each instruction set rounds sums in
// its own order.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace perpend {

struct Execution {
  int threads = 0;  // 0 means default_threads().
  // Called on the calling thread between blocks, so it has to be quick. Throwing stops the work.
  std::function<void()> poll;
};

// The least of the CPU affinity, the cgroup quota and OMP_NUM_THREADS.
int default_threads();

// The kernels that this processor can run, slowest first. The last is used, unless the environment
// variable PERPEND_INSTRUCTION_SET names another.
std::vector<std::string> instruction_sets();
std::string instruction_set();

// Switches to the named kernels. No fit may be running.
void use_instruction_set(const std::string& name);

}  // namespace perpend
