/// \file
/// What a compiled program takes and returns, and where each replica keeps it.

#ifndef SHOAL_RUNTIME_IMAGE_SIGNATURE_H
#define SHOAL_RUNTIME_IMAGE_SIGNATURE_H

#include "shoal/Runtime/Image/ElementType.h"

#include <optional>
#include <string>
#include <vector>

namespace shoal::runtime {

/// A partition of the replicas. Each group lists its members in rank order,
/// and the groups are ordered by their lowest replica id.
using Groups = std::vector<std::vector<int32_t>>;

/// Dimension `dim`, which was `size` long, is cut into as many pieces of
/// ceil(size / k) as a group has members, and padded with zeros. A replica
/// holds the piece numbered by its rank.
struct Cut {
  int64_t dim = 0;
  int64_t size = 0;
  Groups over;
};

/// An argument or a result.
struct Tensor {
  std::string name;
  /// "file:line:column" of its declaration.
  std::string location;
  const ElementType *type = nullptr;
  /// What one replica holds, in row-major order.
  std::vector<int64_t> shape;

  /// The groups whose members hold the same value; empty if none was declared.
  Groups shared;
  /// The cuts, in order, that lead from the whole tensor to `shape`.
  std::vector<Cut> cuts;
  /// Whether it has a new value in every step.
  bool stream = false;

  /// The tensor starts `offset` bytes into this buffer of the signature.
  int64_t buffer = 0;
  int64_t offset = 0;
  /// If there are any, the buffer is one shard, of `shardBytes`, of a chunk:
  /// that is the buffers of a group's members joined in rank order. `offset`
  /// then counts from the start of the chunk, and a replica has only the part
  /// of the tensor that falls in its shard.
  Groups shardedOver;
  int64_t shardBytes = 0;
  /// For state: the result that is this argument's value in the next step. The
  /// two have the same storage and layout.
  std::optional<int64_t> next;
};

struct Signature {
  std::vector<Tensor> arguments;
  std::vector<Tensor> results;
  /// The size of each buffer that a replica passes to the entry function. A
  /// step writes only those that hold a result.
  std::vector<int64_t> bufferBytes;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_SIGNATURE_H
