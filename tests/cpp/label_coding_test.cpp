#include "perpend/label_coding.h"

#include <gtest/gtest.h>

#include <limits>
#include <stdexcept>

namespace perpend {
namespace {

using Codes = std::vector<std::int32_t>;
using Integers = std::vector<std::int64_t>;

TEST(LabelCoding, CloseIntegersAreOffsetsFromTheLeast) {
  Codes codes(5);
  const IntegerLevels levels = code_integers(Integers{2003, 2000, 2003, 2001, 2000}, codes);
  EXPECT_EQ(codes, (Codes{3, 0, 3, 1, 0}));
  EXPECT_TRUE(levels.values.empty());
  EXPECT_EQ(levels.first, 2000);
  EXPECT_EQ(levels.count, 4);
}

TEST(LabelCoding, ARangeThatIsMostlyEmptyIsRenumbered) {
  Codes codes(4);
  EXPECT_EQ(code_integers(Codes{5, -5, 5, 0}, codes).values, (Integers{-5, 0, 5}));
  EXPECT_EQ(codes, (Codes{2, 0, 2, 1}));
}

TEST(LabelCoding, TheExtremesOf64BitsStayApart) {
  constexpr auto kLeast = std::numeric_limits<std::int64_t>::min();
  constexpr auto kGreatest = std::numeric_limits<std::int64_t>::max();
  Codes codes(4);
  const IntegerLevels levels = code_integers(Integers{kGreatest, 0, kLeast, kGreatest}, codes);
  EXPECT_EQ(levels.values, (Integers{kGreatest, 0, kLeast}));
  EXPECT_EQ(codes, (Codes{0, 1, 2, 0}));
}

TEST(LabelCoding, EqualKeysThatDoNotMatchGetCodesOfTheirOwn) {
  CodeTable table;
  for (int round = 0; round < 2; ++round) {
    for (std::int32_t label = 0; label < 300; ++label) {
      ASSERT_EQ(table.code(7, [&](std::int32_t code) { return code == label; }), label);
    }
  }
}

TEST(LabelCoding, TextsKeepTheirCodesBetweenCalls) {
  using Texts = std::vector<std::string_view>;
  TextCoder coder;
  Codes codes(3);
  coder.add(Texts{"b", {}, ""}, codes);
  EXPECT_EQ(codes, (Codes{0, -1, 1}));
  coder.add(Texts{"ab", "", "b"}, codes);
  EXPECT_EQ(codes, (Codes{2, 1, 0}));
  EXPECT_EQ(coder.joined(), std::string("b\0\0ab\0", 6));
  EXPECT_EQ(coder.starts(), (Integers{0, 2, 3, 6}));
}

TEST(LabelCoding, TooFewCodesAreRefused) {
  Codes codes(1);
  EXPECT_THROW(code_integers(Integers{1, 2}, codes), std::invalid_argument);
}

}  // namespace
}  // namespace perpend
