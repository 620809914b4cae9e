#pragma once

#include <system_error>
#include <type_traits>

namespace twill {

/// What can go wrong in TLS itself. They compare with a `std::error_code`, and an exception's message adds
/// OpenSSL's own reason.
enum class tls_errc {
  truncated = 1,    ///< The connection ended without the peer's close_notify, so data may be missing.
  wrong_name,       ///< The certificate is for another host.
  expired,          ///< A certificate has expired, or is not yet valid.
  unknown_issuer,   ///< The chain leads to no trusted root.
  bad_certificate,  ///< The certificate was refused for another reason, or there was none.
  peer_alert,       ///< The peer gave up, and said why.
  protocol,         ///< The peer broke the protocol, or the two have nothing in common.
  setup,            ///< OpenSSL refused a file or a setting.
};

std::error_code make_error_code(tls_errc error) noexcept;

}  // namespace twill

template <>
struct std::is_error_code_enum<twill::tls_errc> : std::true_type {};
