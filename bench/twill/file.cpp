#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "setup.hpp"

namespace {

using twill::io_backend;

constexpr std::size_t block_size = 4096;
constexpr std::size_t blocks = 8192;

struct alignas(block_size) block {
  std::uint64_t number;
};

// A file whose blocks each start with their number.
twill::file numbered_blocks(int read_flags) {
  char path[] = "/var/tmp/twill-bench-XXXXXX";
  auto writer = twill::file::adopt(mkstemp(path));
  auto reader = twill::file::open(path, O_RDONLY | read_flags);
  unlink(path);
  std::vector<block> content(blocks);
  for (std::size_t i = 0; i < blocks; ++i) content[i].number = i;
  writer.write_at(std::as_bytes(std::span(content)), 0);
  writer.sync();
  return reader;
}

// `argument` fibers share `size` reads of random blocks.
template <io_backend Backend, int Flags>
void read_randomly(bench::parameters given) {
  twill::runtime{{.workers = given.workers, .io = Backend}}.run([&] {
    const twill::file data = numbered_blocks(Flags);
    bench::time_warm(given.size, [&](std::size_t count) {
      const std::size_t each = count / given.argument + 1;
      bench::in_fibers(given.argument, [&](std::size_t seed) {
        std::minstd_rand random(seed + 1);
        const auto buffer = std::make_unique<block>();
        for (std::size_t i = 0; i < each; ++i) {
          const std::size_t wanted = random() % blocks;
          const std::size_t size =
              data.read_at(std::as_writable_bytes(std::span(buffer.get(), 1)), wanted * block_size);
          bench::check(size == block_size && buffer->number == wanted, "a read gives its block");
        }
      });
      return each * given.argument;
    });
  });
}

const bench::workload file_workloads[] = {{"read_cached", read_randomly<io_backend::automatic, 0>},
                                          {"read_direct", read_randomly<io_backend::automatic, O_DIRECT>},
                                          {"read_direct_pool", read_randomly<io_backend::epoll, O_DIRECT>}};

}  // namespace
