#include <gtest/gtest.h>

#include <random>

#include "command_parser.hpp"

namespace example {
namespace {

// What the parser makes of `text`, fed `step` bytes at a time: "[word|word|]" for each command, and any
// refusal.
std::string parsed(std::string_view text, std::size_t step) {
  command_parser parser({.words = 4, .bytes = 20, .line = 40});
  std::string story;
  for (std::size_t at = 0; at < text.size(); at += step) {
    for (std::string_view piece = text.substr(at, step); !piece.empty();) {
      const parse_status status = parser.parse(piece);
      if (status == parse_status::refused) return story + parser.refusal();
      if (status == parse_status::incomplete) continue;
      story += '[';
      for (const std::string& word : parser.words()) story += word + '|';
      story += ']';
    }
  }
  return story;
}

constexpr std::string_view pipeline =
    "*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\n\r\n*1\r\n\r\n*0\r\n  GET \tkey \r\nPING\n*1\r\n$4\r\nPI";

TEST(command_parser, commands_are_the_same_however_the_input_is_cut_up) {
  for (std::size_t step = 1; step <= pipeline.size(); ++step) {
    EXPECT_EQ(parsed(pipeline, step), "[SET||\r\n*1|][GET|key|][PING|]") << step;
  }
}

TEST(command_parser, a_size_past_a_limit_is_refused_as_soon_as_it_is_announced) {
  EXPECT_EQ(parsed("*5\r\n", 1), "a command has more than 4 words");
  EXPECT_EQ(parsed("a b c d e\n", 1), "a command has more than 4 words");
  EXPECT_EQ(parsed("*2\r\n$1\r\na\r\n$19\r\n", 1), "");
  EXPECT_EQ(parsed("*2\r\n$1\r\na\r\n$20\r\n", 1), "a command is larger than 20 bytes");
  EXPECT_EQ(parsed("*2\r\n$1\r\na\r\n$18446744073709551615\r\n", 1), "a command is larger than 20 bytes");
  EXPECT_EQ(parsed(std::string(41, 'x'), 1), "a line is longer than 40 bytes");
}

TEST(command_parser, malformed_input_is_refused_with_its_cause) {
  for (const char* const text : {"*\r\n", "*-1\r\n", "*1x\r\n", "*99999999999999999999999\r\n"}) {
    EXPECT_EQ(parsed(text, 1), "invalid multibulk length");
  }
  for (const char* const text : {"*1\r\n\r\n", "*1\r\n:1\r\n", "*1\r\n$-1\r\n"}) {
    EXPECT_EQ(parsed(text, 1), "expected '$' and a bulk length");
  }
  EXPECT_EQ(parsed("*1\r\n$1\r\nab\r\n", 1), "a bulk string does not end where its length says");
  EXPECT_EQ(parsed("SET a \"b c\"\r\n", 1), "quotes in an inline command are not supported");
}

TEST(command_parser, damaged_input_too_is_read_the_same_however_it_is_cut_up) {
  std::minstd_rand random(11);
  for (int round = 0; round < 3000; ++round) {
    std::string text(pipeline);
    for (int hit = 0; hit < 3; ++hit) text[random() % text.size()] = "*$\r\n0129- x"[random() % 12];
    ASSERT_EQ(parsed(text, 1 + random() % 9), parsed(text, text.size())) << testing::PrintToString(text);
  }
}

}  // namespace
}  // namespace example
