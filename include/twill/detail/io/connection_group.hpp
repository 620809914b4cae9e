#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <system_error>

#include <twill/detail/wait/wait_queue.hpp>
#include <twill/fiber.hpp>

namespace twill::detail {

/// The fibers of one `serve`. Its caller accepts and starts them; a reaper fiber joins each as it ends, and
/// reports failures. It must not lie on a shared stack.
class connection_group {
 public:
  /// Something for the reaper to join. It is due once its starter and its fiber have both let go of it.
  struct member : list_link {
    virtual ~member() = default;
    virtual void cancel() const noexcept = 0;
    virtual void join() = 0;

    unsigned holders = 2;
  };

  struct letting_go {
    void operator()(member* held_member) const noexcept { group->let_go(*held_member); }
    connection_group* group;
  };
  using hold = std::unique_ptr<member, letting_go>;

  connection_group(std::size_t limit, std::function<void(std::exception_ptr)> on_error);
  connection_group(const connection_group&) = delete;
  connection_group& operator=(const connection_group&) = delete;

  /// Cancels the fibers that are left, and waits for them.
  ~connection_group();

  /// Waits until fewer than the limit are running.
  void wait_for_room();

  /// Runs `fn(stream)` in a new fiber, which owns the stream.
  template <class F, class Stream>
  void start(const fiber_options& options, F& fn, Stream stream) {
    // A struct, since the order in which a lambda destroys its captures is unspecified.
    struct call {
      auto operator()() {
        if constexpr (std::invocable<F&, Stream>) {
          return std::invoke(handler, std::move(connection));
        } else {
          return std::invoke(handler, connection);
        }
      }
      hold by_fiber;
      F& handler;
      Stream connection;
    };
    auto* const added = new member_of<spawn_result<call>>;
    admit(*added);
    const hold by_starter(added, {this});
    added->handle = spawn(options, call{hold(added, {this}), fn, std::move(stream)});
  }

  /// If `error` is a shortage of descriptors or memory, reports it, pauses and returns true.
  bool outlast(const std::error_code& error);

  /// Waits for every fiber's end.
  void finish();

 private:
  class change;

  template <class T>
  struct member_of final : member {
    void cancel() const noexcept override { handle.cancel(); }
    void join() override {
      if (handle.joinable()) handle.join();
    }

    fiber<T> handle;
  };

  void admit(member& added) noexcept;
  void let_go(member& held_member) noexcept;
  void stop_admitting() noexcept;
  void reap();
  void report(std::exception_ptr error) const noexcept;

  const std::size_t limit_;
  const std::function<void(std::exception_ptr)> on_error_;
  clock::time_point next_shortage_report_ = clock::time_point::min();

  spin_lock lock_;  // Guards all from here to `reaper_`.
  intrusive_list<member> running_;
  intrusive_list<member> due_;
  std::size_t count_ = 0;  // Of `running_`.
  std::error_code shortage_;
  bool admitting_ = true;
  wait_queue waiting_;

  fiber<> reaper_;
};

}  // namespace twill::detail
