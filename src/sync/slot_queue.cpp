#include <twill/detail/sync/slot_queue.hpp>

#include <algorithm>
#include <cstdint>

#include <twill/detail/wait/off_stack.hpp>

namespace twill::detail {
namespace {

constexpr std::size_t fewest_slots = 8;  // Or a tiny queue would change chunks at every step.
constexpr std::size_t unlimited_queue_spare_bytes = 64 << 10;

std::size_t slots_per_chunk(std::size_t slot_size, std::size_t header, std::size_t most) {
  const std::size_t pooled = header < largest_pooled_block ? (largest_pooled_block - header) / slot_size : 0;
  return std::max<std::size_t>(1, std::min(pooled, std::max(most, fewest_slots)));
}

}  // namespace

slot_queue::slot_queue(std::size_t slot_size, std::size_t alignment, std::size_t most) noexcept
    : alignment_(std::max(alignment, sizeof(chunk))),
      chunk_size_(alignment_ + slot_size * slots_per_chunk(slot_size, alignment_, most)),
      spare_room_(most == SIZE_MAX ? unlimited_queue_spare_bytes / chunk_size_ + 1 : SIZE_MAX) {}

slot_queue::~slot_queue() {
  free_chain(head_);
  free_chain(spares_);
}

void slot_queue::add_chunk() {
  void* memory = spares_;
  if (memory != nullptr) {
    spares_ = spares_->next;
    ++spare_room_;
  } else {
    memory = allocate_aligned(chunk_size_, alignment_);
  }
  auto* const added = ::new (memory) chunk{nullptr};
  if (tail_ != nullptr) {
    tail_->next = added;
  } else {
    read_from(*added);
  }
  tail_ = added;
  write_ = static_cast<std::byte*>(memory) + alignment_;
  write_end_ = static_cast<std::byte*>(memory) + chunk_size_;
}

void slot_queue::drop_chunk() noexcept {
  chunk* const used = head_;
  read_from(*used->next);
  if (spare_room_ == 0) return free_aligned(used, chunk_size_, alignment_);
  --spare_room_;
  used->next = std::exchange(spares_, used);
}

void slot_queue::read_from(chunk& first) noexcept {
  head_ = &first;
  read_ = reinterpret_cast<std::byte*>(&first) + alignment_;
  read_end_ = reinterpret_cast<std::byte*>(&first) + chunk_size_;
}

void slot_queue::free_chain(chunk* first) const noexcept {
  while (first != nullptr) free_aligned(std::exchange(first, first->next), chunk_size_, alignment_);
}

}  // namespace twill::detail
