#pragma once

#include <openssl/types.h>

#include <string>
#include <string_view>

#include <twill/no_preempt.hpp>
#include <twill/tls_error.hpp>

namespace twill::detail {

struct tls_failure {
  std::error_code code{};
  std::string reason{};  ///< In OpenSSL's words.
};

/// A run of OpenSSL calls that has the thread's error queue to itself. All the thread's fibers share that
/// queue, and a fiber may wake on another thread: so nothing may wait while this lives. The queue is empty
/// when it begins, as SSL_get_error needs, and when it ends.
class openssl_errors {
 public:
  openssl_errors() noexcept;
  ~openssl_errors();

  /// Why a call on `connection` failed.
  tls_failure failure_of(const SSL* connection) const;

  /// Throws std::system_error unless `succeeded`, as in "twill: cannot `action`: reason".
  void check(bool succeeded, std::string_view action) const;

 private:
  no_preempt undisturbed_;
};

}  // namespace twill::detail
