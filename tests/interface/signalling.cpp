#include <stdexcept>

#include "program.hpp"

static_assert(std::movable<twill::promise<int>> && std::movable<twill::future<int>> &&
              std::copyable<twill::shared_future<int>>);

namespace {

twill::task<> use_event() {
  twill::event event;
  event.set();
  event.wait();
  co_await event.async_wait();
  event.reset();
  check(!event.is_set() && !event.wait_for(0s) && !event.wait_until(now()));
  check(!co_await event.async_wait_for(0s));
  check(!co_await event.async_wait_until(now()));
}

twill::task<> use_wait_group() {
  twill::wait_group jobs(1);
  jobs.done();
  jobs.wait();
  co_await jobs.async_wait();
  twill::wait_group more;
  more.add();
  check(!more.wait_for(0s) && !more.wait_until(now()));
  check(!co_await more.async_wait_for(0s));
  check(!co_await more.async_wait_until(now()));
}

twill::task<> use_latch() {
  twill::latch latch(2);
  latch.count_down();
  check(!latch.try_wait() && !latch.wait_for(0s) && !latch.wait_until(now()) &&
        twill::latch::max() > 1 << 30);
  check(!co_await latch.async_wait_for(0s));
  check(!co_await latch.async_wait_until(now()));
  latch.arrive_and_wait();
  latch.wait();
  co_await latch.async_arrive_and_wait(0);
  co_await latch.async_wait();
}

twill::task<> use_barrier() {
  int phases = 0;
  twill::barrier counted(1, [&] { ++phases; });
  twill::barrier::arrival_token token = counted.arrive();
  counted.wait(twill::barrier::arrival_token(token));
  counted.arrive_and_wait();
  co_await counted.async_wait(counted.arrive(1));
  co_await counted.async_arrive_and_wait();
  check(phases == 4 && twill::barrier::max() > 1 << 30);

  twill::barrier plain(2);
  plain.arrive_and_drop();
  plain.arrive_and_wait();
}

twill::task<> use_futures() {
  twill::promise<int> promise;
  twill::promise<int> other;
  twill::future<int> single;
  single = promise.get_future();
  check(single.valid() && single.wait_for(0s) == std::future_status::timeout);
  check(single.wait_until(now()) == std::future_status::timeout);
  check(co_await single.async_wait_for(0s) == std::future_status::timeout);
  check(co_await single.async_wait_until(now()) == std::future_status::timeout);
  promise.swap(other);
  swap(promise, other);
  promise.set_value(1);
  single.wait();
  co_await single.async_wait();
  check(co_await single.async_get() == 1);

  twill::shared_future<int> shared;
  shared = other.get_future().share();
  twill::spawn([&] { other.set_value_at_thread_exit(2); }).join();
  check(shared.get() == 2);
  check(co_await shared.async_get() == 2);
}

void use_empty_futures() {
  const auto error = std::make_exception_ptr(std::range_error("refused"));
  twill::promise<void> promises[4];
  promises[0].set_value();
  promises[1].set_exception(error);
  twill::spawn([&] {
    promises[2].set_value_at_thread_exit();
    promises[3].set_exception_at_thread_exit(error);
  }).join();
  promises[0].get_future().get();
  twill::shared_future<void>(promises[2].get_future()).get();
  for (const int failed : {1, 3})
    check(throws<std::range_error>([&] { promises[failed].get_future().get(); }));
}

}  // namespace

void use_signalling() {
  twill::await(use_event());
  twill::await(use_wait_group());
  twill::await(use_latch());
  twill::await(use_barrier());
  twill::await(use_futures());
  use_empty_futures();
}
