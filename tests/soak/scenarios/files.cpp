// Writers share a file, each with a part of its own, and read back what they wrote.
#include <sys/mman.h>

#include <twill/file.hpp>

#include "failure.hpp"
#include "pattern.hpp"
#include "role.hpp"

namespace soak {
namespace {

class scribe final : public repeated_role {
 public:
  scribe(std::shared_ptr<twill::file> file, std::uint64_t offset)
      : repeated_role("scribe", 15), file_(std::move(file)), offset_(offset) {}

  void step(dice& choices) override {
    const std::string_view text = pattern_at(choices.next(), any_piece_size(choices));
    std::array<char, largest_piece> buffer;  // Perhaps on a shared stack.
    file_->write_at({buffer.data(), text.copy(buffer.data(), buffer.size())}, offset_);
    buffer.fill(0);
    if (choices.one_in(4)) file_->sync_data();
    note(text, {buffer.data(), file_->read_at({buffer.data(), text.size()}, offset_)});
  }

  twill::task<> async_step(dice& choices) override {
    const std::string_view text = pattern_at(choices.next(), any_piece_size(choices));
    std::array<char, largest_piece> buffer{};
    const twill::mutable_buffer room(buffer.data(), text.size());
    co_await file_->async_write_at(text, offset_);
    const std::size_t size = co_await file_->async_read_at(room, offset_);
    note(text, {buffer.data(), size});
  }

 private:
  void note(std::string_view written, std::string_view read) {
    require(read == written, "a file holds what was written");
    --left_;
  }

  std::shared_ptr<twill::file> file_;
  std::uint64_t offset_;
};

}  // namespace

void add_files(cast& roles, dice& choices) {
  const auto fd = static_cast<int>(checked(memfd_create("soak", MFD_CLOEXEC), "memfd_create"));
  const auto file = std::make_shared<twill::file>(twill::file::adopt(fd));
  for (unsigned part = 1 + choices.below(3); part != 0; --part) {
    roles.push_back(std::make_unique<scribe>(file, part * largest_piece));
  }
}

}  // namespace soak
