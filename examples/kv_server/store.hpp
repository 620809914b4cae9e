#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include <twill/mutex.hpp>

namespace example {

/// A command that failed and changed nothing. The text is the reply, Redis's error code first.
struct command_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The keys and values, for any number of fibers at once. Each call is atomic.
class store {
 public:
  /// `capacity` bounds the bytes of all keys and values, with an allowance for each entry's bookkeeping.
  explicit store(std::size_t capacity) : capacity_(capacity) {}

  std::optional<std::string> get(const std::string& key);
  bool erase(const std::string& key);

  /// These two throw `command_error`.
  void set(const std::string& key, std::string value);
  std::int64_t increment(const std::string& key);

 private:
  using entries = std::unordered_map<std::string, std::string>;

  // Fibers that use different keys seldom meet.
  struct alignas(64) shard {
    twill::mutex lock;
    entries values;
  };

  shard& shard_of(const std::string& key) { return shards_[std::hash<std::string>{}(key) % shards_.size()]; }
  void put(entries& values, const std::string& key, std::string value);

  const std::size_t capacity_;
  std::atomic<std::size_t> used_{0};
  std::array<shard, 64> shards_;
};

}  // namespace example
