#include "request_reader.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>

#include <twill/asio_stream.hpp>

namespace example {
namespace {

namespace http = boost::beast::http;

// Beast's own limit counts only what it has not yet parsed, so a header sent line by line would escape it.
struct rationed_source {
  std::size_t read(twill::mutable_buffer into, std::error_code& error) {
    if (ration == 0) {
      error = std::make_error_code(std::errc::message_size);
      exceeded = true;
      return 0;
    }
    const std::size_t size = read_stream({into.data(), std::min(into.size(), ration)}, error);
    ration -= size;
    return size;
  }

  request_reader::source read_stream;
  std::size_t ration = 0;
  bool exceeded = false;
};

}  // namespace

struct request_reader::state {
  rationed_source input;
  std::size_t header_limit;
  boost::beast::flat_buffer unparsed{};
};

request_reader::request_reader(source read, std::size_t header_limit)
    : state_(new state{{std::move(read)}, header_limit}) {}

request_reader::~request_reader() = default;

bool request_reader::await_request() {
  auto& [input, header_limit, unparsed] = *state_;
  input.ration = header_limit - std::min(header_limit, unparsed.size());
  if (unparsed.size() == 0) {
    boost::system::error_code error;
    unparsed.commit(twill::asio_stream(input).read_some(unparsed.prepare(512), error));
  }
  return unparsed.size() != 0;
}

request request_reader::read_header() {
  http::request_parser<http::empty_body> parser;
  parser.header_limit(static_cast<std::uint32_t>(state_->header_limit));
  twill::asio_stream stream(state_->input);
  boost::system::error_code error;
  http::read_header(stream, state_->unparsed, parser, error);
  if (error == http::error::header_limit || state_->input.exceeded) return {.refusal = 431};
  if (error) return {.refusal = error == http::error::body_limit ? 413U : 400U};
  const auto& header = parser.get();
  return {.method = header.method_string(),
          .target = header.target(),
          .keep_alive = header.keep_alive() && parser.is_done()};
}

std::string_view reason_phrase(unsigned status) { return http::obsolete_reason(http::int_to_status(status)); }

}  // namespace example
