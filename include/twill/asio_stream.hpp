#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <system_error>
#include <type_traits>
#include <utility>

#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/beast/core/role.hpp>
#include <boost/system/system_error.hpp>

#include <twill/buffer.hpp>

namespace twill {

/// Makes a twill stream a SyncReadStream and a SyncWriteStream, for the synchronous calls of Boost.Beast and
/// Boost.Asio. Those then park the fiber, and `cancelled` passes through them. It needs Boost's headers.
///
///     twill::asio_stream adapted{stream};   // Refers to an lvalue, and owns an rvalue.
///     boost::beast::http::read(adapted, buffer, request);
///
/// `Stream` needs `read(buffer, error)` and `write(buffer, error)`.
template <class Stream>
class asio_stream {
 public:
  using next_layer_type = std::remove_reference_t<Stream>;

  explicit asio_stream(Stream stream) : stream_(std::forward<Stream>(stream)) {}

  next_layer_type& next_layer() noexcept { return stream_; }
  const next_layer_type& next_layer() const noexcept { return stream_; }

  /// The end of the stream is `boost::asio::error::eof`.
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, boost::system::error_code& error) {
    error = {};
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto next = boost::asio::buffer_sequence_begin(buffers); next != end; ++next) {
      const boost::asio::mutable_buffer room(*next);
      if (room.size() == 0) continue;
      std::error_code failure;
      const std::size_t size = stream_.read(mutable_buffer(room.data(), room.size()), failure);
      error = size == 0 && !failure ? make_error_code(boost::asio::error::eof) : convert(failure);
      return size;
    }
    return 0;
  }

  /// Several buffers go in one call if the stream can gather.
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, boost::system::error_code& error) {
    std::array<const_buffer, 64> pieces;
    std::size_t count = 0;
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto next = boost::asio::buffer_sequence_begin(buffers); next != end && count < pieces.size();
         ++next) {
      const boost::asio::const_buffer piece(*next);
      if (piece.size() != 0) pieces[count++] = const_buffer(piece.data(), piece.size());
    }
    std::error_code failure;
    const std::size_t size = count == 0 ? 0 : write_pieces({pieces.data(), count}, failure);
    error = convert(failure);
    return size;
  }

  /// These two throw `boost::system::system_error`.
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers) {
    boost::system::error_code error;
    const std::size_t size = read_some(buffers, error);
    if (error) throw boost::system::system_error(error, "twill: read");
    return size;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers) {
    boost::system::error_code error;
    const std::size_t size = write_some(buffers, error);
    if (error) throw boost::system::system_error(error, "twill: write");
    return size;
  }

  /// How Beast ends a WebSocket connection. The server shuts down first, and both read to the end, so that no
  /// reset overtakes the last frames.
  friend void teardown(boost::beast::role_type role, asio_stream& adapted, boost::system::error_code& error) {
    std::error_code failure;
    if (role == boost::beast::role_type::server) adapted.stream_.shutdown_write(failure);
    std::array<char, 2048> discarded;
    while (!failure && adapted.stream_.read(discarded, failure) != 0) {
    }
    // Over TLS, the server is waiting for the client's close_notify.
    std::error_code ignored;
    if (role == boost::beast::role_type::client && !failure) adapted.stream_.shutdown_write(ignored);
    adapted.stream_.close();
    error = convert(failure);
  }

 private:
  std::size_t write_pieces(std::span<const const_buffer> pieces, std::error_code& failure) {
    if constexpr (requires { stream_.write(pieces, failure); }) {
      return stream_.write(pieces, failure);
    } else {
      return stream_.write(pieces.front(), failure);
    }
  }

  // Asio's constants are in Boost's own system category.
  static boost::system::error_code convert(const std::error_code& failure) noexcept {
    if (failure.category() == std::system_category())
      return {failure.value(), boost::system::system_category()};
    return failure;
  }

  Stream stream_;
};

template <class Stream>
asio_stream(Stream&&) -> asio_stream<Stream>;

}  // namespace twill
