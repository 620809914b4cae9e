#pragma once

#include <chrono>
#include <cstddef>

#include <twill/tcp.hpp>

#if HTTP_SERVER_HAS_TLS
#include <twill/tls.hpp>
#endif

#include "document_root.hpp"

namespace example {

struct site {
  document_root root;
  /// The longest wait for a request, for the rest of its header, or for the client to take more of a
  /// response.
  std::chrono::milliseconds idle_timeout;
  std::size_t header_limit;
};

/// Answers a client's requests until it leaves or stalls. Cancellation ends the session between requests.
void run_session(twill::tcp_stream& client, const site& served);

#if HTTP_SERVER_HAS_TLS
/// The same, over TLS.
void run_secure_session(twill::tcp_stream& client, const twill::tls_context& context, const site& served);
#endif

}  // namespace example
