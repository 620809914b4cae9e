#include <gtest/gtest.h>

#include <string>
#include <twill/version.hpp>

TEST(version, the_header_agrees_with_the_package) {
  EXPECT_STREQ(TWILL_VERSION_STRING, PACKAGE_VERSION);
  EXPECT_EQ(std::to_string(TWILL_VERSION / 10000) + "." + std::to_string(TWILL_VERSION / 100 % 100) + "." +
                std::to_string(TWILL_VERSION % 100),
            PACKAGE_VERSION);
}
