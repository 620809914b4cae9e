#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

#include <twill/channel.hpp>
#include <twill/detail/sync/pipeline_stages.hpp>
#include <twill/fiber.hpp>

namespace twill {

struct map_options {
  std::size_t parallel = 1;  ///< How many items may be mapped at once, by one shared function. At least 1.
  bool ordered = true;       ///< If false, each result is passed on as soon as it is ready.
};

struct into_options {
  bool close = true;  ///< Whether to close the channel at the end, also after an exception.
};

/// A pipeline that runs by itself. Destroying it stops the stages.
template <class T>
struct running_pipeline {
  channel<T> output;  ///< Closed after the last item, or after an exception.
  fiber<> done;       ///< Its `join` rethrows that exception.
};

/// A source of `T` and stages that transform it: a fiber each, with bounded channels between. Items keep
/// their order. Each call consumes the pipeline, and using it again throws `std::logic_error`.
///
/// Nothing runs before an end is called. That waits, and returns once every stage has stopped. An early end
/// or an exception stops them all, and the end rethrows the exception. Stages read ahead, so one may be
/// given, and fail on, an item that the end would not have needed.
template <class T>
class [[nodiscard]] pipeline {
 public:
  using value_type = T;

  /// The values received from `source` until it is closed. The first stage reads it directly, and nothing in
  /// the pipeline closes it.
  explicit pipeline(const channel<T>& source) : feed_(source) {}

  /// The items of a range, which is moved or copied; `std::views::all(items)` avoids the copy. One that can
  /// be neither must outlive the pipeline.
  template <detail::range_source Range>
  explicit pipeline(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): a pipeline is no range.
      : feed_(default_buffer, [kept = detail::keep_range(std::forward<Range>(range))](
                                  const channel<T>& out) mutable { detail::send_range(kept, out); }) {}

  pipeline(std::initializer_list<T> items) : pipeline(std::vector<T>(items)) {}

  template <std::input_iterator Iterator, std::sentinel_for<Iterator> Sentinel>
  pipeline(Iterator first, Sentinel last)
      : pipeline(std::ranges::subrange(std::move(first), std::move(last))) {}

  /// What `next()` returns, a `std::optional`, until that is empty.
  template <detail::function_source Next>
  explicit pipeline(Next next)
      : feed_(default_buffer,
              [fn = std::move(next)](const channel<T>& out) mutable { detail::send_results(fn, out); }) {}

  /// The numbers from `first` up or down to `last`, which is left out. Throws `std::invalid_argument` if
  /// `step` is 0.
  template <class Step = T>
    requires std::is_arithmetic_v<T>
  static pipeline steps(T first, T last, Step step = 1) {
    static_assert(std::is_integral_v<Step> || !std::is_integral_v<T>, "twill: integers need an integer step");
    if (!(step > 0) && !(step < Step{})) detail::throw_invalid_argument("a pipeline's step must not be 0");
    return pipeline(default_buffer,
                    [=](const channel<T>& out) { detail::send_steps(first, last, step, out); });
  }

  /// Sets the capacity of the channel after the latest stage and after those to come. It is 64 at first.
  pipeline buffer(std::size_t capacity) {
    return rebuffered(detail::channel_core::checked_capacity(capacity));
  }
  pipeline buffer(unbounded_t) { return rebuffered(detail::channel_core::no_limit); }

  /// Keeps the items for which `keep(item)` is true.
  template <std::predicate<T&> F>
  pipeline filter(F keep) {
    return then<T>([fn = std::move(keep)](const channel<T>& in, const channel<T>& out) mutable {
      for (T& item : in) {
        if (std::invoke(fn, item) && !out.send(std::move(item))) return;
      }
    });
  }

  /// Replaces each item with `transform(item)`, of any type. A task that it returns is awaited. Throws
  /// `std::invalid_argument` for bad options.
  template <std::invocable<T> F>
  pipeline<detail::mapped<T, F>> map(F transform) {
    using result = detail::mapped<T, F>;
    return then<result>(
        [fn = std::move(transform)](const channel<T>& in, const channel<result>& out) mutable {
          for (T& item : in) {
            if (!out.send(detail::call_on_item(fn, item))) return;
          }
        });
  }

  template <std::invocable<T> F>
  pipeline<detail::mapped<T, F>> map(F transform, map_options options) {
    if (options.parallel == 0) detail::throw_invalid_argument("map_options::parallel must be at least 1");
    if (options.parallel == 1) return map(std::move(transform));
    return options.ordered ? map_in_order(std::move(transform), options.parallel)
                           : map_in_any_order(std::move(transform), options.parallel);
  }

  /// Passes on the first `count` items, and then stops the stages before it.
  pipeline take(std::size_t count) {
    return then<T>([count](const channel<T>& in, const channel<T>& out) {
      for (std::size_t passed = 0; passed < count; ++passed) {
        std::optional<T> item = in.recv();
        if (!item || !out.send(std::move(*item))) return;
      }
    });
  }

  /// Drops the first `count` items.
  pipeline skip(std::size_t count) {
    return filter([count, seen = std::size_t{0}](const T&) mutable { return ++seen > count; });
  }

  /// Gathers each `size` items in a vector; the last may have fewer. Throws `std::invalid_argument` for 0.
  pipeline<std::vector<T>> chunk(std::size_t size) {
    if (size == 0) detail::throw_invalid_argument("a pipeline's chunks must hold at least 1 item");
    return then<std::vector<T>>([size](const channel<T>& in, const channel<std::vector<T>>& out) {
      detail::send_chunks(in, size, out);
    });
  }

  /// `reduce` as a stage: it passes on one item, the result.
  template <class Total, std::invocable<Total, T> F>
  pipeline<Total> fold(Total init, F combine) {
    return pipeline<Total>(buffer_, [before = taken(), total = std::move(init),
                                     fn = std::move(combine)](const channel<Total>& out) mutable {
      out.send(before.reduce(std::move(total), std::move(fn)));
    });
  }

  /// Calls `use(item)` for each item, in the caller. A task that it returns is awaited.
  template <std::invocable<T> F>
  void for_each(F use) {
    feed_.take().drain([&](const channel<T>& in) {
      for (T& item : in) detail::call_on_item(use, item);
    });
  }

  /// Replaces `init` with `combine(init, item)` for each item, in the caller, and returns it.
  template <class Total, std::invocable<Total, T> F>
  Total reduce(Total init, F combine) {
    for_each([&](T&& item) {
      Total next = std::invoke(combine, std::move(init), std::move(item));  // It may return `init` itself.
      init = std::move(next);
    });
    return init;
  }

  /// Returns the items in any container that has `insert(end(), item)`.
  template <class Container = std::vector<T>>
  Container collect() {
    Container items;
    for_each([&](T&& item) {
      if constexpr (requires { items.push_back(std::move(item)); }) {
        items.push_back(std::move(item));
      } else {
        items.insert(items.end(), std::move(item));
      }
    });
    return items;
  }

  /// Sends the items to `target` and then closes it. If its reader closes it first, that is an early end.
  void into(const channel<T>& target, into_options options = {}) {
    detail::feed<T> stages = feed_.take();
    std::optional<detail::closer<T>> close_target;
    if (options.close) close_target.emplace(target);
    stages.drain([&](const channel<T>& in) {
      for (T& item : in) {
        if (!target.send(std::move(item))) return;
      }
    });
  }

  /// The one end that does not wait: runs `into` in a new fiber, and returns that with its channel.
  [[nodiscard]] running_pipeline<T> start() {
    const channel<T> output = detail::channel_of<T>(buffer_);
    // The callable is destroyed also if the fiber never gets a stack.
    auto work = [stages = taken(), output, close_output = detail::closer<T>(output)]() mutable {
      stages.into(output);
    };
    return {output, spawn({.name = "pipeline"}, std::move(work))};
  }

 private:
  template <class>
  friend class pipeline;

  static constexpr std::size_t default_buffer = 64;

  template <std::invocable<const channel<T>&> Produce>
  pipeline(std::size_t capacity, Produce produce) : feed_(capacity, std::move(produce)), buffer_(capacity) {}
  pipeline(detail::feed<T> stages, std::size_t capacity) : feed_(std::move(stages)), buffer_(capacity) {}

  pipeline taken() { return pipeline(feed_.take(), buffer_); }

  pipeline rebuffered(std::size_t capacity) {
    pipeline next(feed_.take(), capacity);
    next.feed_.set_capacity(capacity);
    return next;
  }

  /// Adds a stage that runs `step(in, out)`.
  template <class Next, class Step>
  pipeline<Next> then(Step step) {
    return pipeline<Next>(buffer_,
                          [before = feed_.take(), fn = std::move(step)](const channel<Next>& out) mutable {
                            before.drain([&](const channel<T>& in) { fn(in, out); });
                          });
  }

  template <class F, class Result = detail::mapped<T, F>>
  pipeline<Result> map_in_any_order(F transform, std::size_t parallel) {
    return then<Result>(
        [fn = std::move(transform), parallel](const channel<T>& in, const channel<Result>& out) mutable {
          detail::map_in_fibers(in, fn, parallel, [&] { return std::optional(out); });
        });
  }

  // Two stages. The first passes on a channel for each item's result, and the second waits for those in turn.
  template <class F, class Result = detail::mapped<T, F>>
  pipeline<Result> map_in_order(F transform, std::size_t parallel) {
    using promised = channel<Result>;
    pipeline<promised> promises = then<promised>(
        [fn = std::move(transform), parallel](const channel<T>& in, const channel<promised>& out) mutable {
          detail::map_in_fibers(in, fn, parallel, [&] {
            const promised result(1);
            return out.send(result) ? std::optional(result) : std::nullopt;
          });
        });
    promises.feed_.set_capacity(
        std::max(buffer_, std::min<std::size_t>(parallel, detail::channel_core::largest_capacity)));
    return promises.map([](const promised& result) { return *result.recv(); });
  }

  detail::feed<T> feed_;
  std::size_t buffer_ = default_buffer;
};

template <class T>
pipeline(channel<T>) -> pipeline<T>;
template <detail::range_source Range>
pipeline(Range&&) -> pipeline<std::ranges::range_value_t<Range>>;
template <std::input_iterator Iterator, std::sentinel_for<Iterator> Sentinel>
pipeline(Iterator, Sentinel) -> pipeline<std::iter_value_t<Iterator>>;
template <detail::function_source Next>
pipeline(Next) -> pipeline<typename std::invoke_result_t<Next&>::value_type>;

}  // namespace twill
