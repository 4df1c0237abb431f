/// \file
/// Where the replicas store a tensor, which the compiler may have packed.

#ifndef SHOAL_RUNTIME_ARRAY_STORAGEMAP_H
#define SHOAL_RUNTIME_ARRAY_STORAGEMAP_H

#include "shoal/Runtime/Image/Signature.h"

#include <functional>

namespace shoal::runtime {

/// The program sees a tensor on each replica. This maps its bytes to those of
/// the replicas' buffers.
class StorageMap {
public:
  /// `bytes` bytes of a tensor, from `begin` on, at `offset` in a buffer.
  struct Part {
    int64_t begin = 0, bytes = 0, offset = 0;
  };
  using Copy = std::function<void(int64_t source, int64_t sourceOffset,
                                  int64_t offset, int64_t bytes)>;

  /// `tensor` must be that of a verified manifest.
  explicit StorageMap(const Tensor &tensor);
  /// Of a tensor that fills a buffer of its own.
  explicit StorageMap(int64_t bytes) : bytes(bytes) {}

  /// The size of the tensor that the program sees.
  int64_t tensorBytes() const { return bytes; }
  bool isSharded() const { return !groups.empty(); }
  /// What `replica` stores itself: all, unless the tensor is sharded.
  Part partOf(int64_t replica) const;
  /// Lists the copies, from buffers of `source` replicas, that give `replica`
  /// its part of the same tensor as `to` stores it.
  void planCopies(const StorageMap &to, int64_t replica,
                  const Copy &copy) const;

  bool operator==(const StorageMap &other) const {
    return bytes == other.bytes && offset == other.offset &&
           shardBytes == other.shardBytes && groupOf == other.groupOf &&
           rankOf == other.rankOf;
  }

private:
  int64_t bytes, offset = 0, shardBytes = 0;
  Groups groups;
  /// By replica; empty without shards.
  std::vector<int32_t> groupOf, rankOf;
};

/// Returns, for each buffer, whether it is anything but the whole of one
/// tensor.
std::vector<bool> findChunks(const Signature &signature);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_STORAGEMAP_H
