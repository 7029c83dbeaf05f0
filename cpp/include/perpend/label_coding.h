// Gives each distinct label a code from 0, in time linear in the number of rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace perpend {

// The integer for which each code stands.
struct IntegerLevels {
  // The integers by code. If this is empty, code c stands for `first + c`, and at least half of
  // the codes occur.
  std::vector<std::int64_t> values;
  std::int64_t first = 0;
  std::int32_t count = 0;
};

// Writes the code of each label. `codes` must be as long as `labels`.
IntegerLevels code_integers(std::span<const std::int32_t> labels, std::span<std::int32_t> codes);
IntegerLevels code_integers(std::span<const std::int64_t> labels, std::span<std::int32_t> codes);

// Numbers 64-bit keys in the order of their first appearance, by open addressing. A caller can
// prefetch slots, which std::unordered_map does not allow: a large table waits mostly on memory.
class CodeTable {
 public:
  void prefetch(std::uint64_t key) const { __builtin_prefetch(&slots_[home(key)]); }

  // The code with this key for which `matches(code)` holds, or else the next new one.
  template <class Matches>
  std::int32_t code(std::uint64_t key, const Matches& matches) {
    for (std::size_t place = home(key);; place = (place + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[place];
      if (slot.code < 0) {
        return insert(key, place);
      }
      if (slot.key == key && matches(slot.code)) {
        return slot.code;
      }
    }
  }

 private:
  struct Slot {
    std::uint64_t key = 0;
    std::int32_t code = -1;
  };

  // The high bits of SplitMix64's finalizer, which depend on every bit of the key.
  [[nodiscard]] std::size_t home(std::uint64_t key) const {
    key = (key ^ (key >> 30U)) * 0xbf58476d1ce4e5b9U;
    key = (key ^ (key >> 27U)) * 0x94d049bb133111ebU;
    return key >> (64 - bits_);
  }

  std::int32_t insert(std::uint64_t key, std::size_t place);

  unsigned bits_ = 8;
  std::vector<Slot> slots_ = std::vector<Slot>(std::size_t{1} << bits_);
  std::int32_t count_ = 0;
};

// Numbers texts in the order of their first appearance, over any number of calls.
class TextCoder {
 public:
  // Writes the code of each text. A view of a null pointer is a missing label, and gets -1.
  void add(std::span<const std::string_view> texts, std::span<std::int32_t> codes);

  // The distinct texts, each followed by a null character.
  [[nodiscard]] const std::string& joined() const { return joined_; }
  // Where each text starts in `joined`, and then the length of that.
  [[nodiscard]] const std::vector<std::int64_t>& starts() const { return starts_; }

 private:
  [[nodiscard]] std::string_view text(std::int32_t code) const;

  CodeTable table_;
  std::string joined_;
  std::vector<std::int64_t> starts_ = {0};
};

}  // namespace perpend
