// Making and ending coroutines.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include <twill/detail/coroutine/state.hpp>

namespace twill {
struct coroutine_options;
}

namespace twill::detail {

/// What a coroutine runs. It lives on the heap, and so stays put when a shared stack is copied out.
class coroutine_body {
 public:
  coroutine_body() = default;
  coroutine_body(const coroutine_body&) = delete;
  coroutine_body& operator=(const coroutine_body&) = delete;
  virtual ~coroutine_body() = default;

  virtual void run(coroutine_state& self) = 0;
};

/// Returns an unstarted coroutine. It takes `body` over, even if it throws.
coroutine_state* create_coroutine(const coroutine_options& options, coroutine_body* body);

/// Unwinds the coroutine if it is suspended, and frees it. Aborts if it is running.
void destroy_coroutine(coroutine_state* state) noexcept;

/// Makes a suspended or finished coroutine unstarted, without running anything on its stack.
/// Destroying it afterwards therefore frees it without unwinding. Aborts if it is running.
void reset_coroutine(coroutine_state& state) noexcept;

/// Prints the exception being handled, which has nobody to go to. `origin` says where it came from.
void print_lost_exception(const char* origin) noexcept;

/// A body that calls a user's function with a `Port`: the object through which it yields. `Mailbox` is
/// what that shares with the resumer.
template <class F, class Port, class Mailbox>
class function_body final : public coroutine_body {
 public:
  explicit function_body(F&& function) : function_(std::in_place, std::move(function)) {}

  void run(coroutine_state& self) override {
    // What the function captured goes as soon as it ends, however that happens.
    struct forget {
      std::optional<F>& function;
      ~forget() { function.reset(); }
    } const at_end{function_};

    Port port{&self, mailbox};  // A local, so that it can live in registers.
    if constexpr (std::is_invocable_v<F&, Port&>) {
      static_cast<void>((*function_)(port));
    } else {
      static_cast<void>((*function_)());
    }
  }

  Mailbox mailbox{};

 private:
  std::optional<F> function_;
};

struct no_mailbox {};

/// Owns a coroutine, and knows its mailbox. Both are null once it has been moved from.
template <class Port, class Mailbox>
class coroutine_owner {
 public:
  template <class F>
  coroutine_owner(const coroutine_options& options, F function) {
    auto* body = new function_body<F, Port, Mailbox>(std::move(function));
    mailbox_ = &body->mailbox;
    state_ = create_coroutine(options, body);
    state_->carries_values = !std::is_same_v<Mailbox, no_mailbox>;
  }

  coroutine_owner(coroutine_owner&& other) noexcept
      : state_(std::exchange(other.state_, nullptr)), mailbox_(std::exchange(other.mailbox_, nullptr)) {}

  coroutine_owner& operator=(coroutine_owner&& other) noexcept {
    coroutine_owner old{std::move(other)};
    std::swap(state_, old.state_);
    std::swap(mailbox_, old.mailbox_);
    return *this;
  }

  ~coroutine_owner() {
    if (state_ != nullptr) destroy_coroutine(state_);
  }

  coroutine_state* state() const noexcept { return state_; }
  Mailbox* mailbox() const noexcept { return mailbox_; }
  bool done() const noexcept { return state_ == nullptr || state_->phase == coroutine_phase::finished; }

 private:
  coroutine_state* state_;
  Mailbox* mailbox_;
};

}  // namespace twill::detail
