#include "store.hpp"

#include <charconv>
#include <limits>
#include <mutex>

namespace example {
namespace {

constexpr std::size_t entry_overhead = 96;

std::size_t cost_of(const std::string& key, const std::string& value) {
  return entry_overhead + key.size() + value.size();
}

// As in Redis, only the form in which a number is printed counts as one.
std::int64_t number_in(const std::string& text) {
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  if (std::to_string(number) != text) throw command_error("ERR value is not an integer or out of range");
  return number;
}

}  // namespace

std::optional<std::string> store::get(const std::string& key) {
  auto& [lock, values] = shard_of(key);
  const std::lock_guard guard(lock);
  const auto found = values.find(key);
  return found != values.end() ? std::optional(found->second) : std::nullopt;
}

bool store::erase(const std::string& key) {
  auto& [lock, values] = shard_of(key);
  const std::lock_guard guard(lock);
  const auto entry = values.extract(key);
  if (entry) used_ -= cost_of(key, entry.mapped());
  return !entry.empty();
}

void store::set(const std::string& key, std::string value) {
  value.shrink_to_fit();
  auto& [lock, values] = shard_of(key);
  const std::lock_guard guard(lock);
  put(values, key, std::move(value));
}

std::int64_t store::increment(const std::string& key) {
  auto& [lock, values] = shard_of(key);
  const std::lock_guard guard(lock);
  const auto found = values.find(key);
  const std::int64_t before = found != values.end() ? number_in(found->second) : 0;
  if (before == std::numeric_limits<std::int64_t>::max()) {
    throw command_error("ERR increment or decrement would overflow");
  }
  put(values, key, std::to_string(before + 1));
  return before + 1;
}

void store::put(entries& values, const std::string& key, std::string value) {
  const auto [entry, is_new] = values.try_emplace(key);
  const std::size_t freed = is_new ? 0 : cost_of(key, entry->second);
  const std::size_t needed = cost_of(key, value);
  for (std::size_t used = used_; freed != needed;) {
    if (needed > capacity_ - (used - freed)) {
      if (is_new) values.erase(entry);
      throw command_error("OOM the store is limited to " + std::to_string(capacity_) + " bytes");
    }
    if (used_.compare_exchange_weak(used, used - freed + needed)) break;
  }
  entry->second.swap(value);  // An assignment could keep a large old value's memory.
}

}  // namespace example
