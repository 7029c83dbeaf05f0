#include <thread>

#include "bindings.h"

namespace perpend::bindings {
namespace {

// At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its stack,
// which would abort the process. Such a thread stops here, as it does in later versions.
struct ParkIfUnwound {
  bool unwound = true;

  ~ParkIfUnwound() {
    if (!unwound) return;
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
};

// The destructor above runs only if the frame that holds it may throw.
[[gnu::noinline]] void restore_or_park(PyThreadState* state) {
  ParkIfUnwound guard;
  PyEval_RestoreThread(state);
  guard.unwound = false;
}

}  // namespace

GilRelease::~GilRelease() { restore_or_park(state_); }

void GilRelease::poll() {
  const Clock::time_point now = Clock::now();
  if (now < next_poll_) return;
  const bool first = next_poll_ == Clock::time_point{};
  next_poll_ = now + std::chrono::milliseconds(50);
  if (first) return;
  restore_or_park(state_);
  std::exception_ptr interruption;
  if (PyErr_CheckSignals() != 0) {
    interruption = std::make_exception_ptr(pybind11::error_already_set());
  }
  state_ = PyEval_SaveThread();
  if (interruption) std::rethrow_exception(interruption);
}

}  // namespace perpend::bindings
