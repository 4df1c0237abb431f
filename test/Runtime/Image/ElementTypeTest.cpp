#include "shoal/Runtime/Image/ElementType.h"

#include <gtest/gtest.h>

namespace shoal::runtime {
namespace {

TEST(ElementType, IsFoundByItsMlirName) {
  ASSERT_NE(findElementType("complex<f32>"), nullptr);
  EXPECT_EQ(findElementType("complex<f32>")->bytes, 8);
  EXPECT_EQ(findElementType("i1")->bytes, 1);
  EXPECT_EQ(findElementType("i4"), nullptr);
}

} // namespace
} // namespace shoal::runtime
