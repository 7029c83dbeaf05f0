#include "perpend/label_coding.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <stdexcept>
#include <utility>

namespace perpend {
namespace {

constexpr std::int32_t kMaxLevels = std::numeric_limits<std::int32_t>::max();
// How many rows ahead a slot is fetched.
constexpr std::size_t kLookahead = 32;
// A range with up to so many values for each row gets a table with an entry for each value.
constexpr std::uint64_t kValuesPerRow = 4;

void check_lengths(std::size_t labels, std::size_t codes) {
  if (labels != codes) {
    throw std::invalid_argument("there must be a code for each label");
  }
}

template <class Integer>
IntegerLevels code_scattered(std::span<const Integer> labels, std::span<std::int32_t> codes) {
  IntegerLevels levels;
  CodeTable table;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (row + kLookahead < labels.size()) {
      table.prefetch(static_cast<std::uint64_t>(labels[row + kLookahead]));
    }
    const Integer label = labels[row];
    codes[row] = table.code(static_cast<std::uint64_t>(label), [](std::int32_t) { return true; });
    if (codes[row] == levels.count) {
      levels.values.push_back(label);
      ++levels.count;
    }
  }
  return levels;
}

// Codes labels that lie within `span` of `least`, and renumbers them only if most values are
// absent.
template <class Integer>
IntegerLevels code_close(std::span<const Integer> labels, std::span<std::int32_t> codes,
                         std::int64_t least, std::uint64_t span) {
  std::vector<std::uint8_t> occurs(span + 1);
  std::uint8_t* const flags = occurs.data();
  for (std::size_t row = 0; row < labels.size(); ++row) {
    // The bound holds even if another thread edits the labels.
    const std::uint64_t offset =
        std::min(static_cast<std::uint64_t>(labels[row]) - static_cast<std::uint64_t>(least), span);
    codes[row] = static_cast<std::int32_t>(offset);
    flags[offset] = 1;
  }
  if (2 * std::ranges::count(occurs, 1) >= std::ssize(occurs)) {
    return {.values = {}, .first = least, .count = static_cast<std::int32_t>(span + 1)};
  }
  IntegerLevels levels;
  std::vector<std::int32_t> code_of(occurs.size());
  for (std::size_t offset = 0; offset < occurs.size(); ++offset) {
    if (occurs[offset] != 0) {
      code_of[offset] = levels.count++;
      levels.values.push_back(least + static_cast<std::int64_t>(offset));
    }
  }
  for (std::int32_t& code : codes) {
    code = code_of[static_cast<std::size_t>(code)];
  }
  return levels;
}

// The least and the greatest label. Separate lanes keep the comparisons from waiting on each other.
template <class Integer>
std::pair<Integer, Integer> bounds(std::span<const Integer> labels) {
  constexpr std::size_t kLanes = 4;
  std::array<Integer, kLanes> least{};
  least.fill(labels[0]);
  std::array<Integer, kLanes> greatest = least;
  const auto include = [&](std::size_t lane, Integer label) {
    least[lane] = std::min(least[lane], label);
    greatest[lane] = std::max(greatest[lane], label);
  };
  std::size_t row = 0;
  for (; row + kLanes <= labels.size(); row += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      include(lane, labels[row + lane]);
    }
  }
  for (; row < labels.size(); ++row) {
    include(0, labels[row]);
  }
  return {std::ranges::min(least), std::ranges::max(greatest)};
}

template <class Integer>
IntegerLevels code_any(std::span<const Integer> labels, std::span<std::int32_t> codes) {
  check_lengths(labels.size(), codes.size());
  if (labels.empty()) {
    return {};
  }
  const auto [least, greatest] = bounds(labels);
  const auto span = static_cast<std::uint64_t>(greatest) - static_cast<std::uint64_t>(least);
  const bool close = span < std::min<std::uint64_t>(kValuesPerRow * labels.size(), kMaxLevels);
  return close ? code_close(labels, codes, least, span) : code_scattered(labels, codes);
}

}  // namespace

IntegerLevels code_integers(std::span<const std::int32_t> labels, std::span<std::int32_t> codes) {
  return code_any(labels, codes);
}

IntegerLevels code_integers(std::span<const std::int64_t> labels, std::span<std::int32_t> codes) {
  return code_any(labels, codes);
}

std::int32_t CodeTable::insert(std::uint64_t key, std::size_t place) {
  if (count_ == kMaxLevels) {
    throw std::range_error("the labels have more than 2,147,483,647 distinct values");
  }
  slots_[place] = {.key = key, .code = count_};
  // A small table is kept emptier, since a collision costs a mispredicted branch.
  constexpr unsigned kSmallBits = 16;
  const std::size_t capacity = slots_.size() / (bits_ < kSmallBits ? 8 : 2);
  if (std::cmp_greater_equal(count_, capacity)) {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    ++bits_;
    for (const Slot& slot : old) {
      if (slot.code >= 0) {
        std::size_t free = home(slot.key);
        while (slots_[free].code >= 0) {
          free = (free + 1) & (slots_.size() - 1);
        }
        slots_[free] = slot;
      }
    }
  }
  return count_++;
}

void TextCoder::add(std::span<const std::string_view> texts, std::span<std::int32_t> codes) {
  check_lengths(texts.size(), codes.size());
  std::array<std::uint64_t, kLookahead> hashes{};
  for (std::size_t start = 0; start < texts.size(); start += kLookahead) {
    const std::size_t count = std::min(kLookahead, texts.size() - start);
    for (std::size_t i = 0; i < count; ++i) {
      hashes[i] = std::hash<std::string_view>{}(texts[start + i]);
      table_.prefetch(hashes[i]);
    }
    for (std::size_t i = 0; i < count; ++i) {
      const std::string_view label = texts[start + i];
      const auto matches = [&](std::int32_t code) { return text(code) == label; };
      const std::int32_t code = label.data() == nullptr ? -1 : table_.code(hashes[i], matches);
      if (code == std::ssize(starts_) - 1) {
        joined_.append(label).push_back('\0');
        starts_.push_back(std::ssize(joined_));
      }
      codes[start + i] = code;
    }
  }
}

std::string_view TextCoder::text(std::int32_t code) const {
  const auto index = static_cast<std::size_t>(code);
  const auto length = static_cast<std::size_t>(starts_[index + 1] - starts_[index] - 1);
  return {joined_.data() + starts_[index], length};
}

}  // namespace perpend
