/// \file
/// Memory on the host or on a GPU. It belongs to no session, so one program's
/// results can be another's arguments.

#ifndef SHOAL_RUNTIME_BUFFER_H
#define SHOAL_RUNTIME_BUFFER_H

#include <cstddef>
#include <cstdint>
#include <memory>

namespace shoal::runtime {

/// The host, or the GPU with that number in CUDA's order.
struct Place {
  int gpu = -1;

  bool isHost() const { return gpu < 0; }
  bool operator==(const Place &) const = default;
};

/// Memory that replicas compute on. Each method has finished when it returns.
///
/// Allocating or copying beside NCCL's work can deadlock. So on a GPU these
/// wait while another thread runs a job on GPUs, and fail in a job's callbacks.
/// The destructor never waits: the memory goes when that job ends.
class Buffer {
public:
  Buffer() = default;
  /// Zeroed, and aligned to 256 bytes. Fails if the memory is not to be had.
  explicit Buffer(int64_t bytes, Place place = {});
  /// Host memory that the GPU `near` can copy to and from while it computes.
  static Buffer pinned(int64_t bytes, Place near);
  /// Uses another library's memory, which `owner` keeps alive. On a GPU this
  /// first waits for the work that the library has queued there.
  static Buffer adopt(void *data, int64_t bytes, Place place,
                      std::shared_ptr<void> owner);

  Buffer(Buffer &&other) noexcept { swap(other); }
  Buffer &operator=(Buffer &&other) noexcept;

  /// On a GPU, this is a device address.
  std::byte *data() const { return memory.get(); }
  int64_t size() const { return bytes; }
  Place place() const { return where; }

  /// Copy `count` bytes to or from `offset` in this buffer.
  void upload(int64_t offset, const void *host, int64_t count);
  void download(int64_t offset, void *host, int64_t count) const;
  /// The two may be in any places, but the ranges must not overlap.
  void copyFrom(int64_t offset, const Buffer &source, int64_t sourceOffset,
                int64_t count);

private:
  void swap(Buffer &other) noexcept;
  std::byte *find(int64_t offset, int64_t count) const;

  std::shared_ptr<std::byte> memory;
  int64_t bytes = 0;
  Place where;
};

/// The size of all buffers and pools, in every place. Adopted memory is not
/// counted.
int64_t allocatedBytes();

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BUFFER_H
