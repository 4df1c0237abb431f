#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Session.h"

#include <algorithm>
#include <sys/mman.h>
#include <system_error>
#include <utility>

namespace shoal::runtime {
namespace {

constexpr size_t pageBytes = 4096;
constexpr size_t hugePageBytes = 2 << 20;

size_t roundUp(size_t value, size_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// An empty buffer has an address too.
size_t mappedBytes(int64_t bytes) {
  return roundUp(std::max<size_t>(bytes, 1), pageBytes);
}

} // namespace

Buffer::Buffer(int64_t bytes) : bytes(bytes) {
  if (bytes < 0)
    fail("expected a buffer size of 0 or more, but found ", bytes);

  // A huge page must be aligned to its size, so map extra and trim both ends.
  size_t length = mappedBytes(bytes);
  size_t alignment = length >= hugePageBytes ? hugePageBytes : pageBytes;
  size_t extra = alignment - pageBytes;
  void *mapping = mmap(nullptr, length + extra, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    fail("cannot allocate ", bytes,
         " bytes of memory: ", std::generic_category().message(errno));

  auto address = reinterpret_cast<uintptr_t>(mapping);
  size_t before = roundUp(address, alignment) - address;
  start = static_cast<std::byte *>(mapping) + before;
  if (before > 0)
    munmap(mapping, before);
  if (before < extra)
    munmap(start + length, extra - before);
  // Only a hint: without huge pages the buffer is merely slower.
  if (alignment == hugePageBytes)
    madvise(start, length, MADV_HUGEPAGE);
}

Buffer::Buffer(Buffer &&other) noexcept
    : start(std::exchange(other.start, nullptr)),
      bytes(std::exchange(other.bytes, 0)) {}

Buffer &Buffer::operator=(Buffer &&other) noexcept {
  Buffer taken(std::move(other));
  std::swap(start, taken.start);
  std::swap(bytes, taken.bytes);
  return *this;
}

Buffer::~Buffer() {
  if (start)
    munmap(start, mappedBytes(bytes));
}

} // namespace shoal::runtime
