// A test that finds a lost update, replays it step by step, and passes once the bug is mended.
#include <iostream>
#include <mutex>
#include <stdexcept>
#include <string>

#include <twill/mutex.hpp>
#include <twill/simulate.hpp>
#include <twill/this_fiber.hpp>

namespace {

bool narrating = false;

void narrate(const char* deed, int amount) {
  if (narrating) std::cout << "  " << twill::this_fiber::name() << ' ' << deed << ' ' << amount << '\n';
}

class account {
 public:
  int balance() {
    const std::lock_guard guard(lock_);
    narrate("reads", balance_);
    return balance_;
  }

  /// Every access is locked, so a race detector sees nothing wrong.
  void deposit_in_two_steps(int amount) {
    const int sum = balance() + amount;
    const std::lock_guard guard(lock_);
    narrate("writes", sum);
    balance_ = sum;
  }

  void deposit(int amount) {
    const std::lock_guard guard(lock_);
    balance_ += amount;
  }

 private:
  twill::mutex lock_;
  int balance_ = 0;
};

template <void (account::*Deposit)(int)>
void two_deposits_add_up() {
  account shared;
  twill::fiber<> alice = twill::spawn({.name = "alice"}, Deposit, &shared, 10);
  twill::fiber<> bob = twill::spawn({.name = "bob"}, Deposit, &shared, 20);
  alice.join();
  bob.join();
  const int total = shared.balance();
  if (total != 30) throw std::runtime_error("the balance is " + std::to_string(total) + ", not 30");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) {
    std::cout
        << "Usage: lost_update\nFinds a race with twill::explore, and replays it with twill::simulate.\n";
    return argv[1] == std::string("--help") ? 0 : 2;
  }

  const auto buggy_test = two_deposits_add_up<&account::deposit_in_two_steps>;
  const auto found = twill::explore(1000, buggy_test);
  if (!found) return 1;
  std::cout << *found << "\n\nThe replay:\n";

  narrating = true;
  try {
    twill::simulate(found->seed, buggy_test);
    return 1;
  } catch (const std::runtime_error& error) {
    std::cout << "  " << error.what() << "\n\n";
  }
  narrating = false;

  if (const auto again = twill::explore(1000, two_deposits_add_up<&account::deposit>)) {
    std::cout << *again << '\n';
    return 1;
  }
  std::cout << "Mended, it passes 1000 runs.\n";
}
