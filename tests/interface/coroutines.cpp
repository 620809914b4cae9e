#include "program.hpp"

static_assert(std::movable<twill::coroutine> && std::movable<twill::shared_stack> &&
              std::movable<twill::generator<int>> && std::movable<twill::sink<int>> &&
              std::movable<twill::co_generator<int>>);

namespace {

void use_coroutine() {
  twill::shared_stack stack(64 << 10);
  check(stack.size() >= 64 << 10);
  twill::coroutine own([](twill::yielder& yield) { yield(); });
  twill::coroutine shared(
      twill::coroutine_options{.stack_size = 64 << 10, .stack = &stack, .own_fp_state = true},
      [] { twill::this_coroutine::yield(); });
  check(own.resume() && shared.resume() && !own.resume() && own.done() && !shared.done());
}

void use_generator() {
  using words = twill::generator<std::string>;
  static_assert(std::same_as<words::iterator::iterator_concept, std::input_iterator_tag> &&
                std::same_as<words::iterator::value_type, std::string> &&
                std::signed_integral<words::iterator::difference_type>);
  const auto body = [](words::yielder& yield) {
    const std::string kept = "one";
    yield(kept);
    yield(std::string("three"));
  };
  words plain(body);
  words::iterator word;
  word = plain.begin();
  check(*word == "one");
  check((++word)->size() == 5);
  word++;
  check(word == plain.end() && plain.done());
  check(*words({.stack_size = 64 << 10}, body).begin() == "one");
}

void use_sink() {
  using words = twill::sink<std::string>;
  using position = words::range::iterator;
  static_assert(std::same_as<position::iterator_concept, std::input_iterator_tag> &&
                std::same_as<position::value_type, std::string> &&
                std::signed_integral<position::difference_type>);
  const auto body = [](words::range& values) {
    position word;
    word = values.begin();
    check(*word == "one");
    check((++word)->size() == 5);
    word++;
    check(word == values.end());
  };
  words plain(body);
  const std::string kept = "one";
  check(plain(kept) && plain(std::string("three")));
  plain.close();
  check(plain.done() && !words({.stack_size = 64 << 10}, [](words::range&) {})(kept));
}

twill::co_generator<std::string> two_words() {
  co_yield "one";
  co_yield "three";
}

void use_co_generator() {
  using words = twill::co_generator<std::string>;
  static_assert(std::is_class_v<words::promise_type> &&
                std::same_as<words::iterator::iterator_concept, std::input_iterator_tag> &&
                std::same_as<words::iterator::value_type, std::string> &&
                std::signed_integral<words::iterator::difference_type>);
  words all = two_words();
  words::iterator word;
  word = all.begin();
  check(*word == "one");
  check((++word)->size() == 5);
  word++;
  check(word == all.end() && all.done());
}

}  // namespace

void use_coroutines() {
  use_coroutine();
  use_generator();
  use_sink();
  use_co_generator();
}
