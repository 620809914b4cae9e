#include <twill/pipeline.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <functional>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include <twill/generator.hpp>
#include <twill/task.hpp>

#include "support/process.hpp"
#include "support/runtimes.hpp"
#include "support/throws.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;
using numbers = std::vector<int>;
using transform = std::function<int(int)>;  // One type for every stage keeps this file quick to compile.

pipeline<int> count_to(int end) { return pipeline<int>::steps(0, end); }

/// An endless source that shows how far it got, and whether it still exists.
pipeline<int> counting(
    const std::shared_ptr<std::atomic<int>>& produced = std::make_shared<std::atomic<int>>()) {
  return pipeline([produced] { return std::optional<int>((*produced)++); });
}

transform failing_at(int bad) {
  return [bad](int n) { return n == bad ? throw std::range_error("bad item") : n; };
}

TWILL_WORKER_SUITE(pipelines);

TEST_P(pipelines, stages_compose_and_keep_order) {
  run([] {
    const auto is_odd = [](int n) { return n % 2 != 0; };
    const transform square = [](int n) { return n * n; };
    EXPECT_EQ(counting().filter(is_odd).map(square, {.parallel = 4}).take(5).collect(),
              numbers({1, 9, 25, 49, 81}));
    EXPECT_EQ(counting()
                  .take(200)
                  .skip(100)
                  .map(transform([](int n) { return 2 * n; }), {.parallel = 10, .ordered = false})
                  .filter([](int n) { return n % 3 == 0; })
                  .reduce(0, std::plus<>()),
              9900);
  });
}

TEST(pipeline_sources, a_container_an_array_or_a_list_is_copied) {
  numbers original{1, 2, 3};
  int array[] = {4, 5};
  pipeline from_container(original);
  pipeline from_array(array);
  pipeline from_list({6, 7});
  original[0] = array[0] = 0;
  EXPECT_EQ(from_container.collect(), numbers({1, 2, 3}));
  EXPECT_EQ(from_array.collect(), numbers({4, 5}));
  EXPECT_EQ(from_list.collect(), numbers({6, 7}));
}

TEST(pipeline_sources, views_and_iterator_pairs_leave_their_items_alone) {
  std::vector<std::string> words{"one", "two"};
  EXPECT_EQ(pipeline(words.begin() + 1, words.end()).collect(), std::vector<std::string>{"two"});
  EXPECT_EQ(words[1], "two");
  EXPECT_EQ(pipeline(std::views::iota(3)).take(2).collect(), numbers({3, 4}));
}

TEST(pipeline_sources, a_generator_or_a_function_is_read_until_it_ends) {
  generator<int> two([](auto& yield) {
    yield(1);
    yield(2);
  });
  EXPECT_EQ(pipeline(two).collect(), numbers({1, 2}));
  EXPECT_EQ(pipeline([n = 0]() mutable { return ++n < 3 ? std::optional(n) : std::nullopt; }).collect(),
            numbers({1, 2}));
}

TEST(pipeline_sources, steps_stop_at_the_end_even_when_they_jump_over_it) {
  EXPECT_EQ(pipeline<int>::steps(0, 10, 3).collect(), numbers({0, 3, 6, 9}));
  EXPECT_EQ(pipeline<int>::steps(5, 0, -2).collect(), numbers({5, 3, 1}));
  EXPECT_EQ(pipeline<int>::steps(5, 0).collect(), numbers());
  EXPECT_EQ(pipeline<int>::steps(INT_MAX - 1, INT_MAX, 5).collect(), numbers({INT_MAX - 1}));
  EXPECT_EQ(pipeline<double>::steps(0, 1, 0.1).collect().size(), 10U);
}

TEST(pipeline_sources, take_reads_no_more_of_a_channel_than_it_needs_and_leaves_it_open) {
  const channel<int> source(8);
  source << 1 << 2 << 3;
  EXPECT_EQ(pipeline(source).take(2).collect(), numbers({1, 2}));
  EXPECT_EQ(pipeline(source).take(0).collect(), numbers());
  (source << 4).close();
  EXPECT_EQ(pipeline(source).collect(), numbers({3, 4}));
}

TEST_P(pipelines, items_may_be_move_only_and_change_type) {
  run([] {
    std::vector<std::unique_ptr<int>> boxes;
    boxes.push_back(std::make_unique<int>(1));
    boxes.push_back(std::make_unique<int>(2));
    const auto spell = [](std::unique_ptr<int> box) { return std::to_string(*box); };
    EXPECT_EQ(pipeline(std::move(boxes)).map(spell, {.parallel = 2}).reduce(std::string(">"), std::plus<>()),
              ">12");
  });
}

TEST_P(pipelines, chunks_keep_a_short_last_one) {
  run([] {
    const auto sum = [](const numbers& pair) { return pair.front() + (pair.size() > 1 ? pair.back() : 0); };
    EXPECT_EQ(pipeline<int>::steps(1, 11).chunk(2).map(sum).collect(), numbers({3, 7, 11, 15, 19}));
    EXPECT_EQ(count_to(3).chunk(2).collect(), std::vector<numbers>({{0, 1}, {2}}));
    EXPECT_EQ(count_to(0).chunk(SIZE_MAX).collect().size(), 0U);
  });
}

TEST_P(pipelines, fold_is_a_stage_and_empty_input_gives_the_initial_value) {
  run([] {
    EXPECT_EQ(count_to(5).fold(100, std::plus<>()).collect(), numbers({110}));
    EXPECT_EQ(count_to(5).skip(9).fold(100, std::plus<>()).take(9).collect(), numbers({100}));
    EXPECT_EQ(count_to(0).reduce(7, std::plus<>()), 7);
    EXPECT_EQ(pipeline({2, 1, 2}).collect<std::set<int>>(), std::set({1, 2}));
  });
}

TEST_P(pipelines, a_parallel_map_runs_exactly_that_many_at_once_and_keeps_order) {
  run([] {
    const channel<int> gate;
    std::atomic<int> inside{0};
    const transform held_up = [&](int n) {
      EXPECT_LE(++inside, 4);
      gate.recv();
      for (int turns = n % 5; turns > 0; --turns) this_fiber::yield();
      --inside;
      return n;
    };
    auto results = spawn([&] { return count_to(200).buffer(0).map(held_up, {.parallel = 4}).collect(); });
    yield_until([&] { return inside == 4; });
    gate.close();
    EXPECT_EQ(results.join(), count_to(200).collect());
  });
}

TEST_P(pipelines, an_unordered_map_does_not_wait_for_a_slow_item) {
  run([] {
    const transform first_hangs = [](int n) {
      if (n == 0) this_fiber::sleep_for(1h);
      return n;
    };
    EXPECT_EQ(counting().map(first_hangs, {.parallel = 2, .ordered = false}).take(3).collect(),
              numbers({1, 2, 3}));
  });
}

TEST_P(pipelines, a_source_runs_only_as_far_ahead_as_the_buffers_allow) {
  run([] {
    const auto produced = std::make_shared<std::atomic<int>>();
    running_pipeline<int> running = counting(produced).buffer(2).skip(0).start();
    // Three channels of two, and three fibers that each hold one.
    yield_until([&] { return *produced >= 9; });
    this_fiber::sleep_for(2ms);
    EXPECT_EQ(*produced, 9);
    EXPECT_EQ(running.output.recv(), 0);
  });
}

TEST_P(pipelines, an_early_end_stops_every_stage_before_the_call_returns) {
  run([] {
    const auto produced = std::make_shared<std::atomic<int>>();
    const transform same = std::identity();
    EXPECT_EQ(counting(produced).map(same).map(same, {.parallel = 3}).skip(1).take(2).collect(),
              numbers({1, 2}));
    EXPECT_EQ(counting(produced).buffer(unbounded).take(1).collect().size(), 1U);
    EXPECT_EQ(produced.use_count(), 1);
    const channel<int> silent(1);
    silent.send(5);
    EXPECT_EQ(pipeline(silent).map(same).take(1).collect(), numbers({5}));
  });
}

TEST_P(pipelines, an_exception_anywhere_stops_every_stage_and_is_rethrown) {
  run([] {
    const auto produced = std::make_shared<std::atomic<int>>();
    for (const map_options options : {map_options{}, {.parallel = 3}, {.parallel = 3, .ordered = false}}) {
      *produced = 0;
      EXPECT_THROW(counting(produced).skip(1).map(failing_at(70), options).skip(1).collect(),
                   std::range_error);
    }
    *produced = 0;
    EXPECT_THROW(counting(produced).skip(1).for_each(failing_at(70)), std::range_error);
    EXPECT_EQ(produced.use_count(), 1);
    EXPECT_THROW(count_to(9).map(transform([](int) -> int { throw cancelled{}; })).collect(),
                 fiber_cancelled);
    EXPECT_THROW(count_to(9).map(transform([](int) -> int { throw cancelled{}; }), {.parallel = 2}).collect(),
                 fiber_cancelled);
  });
}

TEST_P(pipelines, a_timeout_stops_every_stage) {
  run([] {
    const auto produced = std::make_shared<std::atomic<int>>();
    EXPECT_THROW(with_timeout(2ms, [&] { return counting(produced).skip(SIZE_MAX).collect(); }), timed_out);
    EXPECT_EQ(produced.use_count(), 1);
  });
}

TEST_P(pipelines, into_closes_its_channel_unless_told_not_to_and_stops_when_the_reader_does) {
  run([] {
    const channel<int> merged(unbounded);
    count_to(2).into(merged, {.close = false});
    count_to(3).into(merged);
    EXPECT_EQ(pipeline(merged).collect(), numbers({0, 1, 0, 1, 2}));

    const channel<int> sampled;
    auto endless = spawn([&] { counting().into(sampled); });
    EXPECT_EQ(sampled.recv(), 0);
    sampled.close();
    endless.join();
  });
}

TEST_P(pipelines, a_started_pipeline_closes_its_output_after_a_failure_and_join_rethrows) {
  run([] {
    running_pipeline<int> running = counting().map(failing_at(3)).start();
    EXPECT_LE(pipeline(running.output).collect().size(), 3U);
    EXPECT_THROW(running.done.join(), std::range_error);
  });
}

TEST_P(pipelines, the_caller_may_run_on_a_shared_stack) {
  run([] {
    auto caller =
        spawn({.shared_stack = true}, [] { return count_to(300).skip(100).reduce(0, std::plus<>()); });
    EXPECT_EQ(caller.join(), 39900);
  });
}

TEST(pipeline, misuse_is_refused_and_leaves_it_usable) {
  pipeline<int> source = count_to(2);
  EXPECT_TRUE(throws<std::invalid_argument>("step", [] { (void)pipeline<int>::steps(0, 1, 0); }));
  EXPECT_TRUE(throws<std::invalid_argument>("chunk", [&] { (void)source.chunk(0); }));
  EXPECT_TRUE(
      throws<std::invalid_argument>("parallel", [&] { (void)source.map(failing_at(0), {.parallel = 0}); }));
  EXPECT_TRUE(throws<std::invalid_argument>("capacity", [&] { (void)source.buffer(SIZE_MAX); }));
  EXPECT_EQ(source.collect(), numbers({0, 1}));
  EXPECT_TRUE(throws<std::logic_error>("used", [&] { source.collect(); }));
}

TEST_P(pipelines, map_and_for_each_await_the_tasks_that_their_functions_return) {
  const auto doubled = [](int item) -> task<int> {
    co_await async_yield();
    co_return 2 * item;
  };
  numbers seen;
  const auto note = [&](int item) -> task<> { seen.push_back(co_await doubled(item)); };
  run([&] { count_to(3).map(doubled).map(doubled, {.parallel = 2}).for_each(note); });
  EXPECT_EQ(seen, numbers({0, 8, 16}));
}

using pipeline_without_memory = in_fresh_process;

TEST_F(pipeline_without_memory, one_that_is_started_and_gets_no_stack_closes_its_output) {
  if (sanitized) GTEST_SKIP() << "sanitizers need address space of their own";
  run_apart([] {
    runtime({.workers = 1, .spare_threads = 0, .stack_size = 16 << 20}).run([] {
      limit_address_space(256 << 20);
      std::vector<fiber<>> hoarders;
      do {
        hoarders.push_back(spawn([] { this_fiber::sleep_for(1h); }));
        yield_until([&] { return hoarders.back().state() != fiber_state::ready; });
      } while (hoarders.back().state() != fiber_state::finished);
      EXPECT_THROW(hoarders.back().join(), std::system_error);
      running_pipeline<int> started = count_to(2).start();
      EXPECT_EQ(started.output.recv(), std::nullopt);
      EXPECT_TRUE(throws<std::system_error>("stack", [&] { started.done.join(); }));
    });
  });
}

}  // namespace
}  // namespace twill::test
