#include "command_parser.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

namespace example {
namespace {

// Room for a marker and any 64-bit number.
constexpr std::size_t longest_size_line = 32;

std::optional<std::size_t> size_in(std::string_view digits) {
  std::size_t size = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return size;
}

}  // namespace

parse_status command_parser::parse(std::string_view& input) {
  if (next_ == expecting::command) words_.clear();
  while (refusal_.empty()) {
    if (next_ == expecting::word_bytes) take_word_bytes(input);
    if (!take_line(input)) break;
    std::string_view line = line_;
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (next_ == expecting::command) {
      begin_command(line);
    } else if (next_ == expecting::word_size) {
      begin_word(line);
    } else if (line_ == "\r") {
      next_ = --words_left_ == 0 ? expecting::command : expecting::word_size;
    } else {
      refusal_ = "a bulk string does not end where its length says";
    }
    line_.clear();
    if (refusal_.empty() && next_ == expecting::command && !words_.empty()) return parse_status::command;
  }
  return refusal_.empty() ? parse_status::incomplete : parse_status::refused;
}

// True once `line_` is whole, but for its '\n'.
bool command_parser::take_line(std::string_view& input) {
  const std::size_t limit = next_ == expecting::command ? limits_.line : longest_size_line;
  const std::size_t size = std::min(input.find('\n'), input.size());
  if (size > limit - line_.size()) {
    refusal_ = "a line is longer than " + std::to_string(limit) + " bytes";
    return false;
  }
  line_.append(input.substr(0, size));
  const bool whole = size < input.size();
  input.remove_prefix(whole ? size + 1 : size);
  return whole;
}

void command_parser::take_word_bytes(std::string_view& input) {
  const std::string_view piece = input.substr(0, word_bytes_left_);
  words_.back().append(piece);
  input.remove_prefix(piece.size());
  word_bytes_left_ -= piece.size();
  if (word_bytes_left_ == 0) next_ = expecting::word_end;
}

void command_parser::begin_command(std::string_view line) {
  bytes_ = 0;
  if (!line.starts_with('*')) return split_inline(line);
  const std::optional<std::size_t> count = size_in(line.substr(1));
  if (!count) {
    refusal_ = "invalid multibulk length";
  } else if (*count != 0 && admit(*count, 0)) {
    words_left_ = *count;
    next_ = expecting::word_size;
  }
}

void command_parser::split_inline(std::string_view line) {
  if (line.find_first_of("\"'") != std::string_view::npos) {
    refusal_ = "quotes in an inline command are not supported";
    return;
  }
  while (!line.empty()) {
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    line.remove_prefix(std::min(word.size() + 1, line.size()));
    if (word.empty()) continue;
    if (!admit(words_.size() + 1, word.size())) return;
    words_.emplace_back(word);
  }
}

void command_parser::begin_word(std::string_view line) {
  const std::optional<std::size_t> size = line.starts_with('$') ? size_in(line.substr(1)) : std::nullopt;
  if (!size) {
    refusal_ = "expected '$' and a bulk length";
  } else if (admit(words_.size() + 1, *size)) {
    words_.emplace_back();
    word_bytes_left_ = *size;
    next_ = expecting::word_bytes;
  }
}

// Whether the command may have `words` in all, and `bytes` more.
bool command_parser::admit(std::size_t words, std::size_t bytes) {
  if (words > limits_.words) {
    refusal_ = "a command has more than " + std::to_string(limits_.words) + " words";
  } else if (bytes > limits_.bytes - bytes_) {
    refusal_ = "a command is larger than " + std::to_string(limits_.bytes) + " bytes";
  } else {
    bytes_ += bytes;
  }
  return refusal_.empty();
}

}  // namespace example
