#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <twill/runtime_event.hpp>

#include "base/thread_mutex.hpp"

namespace twill::detail {

/// The callbacks of `runtime::observe`. Subscriptions share it, since they may outlive the runtime.
class observer_list : public std::enable_shared_from_this<observer_list> {
 public:
  /// Keeps `attention::observed` set in the flags while anybody listens, until close().
  explicit observer_list(atomic<std::uint32_t>& attention_flags) noexcept : attention_(&attention_flags) {}

  std::shared_ptr<observer> add(std::function<void(const runtime_event&)> callback);
  /// Counts a listener less. Its entry goes at the next add(), or with the last listener.
  void one_ended() noexcept;
  void publish(const runtime_event& event) noexcept;
  void close() noexcept;

 private:
  using snapshot = std::vector<std::shared_ptr<observer>>;

  thread_mutex mutex_;
  std::shared_ptr<const snapshot> observers_;  // Replaced, never changed, so a call needs no lock.
  std::size_t listening_ = 0;
  atomic<std::uint32_t>* attention_;
};

}  // namespace twill::detail
