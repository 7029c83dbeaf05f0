// An array that starts on a cache line and is not initialised, so that the threads that fill it
// also take its page faults.
#pragma once

#include <cstddef>
#include <memory>

#include "block.h"

namespace perpend::internal {

template <class Value>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index count) {
    const std::size_t bytes = count * sizeof(Value);
    std::size_t space = bytes + kCacheLine;
    storage_ = std::unique_ptr<char[]>(new char[space]);
    void* start = storage_.get();
    data_ = static_cast<Value*>(std::align(kCacheLine, bytes, start, space));
    prefer_large_pages(data_, static_cast<Index>(bytes / sizeof(double)));
  }

  // Null if the buffer was made without a count.
  [[nodiscard]] Value* data() const { return data_; }
  Value& operator[](Index i) const { return data_[i]; }

 private:
  std::unique_ptr<char[]> storage_;
  Value* data_ = nullptr;
};

}  // namespace perpend::internal
