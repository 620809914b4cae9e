// Generators, and their mirror image, sinks.
#include <twill/generator.hpp>
#include <twill/sink.hpp>

#include <gtest/gtest.h>

#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "support/throws.hpp"

namespace {

using twill::generator;
using twill::sink;
using twill::test::throws;

static_assert(std::ranges::input_range<generator<int>>);
static_assert(std::ranges::input_range<generator<const std::string&>>);
static_assert(std::ranges::input_range<sink<std::unique_ptr<int>>::range>);

template <class Range>
std::vector<int> collect(Range&& range) {
  std::vector<int> all;
  for (const int each : range) all.push_back(each);
  return all;
}

generator<int> count_to(int end, twill::coroutine_options options = {}) {
  return {options, [end](auto& yield) {
            for (int i = 0; i < end; ++i) yield(i);
          }};
}

TEST(generators, give_their_values_in_order_and_then_stay_empty) {
  generator<int> numbers = count_to(3);
  EXPECT_EQ(collect(numbers), (std::vector{0, 1, 2}));
  EXPECT_TRUE(numbers.done());
  EXPECT_TRUE(collect(numbers).empty());
  EXPECT_TRUE(collect(count_to(0)).empty());
}

TEST(generators, run_no_further_than_they_are_asked_and_unwind_when_dropped) {
  const auto produced = std::make_shared<int>(0);
  {
    generator<int> endless([&](auto& yield) {
      const std::shared_ptr<const int> local = produced;
      for (;;) yield(++*produced);
    });
    EXPECT_EQ(*produced, 0);
    EXPECT_EQ(*++endless.begin(), 2);
    EXPECT_EQ(*endless.begin(), 2);
  }
  EXPECT_EQ(*produced, 2);
  EXPECT_EQ(produced.use_count(), 1);
}

TEST(generators, compose_with_the_standard_views) {
  generator<int> numbers = count_to(100);
  const auto odd = [](int n) { return n % 2 == 1; };
  EXPECT_EQ(collect(numbers | std::views::filter(odd) | std::views::take(3)), (std::vector{1, 3, 5}));
}

TEST(generators, move_rvalues_and_copy_lvalues) {
  generator<std::unique_ptr<int>> boxes([](auto& yield) { yield(std::make_unique<int>(4)); });
  const std::unique_ptr<int> taken = std::move(*boxes.begin());
  EXPECT_EQ(*taken, 4);

  generator<std::string> twice([](auto& yield) {
    std::string word(40, 'w');
    yield(word);
    yield(word);
  });
  for (std::string& each : twice) EXPECT_EQ(std::string{std::move(each)}.size(), 40U);
}

TEST(generators, of_references_give_the_objects_themselves) {
  std::vector<int> numbers{1, 2};
  generator<int&> each([&](auto& yield) {
    for (int& n : numbers) yield(n);
  });
  for (int& n : each) n *= 10;
  EXPECT_EQ(numbers, (std::vector{10, 20}));
}

TEST(generators, rethrow_from_the_step_that_failed_and_then_end) {
  generator<int> failing([](auto& yield) {
    yield(1);
    throw std::range_error("escaped");
  });
  auto position = failing.begin();
  EXPECT_THROW(++position, std::range_error);
  EXPECT_TRUE(position == failing.end());
  EXPECT_TRUE(throws<std::logic_error>("has finished", [&] { ++position; }));
}

TEST(generators, keep_their_iterators_valid_when_moved) {
  generator<int> first = count_to(3);
  auto position = first.begin();
  const generator<int> second = std::move(first);
  EXPECT_EQ(*++position, 1);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(throws<std::logic_error>("moved from", [&] { first.begin(); }));
}

TEST(generators, keep_their_value_while_another_has_their_shared_stack) {
  twill::shared_stack shared;
  generator<int> first = count_to(5, {.stack = &shared});
  generator<int> second = count_to(5, {.stack = &shared});
  const int& value = *++first.begin();
  EXPECT_EQ(collect(second).size(), 5U);
  EXPECT_EQ(value, 1);
}

TEST(generators, refuse_to_be_suspended_without_a_value) {
  generator<int> empty_handed([](auto&) { twill::this_coroutine::yield(); });
  EXPECT_TRUE(throws<std::logic_error>("must pass a value", [&] { empty_handed.begin(); }));
}

TEST(sinks, handle_each_value_before_the_push_returns) {
  std::string log;
  sink<std::string> joiner([&](auto& words) {
    for (const std::string& word : words) log += word;
    log += '.';
  });
  const std::string second = "b";
  EXPECT_TRUE(joiner("a"));
  EXPECT_EQ(log, "a");
  joiner(second);
  joiner.close();
  joiner.close();
  EXPECT_EQ(log, "ab.");
  EXPECT_TRUE(joiner.done());
}

TEST(sinks, see_their_range_end_when_destroyed_or_replaced_even_if_it_is_empty) {
  std::vector<std::vector<int>> seen;
  const auto record = [&](auto& values) { seen.push_back(collect(values)); };
  {
    sink<int> numbers(record);
    numbers(7);
    numbers = sink<int>(record);
  }
  EXPECT_EQ(seen, (std::vector<std::vector<int>>{{7}, {}}));
}

TEST(sinks, that_have_ended_refuse_a_value_and_leave_it_untouched) {
  sink<std::unique_ptr<int>> takes_one([](auto& boxes) { EXPECT_EQ(**boxes.begin(), 1); });
  EXPECT_FALSE(takes_one(std::make_unique<int>(1)));
  auto box = std::make_unique<int>(2);
  EXPECT_TRUE(throws<std::logic_error>("has finished", [&] { takes_one(std::move(box)); }));
  EXPECT_NE(box, nullptr);
}

TEST(sinks, refuse_a_push_or_close_from_their_own_function) {
  std::optional<sink<int>> self;
  self.emplace([&](auto& values) {
    EXPECT_TRUE(throws<std::logic_error>("is running", [&] { (*self)(2); }));
    EXPECT_TRUE(throws<std::logic_error>("is running", [&] { self->close(); }));
    EXPECT_EQ(*values.begin(), 1);
  });
  EXPECT_FALSE((*self)(1));
}

TEST(sinks, rethrow_from_a_push_or_close_and_print_from_the_destructor) {
  const auto fail = [](auto&) { throw std::range_error("disk full"); };
  EXPECT_THROW(sink<int>{fail}(1), std::range_error);
  EXPECT_THROW(sink<int>{fail}.close(), std::range_error);
  testing::internal::CaptureStderr();
  static_cast<void>(sink<int>{fail});
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "twill: an exception escaped a sink that was being destroyed: disk full\n");
}

}  // namespace
