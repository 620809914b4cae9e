// Makes no hooked call itself, so nothing here gives the linker a reason to keep the hooks.
#include <twill/hooks.hpp>
#include <twill/runtime.hpp>
#include <twill/this_fiber.hpp>

bool open_link();
bool send_line();
bool receive_line(int way, unsigned one);

int main() {
  if (!twill::hooks_active() || !open_link()) return 1;
  const int received = twill::runtime({.workers = 1, .spare_threads = 0}).run([] {
    int count = 0;
    for (int way = 0; way < 6; ++way) {
      auto receiver = twill::spawn(receive_line, way, 1U);
      while (receiver.state() != twill::fiber_state::waiting) twill::this_fiber::yield();
      count += send_line() && receiver.join() ? 1 : 0;
    }
    return count;
  });
  return received == 6 ? 0 : 2;
}
