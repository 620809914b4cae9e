// Nothing is included yet, so only twill's flags can have redirected errno.
#ifndef __errno_location
#error "<twill/errno.hpp> was not included ahead of this file"
#endif

#include <chrono>
#include <iostream>
#include <twill/twill.hpp>

int main() {
  auto answer = twill::spawn([] {
    twill::this_fiber::sleep_for(std::chrono::milliseconds(1));
    return 42;
  });
  std::cout << "twill " << TWILL_VERSION_STRING << " says " << answer.join() << '\n';
}
