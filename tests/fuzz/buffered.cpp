// Any calls of `buffered`, on a stream that gives and takes bytes in any pieces and fails at any time. The
// caller gets each byte once, lines are cut where a plain search cuts them, and writes keep their order.
#include <algorithm>

#include <twill/buffered.hpp>
#include <twill/cancellation.hpp>

#include "fuzzer.hpp"

namespace fuzz {
namespace {

struct scripted_stream {
  // How much to move, or 0 after setting `error`.
  std::size_t next_piece(std::size_t most, std::error_code& error) {
    error.clear();
    const auto code = script.ConsumeIntegral<std::uint8_t>();
    if (code == 255) throw twill::cancelled();
    if (code == 254) error = std::make_error_code(std::errc::io_error);
    return error ? 0 : std::min(most, code % 2 == 0 ? most : std::size_t{code} * code / 16 + 1);
  }

  std::size_t read(twill::mutable_buffer into, std::error_code& error) {
    check(!into.empty(), "a read has room");
    const std::size_t size =
        unsent.copy(reinterpret_cast<char*>(into.data()), next_piece(into.size(), error));
    unsent.remove_prefix(size);
    return size;
  }

  std::size_t write(twill::const_buffer bytes, std::error_code& error) {
    const std::size_t size = next_piece(bytes.size(), error);
    written.append(reinterpret_cast<const char*>(bytes.data()), size);
    return size;
  }

  std::size_t read(twill::mutable_buffer into) {
    return or_throw([&](std::error_code& error) { return read(into, error); });
  }
  std::size_t write(twill::const_buffer bytes) {
    return or_throw([&](std::error_code& error) { return write(bytes, error); });
  }

  template <class Call>
  static std::size_t or_throw(Call call) {
    std::error_code error;
    const std::size_t size = call(error);
    if (error) throw std::system_error(error);
    return size;
  }

  FuzzedDataProvider& script;
  std::string_view unsent;
  std::string written{};
};

/// A `buffered`, beside what it should have left to read and should have written.
class session {
 public:
  session(FuzzedDataProvider& script, std::string_view text, std::size_t limit)
      : script_(script), stream_{script, text}, subject_(stream_, limit), left_(text), limit_(limit) {}

  void step() {
    try {
      if (script_.ConsumeBool()) {
        std::error_code error = std::make_error_code(std::errc::bad_message);  // To be cleared.
        call(error);
      } else {
        call();
      }
    } catch (const twill::cancelled&) {
    } catch (const std::system_error& error) {
      check(error.code() == std::errc::io_error, "only the stream's own error is left");
    }
    check(
        left_.starts_with(subject_.peek()) && subject_.peek().size() + stream_.unsent.size() == left_.size(),
        "what was not taken is still there");
    check(accepted_.starts_with(stream_.written) &&
              stream_.written.size() + subject_.queued() == accepted_.size(),
          "what was not written is still queued");
  }

  /// With the script used up, the stream no longer fails.
  void finish() {
    for (std::size_t before = 0; std::exchange(before, left_.size()) != left_.size();) read_line();
    flush();
  }

 private:
  // Runs a call in either form, and gives its error.
  template <class Call, class... Error>
  static std::error_code error_of(Call call, Error&... error) {
    try {
      call();
    } catch (const std::system_error& thrown) {
      check(sizeof...(error) == 0, "a call that is given an error_code does not throw");
      return thrown.code();
    }
    return std::error_code(error...);
  }

  template <class... Error>
  void call(Error&... error) {
    const auto size = script_.PickValueInArray<std::size_t>({1, 2, 7, 100, 2049, 4095, 4096, 9000});
    switch (script_.ConsumeIntegralInRange(0, 7)) {
      case 0:
        return read_line(error...);
      case 1:
        return read(size, error...);
      case 2:
        return read_exact(size, error...);
      case 3:
        return fill(error...);
      case 4:
        left_.remove_prefix(std::min(size, subject_.peek().size()));
        return subject_.consume(size);
      case 5:
        accepted_ += output(size);
        return subject_.queue(std::string_view(accepted_).substr(accepted_.size() - size));
      case 6:
        return flush(error...);
      default:
        const std::string bytes = output(size);
        accepted_ += bytes.substr(0, subject_.write(bytes, error...));
    }
  }

  template <class... Error>
  void read_line(Error&... error) {
    const std::size_t newline = left_.find('\n');
    const bool ended = newline != std::string_view::npos;
    std::string_view expected = left_.substr(0, newline);
    if (ended && expected.ends_with('\r')) expected.remove_suffix(1);

    std::optional<std::string> line;
    const std::error_code outcome = error_of([&] { line = subject_.read_line(error...); }, error...);
    check(!outcome || !line, "a failure gives no line");
    if (outcome == std::errc::io_error) return;
    if (expected.size() > limit_)
      return check(outcome == twill::io_errc::line_too_long, "a long line is refused");
    check(!outcome && (left_.empty() ? !line : line == expected), "read_line gives the next line");
    left_.remove_prefix(ended ? newline + 1 : left_.size());
  }

  template <class... Error>
  void read(std::size_t size, Error&... error) {
    std::string bytes(size, '\0');
    std::size_t got = 0;
    const std::error_code outcome = error_of([&] { got = subject_.read(bytes, error...); }, error...);
    check((got == 0) == (outcome == std::errc::io_error || left_.empty()),
          "read gives nothing only at the end");
    take(bytes.substr(0, got));
  }

  template <class... Error>
  void read_exact(std::size_t size, Error&... error) {
    std::string bytes(size, '\0');
    std::size_t done = size + 1;
    try {
      const std::error_code outcome = error_of([&] { subject_.read_exact(bytes, done, error...); }, error...);
      check(outcome ? done < size : done == size, "read_exact fills its buffer or fails");
      check(outcome != twill::io_errc::unexpected_end || done == left_.size(),
            "the end comes after the last byte");
    } catch (const twill::cancelled&) {
    }
    take(bytes.substr(0, done));
  }

  template <class... Error>
  void fill(Error&... error) {
    const std::size_t before = subject_.peek().size();
    const std::size_t grown = subject_.fill(error...);
    check(subject_.peek().size() == before + grown, "fill says how much came");
  }

  template <class... Error>
  void flush(Error&... error) {
    const std::error_code outcome = error_of([&] { subject_.flush(error...); }, error...);
    check(outcome ? subject_.queued() != 0 : stream_.written == accepted_,
          "flush writes everything or fails");
  }

  void take(std::string_view bytes) {
    check(left_.starts_with(bytes), "a read gives the next bytes");
    left_.remove_prefix(bytes.size());
  }

  std::string output(std::size_t size) {
    std::string bytes(size, ++last_output_);
    bytes.back() = '\n';
    return bytes;
  }

  FuzzedDataProvider& script_;
  scripted_stream stream_;
  twill::buffered<scripted_stream&> subject_;
  std::string_view left_;
  std::size_t limit_;
  std::string accepted_;
  char last_output_ = 0;
};

// A byte above 223 stands for a long run, so that a short input crosses the buffer's sizes.
std::string expanded(std::string_view codes) {
  std::string text;
  for (const char code : codes) {
    const unsigned value = static_cast<unsigned char>(code);
    text.append(value > 223 ? (std::size_t{1} << (value % 8 + 5)) - value / 8 % 4 : 1, code);
  }
  return text;
}

}  // namespace

void try_input(FuzzedDataProvider& input) {
  const auto limit = input.PickValueInArray<std::size_t>({0, 1, 5, 4095, 4096, 10'000, SIZE_MAX});
  const std::string text = expanded(input.ConsumeRandomLengthString(48));
  session subject(input, text, limit);
  while (input.remaining_bytes() != 0) subject.step();
  subject.finish();
}

}  // namespace fuzz
