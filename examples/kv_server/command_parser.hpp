#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace example {

struct command_limits {
  std::size_t words = 4096;      ///< In one command, its name included.
  std::size_t bytes = 16 << 20;  ///< Of all its words together.
  std::size_t line = 64 << 10;   ///< Of an inline command.
};

enum class parse_status { incomplete, command, refused };

/// Reads the requests of Redis's protocol (RESP): arrays of bulk strings, and inline commands without
/// quoting. It does no I/O. It looks at each byte once, and holds only bytes that have arrived, however the
/// input is cut up and whatever sizes it announces.
class command_parser {
 public:
  explicit command_parser(command_limits limits = {}) : limits_(limits) {}

  /// Takes bytes off the front of `input`, up to the end of one command. `incomplete` has taken them all.
  /// `refused` is for good, since nothing tells where the next command begins.
  parse_status parse(std::string_view& input);

  /// After `command`, and until the next `parse`. Never empty.
  std::vector<std::string>& words() noexcept { return words_; }

  /// After `refused`: why, in one line that quotes nothing of the input.
  const std::string& refusal() const noexcept { return refusal_; }

 private:
  enum class expecting { command, word_size, word_bytes, word_end };

  bool take_line(std::string_view& input);
  void take_word_bytes(std::string_view& input);
  void begin_command(std::string_view line);
  void split_inline(std::string_view line);
  void begin_word(std::string_view line);
  bool admit(std::size_t words, std::size_t bytes);

  command_limits limits_;
  expecting next_ = expecting::command;
  std::string line_;
  std::vector<std::string> words_;
  std::size_t words_left_ = 0;
  std::size_t word_bytes_left_ = 0;
  std::size_t bytes_ = 0;
  std::string refusal_;
};

}  // namespace example
