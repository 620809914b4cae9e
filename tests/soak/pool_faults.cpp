// twill's pools of blocks and records seldom map memory, so their refills are made to fail directly.
#include <cstddef>
#include <new>

#include "injector.hpp"

extern "C" {

void* __real__ZN5twill6detail19allocate_block_slowEm(std::size_t size);
void* __real__ZN5twill6detail20allocate_record_slowEv();

void* __wrap__ZN5twill6detail19allocate_block_slowEm(std::size_t size) {
  if (soak::strikes(soak::fault::allocation)) throw std::bad_alloc();
  return __real__ZN5twill6detail19allocate_block_slowEm(size);
}

void* __wrap__ZN5twill6detail20allocate_record_slowEv() {
  if (soak::strikes(soak::fault::allocation)) throw std::bad_alloc();
  return __real__ZN5twill6detail20allocate_record_slowEv();
}
}
