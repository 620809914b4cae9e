#include <twill/co_generator.hpp>

#include <memory>
#include <ranges>
#include <vector>

#include "task/tasks.hpp"

namespace twill::test {
namespace {

static_assert(std::ranges::input_range<co_generator<int>>);
static_assert(std::ranges::input_range<co_generator<const std::string&>>);

co_generator<int> count_to(int end, int& made) {
  for (made = 0; made < end;) co_yield ++made;
}

TEST(a_co_generator, makes_each_value_when_it_is_asked_for) {
  int made = -1;
  co_generator<int> numbers = count_to(3, made);
  EXPECT_EQ(made, -1);
  int expected = 0;
  for (int& number : numbers) {
    EXPECT_EQ(number, ++expected);
    number = 100;  // It is a copy.
    EXPECT_EQ(made, expected);
  }
  EXPECT_EQ(expected, 3);
  EXPECT_TRUE(numbers.done());
  EXPECT_TRUE(numbers.begin() == numbers.end());
}

TEST(a_co_generator, carries_on_after_a_move_and_works_with_ranges) {
  int made = 0;
  co_generator<int> first = count_to(9, made);
  ++first.begin();
  co_generator<int> second = std::move(first);
  EXPECT_EQ(*second.begin(), 2);
  EXPECT_EQ(std::ranges::distance(second), 8);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(throws<std::logic_error>("moved from", [&] { first.begin(); }));
}

co_generator<std::unique_ptr<int>> boxes() { co_yield std::make_unique<int>(4); }

co_generator<int&> elements(std::vector<int>& of) {
  for (int& element : of) co_yield element;
}

TEST(a_co_generator, yields_move_only_values_and_references) {
  co_generator<std::unique_ptr<int>> source = boxes();
  const std::unique_ptr<int> taken = std::move(*source.begin());
  EXPECT_EQ(*taken, 4);
  std::vector<int> numbers{1, 2};
  for (int& number : elements(numbers)) number *= 2;
  EXPECT_EQ(numbers, std::vector<int>({2, 4}));
}

co_generator<int> one_then_failure(token) {
  co_yield 1;
  throw std::range_error("second");
}

TEST(a_co_generator, rethrows_and_ends) {
  std::atomic<int> live = 0;
  {
    co_generator<int> numbers = one_then_failure(token(live));
    auto at = numbers.begin();
    EXPECT_THROW(++at, std::range_error);
    EXPECT_TRUE(numbers.done());
    EXPECT_TRUE(throws<std::logic_error>("has ended", [&] { ++at; }));
  }
  EXPECT_EQ(live, 0);
}

co_generator<int> holding(std::atomic<int>& live) {
  const token local(live);
  for (;;) co_yield await(after_a_yield(1));
}

TEST(a_co_generator, may_wait_and_destroys_its_locals_when_abandoned) {
  std::atomic<int> live = 0;
  run_alone([&] {
    for (const int number : holding(live)) {
      EXPECT_EQ(number + live, 2);
      break;
    }
  });
  EXPECT_EQ(live, 0);
}

co_generator<int> reading(co_generator<int>*& itself) { co_yield *itself->begin(); }

TEST(a_co_generator, refuses_to_be_read_from_inside) {
  co_generator<int>* address = nullptr;
  co_generator<int> numbers = reading(address);
  address = &numbers;
  EXPECT_TRUE(throws<std::logic_error>("is running", [&] { numbers.begin(); }));
}

}  // namespace
}  // namespace twill::test
