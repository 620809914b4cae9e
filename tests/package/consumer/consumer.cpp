// Nothing is included yet, so only twill's flags can have redirected errno.
#ifndef __errno_location
#error "<twill/errno.hpp> was not included ahead of this file"
#endif

#include <iostream>
#include <twill/twill.hpp>

int main() { std::cout << "twill " << TWILL_VERSION_STRING << " says 42\n"; }
