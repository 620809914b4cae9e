#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <type_traits>

namespace twill {
namespace detail {

template <class Range>
using element_of = std::remove_pointer_t<decltype(std::ranges::data(std::declval<Range&>()))>;

template <class T>
concept byte_like = std::same_as<T, char> || std::same_as<T, unsigned char> || std::same_as<T, signed char> ||
                    std::same_as<T, char8_t> || std::same_as<T, std::byte>;

template <class Range>
concept byte_range =
    requires(Range& range) { std::ranges::size(range); } && byte_like<std::remove_const_t<element_of<Range>>>;

template <class Range>
concept literal_like =
    std::is_array_v<std::remove_reference_t<Range>> &&
    (std::same_as<element_of<Range>, const char> || std::same_as<element_of<Range>, const char8_t>);

}  // namespace detail

/// A view of bytes to be written. Any contiguous range of bytes or characters converts to it.
class const_buffer {
 public:
  const_buffer() = default;

  template <class Byte>
    requires detail::byte_like<Byte> || std::is_void_v<Byte>
  const_buffer(const Byte* data, std::size_t size) noexcept
      : data_(reinterpret_cast<const std::byte*>(data)), size_(size) {}

  /// A string literal goes without its final NUL. So does any other array of const characters that ends in
  /// one, since C++ cannot tell them apart: wrap binary data of that type in a `std::span`.
  template <detail::byte_range Range>
  const_buffer(Range&& range) noexcept  // NOLINT(bugprone-forwarding-reference-overload): a copy is the same.
      : const_buffer(std::ranges::data(range), std::ranges::size(range)) {
    if constexpr (detail::literal_like<Range>) {
      if (data_[size_ - 1] == std::byte{0}) --size_;
    }
  }

  const std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }

  /// What follows the first `offset` bytes, which must exist.
  const_buffer from(std::size_t offset) const noexcept { return {data_ + offset, size_ - offset}; }

 private:
  const std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// A view of room to read into. Any writable contiguous range of bytes or characters converts to it. That is
/// a container's elements, not its capacity.
class mutable_buffer {
 public:
  mutable_buffer() = default;

  template <class Byte>
    requires detail::byte_like<Byte> || std::same_as<Byte, void>
  mutable_buffer(Byte* data, std::size_t size) noexcept
      : data_(reinterpret_cast<std::byte*>(data)), size_(size) {}

  template <detail::byte_range Range>
    requires(!std::is_const_v<detail::element_of<Range>>)
  mutable_buffer(
      Range&& range) noexcept  // NOLINT(bugprone-forwarding-reference-overload): a copy is the same.
      : mutable_buffer(std::ranges::data(range), std::ranges::size(range)) {}

  std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }

  /// What follows the first `offset` bytes, which must exist.
  mutable_buffer from(std::size_t offset) const noexcept { return {data_ + offset, size_ - offset}; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace twill
