#pragma once

#include <cstddef>

namespace twill::detail {

/// Raw storage for a first-in, first-out queue. It is a chain of small chunks, so memory follows use and
/// growing moves no value. Its user constructs, counts and destroys the values.
class slot_queue {
 public:
  /// `most` is the most values it will ever hold, or SIZE_MAX. With a limit it keeps every chunk that it has
  /// needed; without one it gives back all but a few.
  slot_queue(std::size_t slot_size, std::size_t alignment, std::size_t most) noexcept;
  slot_queue(const slot_queue&) = delete;
  slot_queue& operator=(const slot_queue&) = delete;
  ~slot_queue();

  /// Whether back() and front() will stay within their chunks, and so cannot fail or make a call.
  bool back_at_hand() const noexcept { return write_ != write_end_; }
  bool front_at_hand() const noexcept { return read_ != read_end_; }

  /// Where the next value goes. Throws std::bad_alloc.
  void* back() {
    if (!back_at_hand()) add_chunk();
    return write_;
  }
  void pushed(std::size_t slot_size) noexcept { write_ += slot_size; }

  /// The oldest value, which must exist.
  void* front() noexcept {
    if (!front_at_hand()) drop_chunk();
    return read_;
  }
  void popped(std::size_t slot_size) noexcept { read_ += slot_size; }

 private:
  struct chunk {
    chunk* next;
  };

  void add_chunk();
  void drop_chunk() noexcept;
  void read_from(chunk& first) noexcept;
  void free_chain(chunk* first) const noexcept;

  std::byte* write_ = nullptr;
  std::byte* write_end_ = nullptr;
  std::byte* read_ = nullptr;
  std::byte* read_end_ = nullptr;
  chunk* head_ = nullptr;
  chunk* tail_ = nullptr;
  chunk* spares_ = nullptr;
  std::size_t alignment_;  // Also where a chunk's slots begin.
  std::size_t chunk_size_;
  std::size_t spare_room_;
};

}  // namespace twill::detail
