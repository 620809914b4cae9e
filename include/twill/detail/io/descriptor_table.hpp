#pragma once

#include <bit>
#include <cstddef>

#include <twill/detail/base/atomic.hpp>

namespace twill::detail {

/// Maps `bytes` of zeros and stores them in `slot`, unless another thread was first. Gives what `slot` then
/// holds: null if the system has no memory.
void* install_segment(atomic<void*>& slot, std::size_t bytes) noexcept;

/// An `Entry` for every descriptor number. An entry starts as all zero, never moves and is never destroyed.
/// A `constinit` table takes no lock and no heap memory, so it works before `main` and after it.
///
/// Each segment is as large as all before it together, and costs memory only where it is touched.
template <class Entry>
class descriptor_table {
 public:
  /// Null if `fd` is negative or no entry near it was ever made.
  Entry* find(int fd) const noexcept {
    if (fd < 0) return nullptr;
    const unsigned segment = segment_of(fd);
    return entry_in(segments_[segment].load(acquire), segment, fd);
  }

  /// Null if `fd` is negative or memory ran out.
  Entry* find_or_add(int fd) noexcept {
    if (fd < 0) return nullptr;
    int highest = highest_.load(relaxed);
    while (fd > highest && !highest_.compare_exchange_weak(highest, fd, relaxed)) {
    }
    if (Entry* const entry = find(fd)) return entry;
    const unsigned segment = segment_of(fd);
    return entry_in(install_segment(segments_[segment], size_of(segment) * sizeof(Entry)), segment, fd);
  }

  /// Calls `visit(entry)` for at least every entry that find_or_add() has given.
  template <class Visit>
  void for_each(Visit visit) const {
    for (int fd = highest_.load(relaxed); fd >= 0; --fd) {
      if (Entry* const entry = find(fd)) {
        visit(*entry);
      } else {
        fd = static_cast<int>(start_of(segment_of(fd)));
      }
    }
  }

 private:
  static constexpr unsigned first_bits = 10;

  static unsigned segment_of(int fd) noexcept {
    return static_cast<unsigned>(std::bit_width(static_cast<unsigned>(fd) >> first_bits));
  }
  static std::size_t start_of(unsigned segment) noexcept { return segment == 0 ? 0 : size_of(segment); }
  static std::size_t size_of(unsigned segment) noexcept {
    return std::size_t{1} << (first_bits + (segment == 0 ? 0 : segment - 1));
  }
  static Entry* entry_in(void* memory, unsigned segment, int fd) noexcept {
    if (memory == nullptr) return nullptr;
    return static_cast<Entry*>(memory) + (static_cast<std::size_t>(fd) - start_of(segment));
  }

  atomic<void*> segments_[32 - first_bits]{};
  atomic<int> highest_{0};
};

}  // namespace twill::detail
