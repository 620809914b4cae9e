#include <vector>

#include "program.hpp"

static_assert(std::movable<twill::task<int>> && std::is_class_v<twill::task<int>::promise_type> &&
              std::same_as<twill::task<int>::value_type, int> &&
              std::is_class_v<decltype(twill::task<int>().operator co_await())>);

namespace {

twill::task<int> after_a_while(int n) {
  co_await twill::async_yield();
  co_await twill::async_sleep_for(1ms);
  co_await twill::async_sleep_until(now());
  co_return n;
}

twill::task<> use_task_handles() {
  twill::fiber<int> child = twill::spawn(after_a_while(1));
  co_await child.async_wait();
  check(co_await child.async_wait_for(0s));
  check(co_await child.async_wait_until(now()));
  twill::task<int> joined = child.async_join();
  check(joined.valid() && !twill::task<>().valid());
  check(co_await joined == 1);
}

twill::task<> use_task_combinators() {
  const auto one = [] { return 1; };
  const auto two = [](twill::scope&) { return after_a_while(2); };
  check(co_await twill::async_offload(one) == 1);
  check(co_await twill::async_with_timeout(1h, after_a_while(1)) == 1);
  check(co_await twill::async_with_deadline(far_off(), after_a_while(1)) == 1);
  check(co_await twill::async_with_scope(two) == 2);
  check(co_await twill::async_with_scope({.limit = 1}, two) == 2);

  const auto [left, right] = co_await twill::when_all(after_a_while(1), after_a_while(2));
  check(left == 1 && right == 2);
  std::vector<twill::task<int>> many;
  many.push_back(after_a_while(3));
  const std::vector<int> results = co_await twill::when_all(std::move(many));
  check(results.at(0) == 3);
}

}  // namespace

void use_tasks() {
  twill::await(use_task_handles());
  twill::spawn(use_task_combinators).join();
}
