// Two transfers lock the same accounts in opposite orders, while a third fiber keeps running. twill notices
// by itself, and names the cycle.
#include <chrono>
#include <iostream>
#include <mutex>

#include <twill/event.hpp>
#include <twill/latch.hpp>
#include <twill/mutex.hpp>
#include <twill/runtime.hpp>
#include <twill/this_fiber.hpp>

namespace {

struct account {
  twill::mutex mutex;
  int balance = 100;
};

void transfer(account& from, account& to, twill::latch& both_began) {
  const std::lock_guard first(from.mutex);
  both_began.arrive_and_wait();  // Makes the bad luck certain.
  const std::lock_guard second(to.mutex);
  from.balance -= 10;
  to.balance += 10;
}

}  // namespace

int main(int argc, char**) {
  if (argc > 1) {
    std::cerr << "Usage: deadlock\nMakes two fibers deadlock, prints twill's report of it, and ends.\n";
    return 2;
  }
  account alice;
  account bob;
  twill::latch both_began(2);
  twill::event reported;

  // Without a handler the report goes to standard error.
  twill::runtime runtime({.on_deadlock = [&](const twill::deadlock_report& report) {
    std::cout << report;
    reported.set();
  }});
  runtime.spawn({.name = "alice pays"}, [&] { transfer(alice, bob, both_began); }).detach();
  runtime.spawn({.name = "bob pays"}, [&] { transfer(bob, alice, both_began); }).detach();
  runtime.run([&] {
    while (!reported.wait_for(std::chrono::milliseconds(100))) std::cout << "still running\n";
  });
}  // The runtime's destructor breaks the cycle, so that both transfers unwind.
