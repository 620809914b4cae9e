#include "scheduler/timer_wheel.hpp"

#include <algorithm>
#include <bit>

namespace twill::detail {

std::uint64_t timer_wheel::tick_of(clock::time_point time) noexcept {
  return static_cast<std::uint64_t>(std::max<clock::rep>(time.time_since_epoch().count(), 0)) >> tick_bits;
}

unsigned timer_wheel::first_slot() const noexcept {
  const auto level = static_cast<unsigned>(std::countr_zero(occupied_levels_));
  return level * digits + static_cast<unsigned>(std::countr_zero(occupied_slots_[level]));
}

std::uint64_t timer_wheel::start_of(unsigned index) const noexcept {
  const unsigned shift = index / digits * digit_bits;
  return ((tick_ >> shift & ~std::uint64_t{digits - 1}) | index % digits) << shift;
}

void timer_wheel::mark_empty(unsigned index) noexcept {
  std::uint64_t& occupied = occupied_slots_[index / digits];
  occupied &= ~(std::uint64_t{1} << index % digits);
  if (occupied == 0) occupied_levels_ &= ~(1U << index / digits);
}

void timer_wheel::add(timer_node& node) noexcept {
  const std::uint64_t tick = std::max(tick_of(node.deadline), tick_);
  const unsigned level = (63 - static_cast<unsigned>(std::countl_zero((tick ^ tick_) | 1))) / digit_bits;
  const unsigned digit = (tick >> level * digit_bits) % digits;
  node.slot = static_cast<std::uint16_t>(level * digits + digit);
  slot& place = slots_[node.slot];
  place.earliest = place.nodes.empty() ? node.deadline : std::min(place.earliest, node.deadline);
  place.nodes.push_back(node);
  occupied_slots_[level] |= std::uint64_t{1} << digit;
  occupied_levels_ |= 1U << level;
}

void timer_wheel::remove(timer_node& node) noexcept {
  if (node.slot == timer_node::no_slot) return;
  slots_[node.slot].nodes.erase(node);
  if (slots_[node.slot].nodes.empty()) mark_empty(node.slot);
  node.slot = timer_node::no_slot;
}

void timer_wheel::take_due(clock::time_point now, intrusive_list<timer_node>& due) noexcept {
  const std::uint64_t now_tick = tick_of(now);
  while (occupied_levels_ != 0) {
    const unsigned index = first_slot();
    const std::uint64_t start = start_of(index);
    if (start > now_tick) break;
    // Every other slot's timers are later than all of this one, so the wheel may turn to its first.
    tick_ = std::clamp(tick_of(slots_[index].earliest), start, now_tick);
    intrusive_list<timer_node> nodes = std::move(slots_[index].nodes);
    mark_empty(index);
    while (timer_node* const node = nodes.pop_front()) {
      if (index < digits && node->deadline <= now) {
        node->slot = timer_node::no_slot;
        due.push_back(*node);
      } else {
        add(*node);
      }
    }
    if (index < digits && start == now_tick) break;
  }
  tick_ = std::max(tick_, now_tick);
}

void timer_wheel::take_all(intrusive_list<timer_node>& all) noexcept {
  while (occupied_levels_ != 0) {
    const unsigned index = first_slot();
    for (timer_node& node : slots_[index].nodes) node.slot = timer_node::no_slot;
    all.splice_back(slots_[index].nodes);
    mark_empty(index);
  }
}

clock::time_point timer_wheel::earliest() const noexcept {
  return occupied_levels_ != 0 ? slots_[first_slot()].earliest : no_deadline;
}

}  // namespace twill::detail
