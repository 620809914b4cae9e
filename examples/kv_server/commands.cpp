#include "commands.hpp"

#include <algorithm>
#include <cctype>
#include <limits>
#include <span>
#include <string_view>

namespace example {
namespace {

using arguments = std::span<std::string>;

void add_line(std::string& out, char kind, std::string_view text) {
  out.append(1, kind).append(text).append("\r\n");
}

void add_bulk(std::string& out, std::string_view bytes) {
  add_line(out, '$', std::to_string(bytes.size()));
  out.append(bytes).append("\r\n");
}

// In lower case, and fit to be quoted in an error's one line.
std::string as_name(std::string_view word) {
  std::string name;
  for (const char each : word.substr(0, 64)) {
    const auto byte = static_cast<unsigned char>(each);
    name += std::isprint(byte) != 0 ? static_cast<char>(std::tolower(byte)) : '?';
  }
  return name;
}

void get(arguments given, store& data, std::string& out) {
  const std::optional<std::string> value = data.get(given[0]);
  value ? add_bulk(out, *value) : add_line(out, '$', "-1");
}

void set(arguments given, store& data, std::string& out) {
  if (given.size() > 2) throw command_error("ERR options of SET are not supported");
  data.set(given[0], std::move(given[1]));
  add_line(out, '+', "OK");
}

void del(arguments given, store& data, std::string& out) {
  add_line(out, ':',
           std::to_string(std::ranges::count_if(given, [&](const auto& key) { return data.erase(key); })));
}

void incr(arguments given, store& data, std::string& out) {
  add_line(out, ':', std::to_string(data.increment(given[0])));
}

void ping(arguments given, store&, std::string& out) {
  given.empty() ? add_line(out, '+', "PONG") : add_bulk(out, given[0]);
}

void quit(arguments, store&, std::string& out) { add_line(out, '+', "OK"); }

// redis-benchmark asks how the server persists its data, which this one does not.
void config(arguments given, store&, std::string& out) {
  if (as_name(given[0]) != "get") throw command_error("ERR only CONFIG GET is supported");
  const std::string setting = as_name(given[1]);
  if (setting != "save" && setting != "appendonly") return add_line(out, '*', "0");
  add_line(out, '*', "2");
  add_bulk(out, setting);
  add_bulk(out, setting == "save" ? "" : "no");
}

struct command {
  std::string_view name;
  std::size_t fewest;
  std::size_t most;
  void (*run)(arguments, store&, std::string&);
};

constexpr std::size_t any = std::numeric_limits<std::size_t>::max();
constexpr command commands[] = {{"get", 1, 1, &get},   {"set", 2, any, &set},    {"del", 1, any, &del},
                                {"incr", 1, 1, &incr}, {"ping", 0, 1, &ping},    {"echo", 1, 1, &ping},
                                {"quit", 0, 0, &quit}, {"config", 2, 2, &config}};

}  // namespace

bool execute(std::vector<std::string>& words, store& data, std::string& replies) try {
  const std::string name = as_name(words.front());
  const arguments given = arguments(words).subspan(1);
  const command* const found = std::ranges::find(commands, name, &command::name);
  if (found == std::end(commands)) throw command_error("ERR unknown command '" + name + "'");
  if (given.size() < found->fewest || given.size() > found->most) {
    throw command_error("ERR wrong number of arguments for '" + name + "' command");
  }
  found->run(given, data, replies);
  return found->run != &quit;
} catch (const command_error& error) {
  add_line(replies, '-', error.what());
  return true;
}

}  // namespace example
