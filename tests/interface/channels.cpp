#include <vector>

#include "program.hpp"

static_assert(std::copyable<twill::channel<int>> && std::movable<twill::pipeline<int>> &&
              std::same_as<twill::channel<int>::value_type, int> &&
              std::same_as<twill::channel<int>::iterator::value_type, int> &&
              std::signed_integral<twill::channel<int>::iterator::difference_type> &&
              std::same_as<twill::pipeline<int>::value_type, int>);

namespace {

twill::task<> use_channel() {
  const twill::channel<int> queue(twill::unbounded_t{});
  const int one = 1;
  const twill::send_status sent = twill::send_status::sent;
  check(queue.send(one) && queue.send(1) && queue.try_send(one) == sent && queue.try_send(1) == sent);
  check(queue.send_for(one, 0s) == sent && queue.send_for(1, 0s) == sent);
  check(queue.send_until(one, now()) == sent && queue.send_until(1, now()) == sent);
  check(co_await queue.async_send(one));
  check(co_await queue.async_send(1));
  check(co_await queue.async_send_for(one, 0s) == sent);
  check(co_await queue.async_send_for(1, 0s) == sent);
  check(co_await queue.async_send_until(one, now()) == sent);
  check(co_await queue.async_send_until(1, now()) == sent);
  int got = 0;
  queue << one << 1 >> got;
  check(got == 1 && queue.size() == 15 && !queue.empty());
  check(queue.recv() == 1 && queue.recv_for(0s) == 1 && queue.recv_until(now()) == 1 &&
        queue.try_recv() == 1);
  check(co_await queue.async_recv() == 1);
  check(co_await queue.async_recv_for(0s) == 1);
  check(co_await queue.async_recv_until(now()) == 1);

  twill::channel<int>::iterator next = queue.begin();
  next++;
  ++next;
  check(*next == 1 && *next.operator->() == 1 && !(next == queue.end()));
  queue.close();
  check(queue.closed() && queue.try_send(1) == twill::send_status::closed);
  check(throws<twill::channel_closed>([&] { queue << 1; }) && *twill::channel_closed().what() != '\0');

  const twill::channel<int> rendezvous;
  check(rendezvous.try_send(1) == twill::send_status::full && !(rendezvous == queue));
  check(twill::channel<int>(4).capacity() == 4);
}

twill::task<> use_select() {
  const twill::channel<int> idle;
  const twill::event unset;
  const auto [near, far] = twill::unix_stream::pair();
  const int one = 1;
  const auto nothing = [] {};
  const auto ignore = [](auto) {};
  check(twill::select(twill::on_recv(idle, ignore).when(false), twill::on_send(idle, one, ignore),
                      twill::on_send(idle, 1, ignore), twill::on_ready(unset, nothing),
                      twill::on_readable(near.native_handle(), nothing), twill::on_timeout(1h, nothing),
                      twill::on_deadline(far_off(), nothing), twill::otherwise(nothing)) == 7);
  check(co_await twill::async_select(twill::on_writable(far.native_handle(), nothing)) == 0);
}

void use_pipelines() {
  using numbers = std::vector<int>;
  const numbers three{1, 2, 3};
  const auto same = [](int n) { return n; };
  check(twill::pipeline(three)
            .buffer(2)
            .filter([](int n) { return n != 2; })
            .map(same)
            .buffer(twill::unbounded)
            .map(same, twill::map_options{.parallel = 2, .ordered = true})
            .skip(1)
            .take(1)
            .collect() == numbers{3});
  check(twill::pipeline(three.begin(), three.end()).fold(0, std::plus<>()).reduce(1, std::plus<>()) == 7);
  twill::pipeline<int>::steps(1, 4).chunk(3).for_each([&](const numbers& chunk) { check(chunk == three); });

  const twill::channel<int> target(3);
  twill::pipeline{1, 2, 3}.into(target, twill::into_options{.close = true});
  check(twill::pipeline(target).collect() == three);
  twill::running_pipeline<int> running = twill::pipeline([] { return std::optional<int>(); }).start();
  check(!running.output.recv());
  running.done.join();
}

}  // namespace

void use_channels() {
  twill::await(use_channel());
  twill::await(use_select());
  use_pipelines();
}
