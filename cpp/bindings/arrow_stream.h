// Reads a column of text through Arrow's C stream interface, which pyarrow and polars both export.
// The three structs are fixed by https://arrow.apache.org/docs/format/CStreamInterface.html.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace perpend::bindings {

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

// The chunks of a stream of type string, large string or string view, held until destruction.
class ArrowText {
 public:
  // Delegating lets the destructor release the chunks if a later one cannot be read.
  explicit ArrowText(ArrowArrayStream& stream) : ArrowText(layout_of(stream)) {
    do {
      check(stream.get_next(&stream, &chunks_.emplace_back()));
    } while (chunks_.back().release != nullptr);
    chunks_.pop_back();
  }
  ArrowText(const ArrowText&) = delete;
  ArrowText& operator=(const ArrowText&) = delete;
  ~ArrowText() {
    for (ArrowArray& chunk : chunks_) {
      if (chunk.release != nullptr) {
        chunk.release(&chunk);
      }
    }
  }

  [[nodiscard]] const std::vector<ArrowArray>& chunks() const { return chunks_; }

  [[nodiscard]] std::int64_t length() const {
    std::int64_t total = 0;
    for (const ArrowArray& chunk : chunks_) {
      total += chunk.length;
    }
    return total;
  }

  // The text in a row of a chunk. A null gives a view of a null pointer.
  [[nodiscard]] std::string_view at(const ArrowArray& chunk, std::int64_t row) const {
    row += chunk.offset;
    const void* const valid = chunk.buffers[0];
    if (valid != nullptr && ((load<std::uint8_t>(valid, row / 8) >> (row % 8)) & 1) == 0) {
      return {};
    }
    if (layout_ == Layout::kViews) {
      return viewed(chunk, row);
    }
    return layout_ == Layout::kOffsets32 ? between<std::int32_t>(chunk, row)
                                         : between<std::int64_t>(chunk, row);
  }

 private:
  enum class Layout : std::uint8_t { kOffsets32, kOffsets64, kViews };

  explicit ArrowText(Layout layout) : layout_(layout) {}

  static void check(int status) {
    if (status != 0) {
      throw std::invalid_argument("the Arrow stream of the labels cannot be read");
    }
  }

  static Layout layout_of(ArrowArrayStream& stream) {
    ArrowSchema schema{};
    check(stream.get_schema(&stream, &schema));
    const std::string_view format = schema.format;
    const bool is_text = format == "u" || format == "U" || format == "vu";
    const Layout with_offsets = format == "u" ? Layout::kOffsets32 : Layout::kOffsets64;
    const Layout layout = format == "vu" ? Layout::kViews : with_offsets;
    schema.release(&schema);
    if (!is_text) {
      throw std::invalid_argument("the Arrow stream of the labels must hold text");
    }
    return layout;
  }

  // Arrow recommends aligned buffers, but does not require them.
  template <class Number>
  static Number load(const void* buffer, std::int64_t index) {
    Number number{};
    const auto offset = static_cast<std::size_t>(index) * sizeof(Number);
    std::memcpy(&number, static_cast<const char*>(buffer) + offset, sizeof(Number));
    return number;
  }

  template <class Offset>
  static std::string_view between(const ArrowArray& chunk, std::int64_t row) {
    const auto start = load<Offset>(chunk.buffers[1], row);
    const auto length = static_cast<std::size_t>(load<Offset>(chunk.buffers[1], row + 1) - start);
    // A chunk of empty texts may have no buffer of characters.
    return {length == 0 ? "" : static_cast<const char*>(chunk.buffers[2]) + start, length};
  }

  // A view has four 32-bit fields: the length, and then either the text itself, or a prefix, the
  // number of a buffer and an offset in it.
  static std::string_view viewed(const ArrowArray& chunk, std::int64_t row) {
    constexpr std::size_t kInlineLength = 12;
    const char* const view = static_cast<const char*>(chunk.buffers[1]) + (16 * row);
    const auto length = static_cast<std::size_t>(load<std::int32_t>(view, 0));
    if (length <= kInlineLength) {
      return {view + sizeof(std::int32_t), length};
    }
    const void* const buffer = chunk.buffers[2 + load<std::int32_t>(view, 2)];
    return {static_cast<const char*>(buffer) + load<std::int32_t>(view, 3), length};
  }

  Layout layout_;
  std::vector<ArrowArray> chunks_;
};

}  // namespace perpend::bindings
