#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

namespace twill {
namespace detail {
class socket_address;
}

/// An IPv4 or IPv6 address with a port. It is a plain value, and none of its calls waits.
class endpoint {
 public:
  /// 0.0.0.0, port 0.
  endpoint() = default;

  /// Takes a numeric address, such as "127.0.0.1", "::1" or "fe80::1%eth0". Throws `std::invalid_argument`
  /// for anything else; `resolve` takes names.
  explicit endpoint(std::string_view address, std::uint16_t port);

  /// As the constructor, but gives nothing if `address` is not numeric.
  static std::optional<endpoint> parse(std::string_view address, std::uint16_t port);

  /// The address alone, in a form that the constructor takes.
  std::string address() const;
  std::uint16_t port() const noexcept { return port_; }
  bool is_v6() const noexcept { return v6_; }

  /// "127.0.0.1:80" or "[::1]:80", which is also what `<<` prints.
  std::string to_string() const;

  auto operator<=>(const endpoint&) const = default;

 private:
  friend class detail::socket_address;

  bool v6_ = false;
  std::array<std::uint8_t, 16> bytes_{};
  std::uint16_t port_ = 0;
  std::uint32_t scope_ = 0;
};

std::ostream& operator<<(std::ostream& out, const endpoint& where);

}  // namespace twill
