// The faults, and the switches that make allocations, mappings and new threads fail.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace soak {

enum class fault { allocation, mapping, thread, descriptor, signal, reset, cancellation };

inline constexpr std::array all_faults{fault::allocation,  fault::mapping, fault::thread,
                                       fault::descriptor,  fault::signal,  fault::reset,
                                       fault::cancellation};

std::string_view name_of(fault kind) noexcept;

/// Whether the current round has this fault. It changes only between rounds.
bool is_planned(fault kind) noexcept;
void set_planned(fault kind, bool planned) noexcept;

/// From now on one call in `one_in` fails, or none if that is 0.
void set_odds(fault kind, unsigned one_in) noexcept;

/// Whether this call is to fail. Counts it if so.
bool strikes(fault kind) noexcept;

void count_strike(fault kind) noexcept;
std::uint64_t strikes_of(fault kind) noexcept;

/// Ends injection for good, so that a failure can be reported.
void disarm() noexcept;
bool is_disarmed() noexcept;

}  // namespace soak
