// kv_server reads any bytes the same however they are cut up, within its limits. Any words survive being
// sent as a command. Each command gets one well-formed reply, which is a plain map's.
#include <algorithm>
#include <map>

#include "command_parser.hpp"
#include "commands.hpp"
#include "fuzzer.hpp"

namespace fuzz {
namespace {

using example::parse_status;
using word_list = std::vector<std::string>;

constexpr example::command_limits small_limits{.words = 5, .bytes = 48, .line = 60};

struct reading {
  bool operator==(const reading&) const = default;

  std::vector<word_list> commands;
  std::string refusal;
};

std::size_t bytes_in(const word_list& words) {
  std::size_t bytes = 0;
  for (const std::string& word : words) bytes += word.size();
  return bytes;
}

bool within_limits(const word_list& words) {
  return words.size() <= small_limits.words && bytes_in(words) <= small_limits.bytes;
}

reading read_in_pieces(std::string_view text, std::size_t step) {
  example::command_parser parser(small_limits);
  reading result;
  for (std::size_t at = 0; at < text.size(); at += step) {
    for (std::string_view piece = text.substr(at, step); !piece.empty();) {
      const parse_status status = parser.parse(piece);
      check(within_limits(parser.words()), "the parser holds no more than its limits");
      if (status == parse_status::incomplete) {
        check(piece.empty(), "an incomplete command has taken all the input");
      } else if (status == parse_status::command) {
        check(!parser.words().empty(), "a command has a name");
        result.commands.push_back(parser.words());
      } else {
        result.refusal = parser.refusal();
        check(!result.refusal.empty() && result.refusal.find_first_of("\r\n") == std::string::npos,
              "a refusal is one line");
        std::string_view more = "\r\nPING\r\n";
        check(parser.parse(more) == parse_status::refused, "a refusal is for good");
        return result;
      }
    }
  }
  return result;
}

std::string bulk(const std::string& bytes) {
  return '$' + std::to_string(bytes.size()) + "\r\n" + bytes + "\r\n";
}

void check_round_trip(const word_list& words) {
  std::string text = '*' + std::to_string(words.size()) + "\r\n";
  for (const std::string& word : words) text += bulk(word);
  const reading again = read_in_pieces(text, text.size());
  check(
      within_limits(words) ? again == reading{{words}, ""} : again.commands.empty() && !again.refusal.empty(),
      "a command is read as it was sent, or is refused for its size");
}

bool is_one_error(std::string_view reply) {
  return reply.starts_with("-ERR ") && reply.ends_with("\r\n") &&
         reply.find_first_of("\r\n") == reply.size() - 2;
}

/// What Redis would answer.
class model {
 public:
  /// Nothing stands for an error.
  std::optional<std::string> reply_to(const std::string& name, const word_list& words) {
    const std::size_t given = words.size() - 1;
    if (name == "ping" && given == 0) return "+PONG\r\n";
    if ((name == "ping" || name == "echo") && given == 1) return bulk(words[1]);
    if (name == "quit" && given == 0) return "+OK\r\n";
    if (name == "get" && given == 1) return values_.contains(words[1]) ? bulk(values_[words[1]]) : "$-1\r\n";
    if (name == "incr" && given == 1) return increment(values_.try_emplace(words[1], "0").first->second);
    if (name == "set" && given == 2) {
      values_[words[1]] = words[2];
      return "+OK\r\n";
    }
    if (name != "del" || given == 0) return std::nullopt;
    std::size_t erased = 0;
    for (std::size_t at = 1; at <= given; ++at) erased += values_.erase(words[at]);
    return ':' + std::to_string(erased) + "\r\n";
  }

 private:
  static std::optional<std::string> increment(std::string& value) {
    const long long number = std::strtoll(value.c_str(), nullptr, 10);
    if (std::to_string(number) != value || number == INT64_MAX) return std::nullopt;
    value = std::to_string(number + 1);
    return ':' + value + "\r\n";
  }

  std::map<std::string, std::string> values_;
};

void check_replies(const std::vector<word_list>& commands) {
  example::store data(SIZE_MAX);
  model expected;
  for (word_list words : commands) {
    std::string name = words.front();
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const std::optional<std::string> wanted = expected.reply_to(name, words);
    std::string reply;
    const bool goes_on = example::execute(words, data, reply);
    check(goes_on == (name != "quit" || !wanted), "only QUIT ends a session");
    if (name == "config" && reply.starts_with('*')) continue;
    check(wanted ? reply == *wanted : is_one_error(reply), "a command gets the model's reply");
  }
}

}  // namespace

void try_input(FuzzedDataProvider& input) {
  const auto step = input.ConsumeIntegralInRange<std::size_t>(1, 16);
  const std::string text = input.ConsumeRemainingBytesAsString();
  const reading whole = read_in_pieces(text, text.size());
  check(read_in_pieces(text, step) == whole, "the pieces make no difference");
  for (const word_list& words : whole.commands) check_round_trip(words);
  check_replies(whole.commands);

  word_list words(1);
  for (const char each : text) each == '|' ? void(words.emplace_back()) : words.back().push_back(each);
  check_round_trip(words);
}

}  // namespace fuzz
