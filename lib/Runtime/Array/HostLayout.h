/// \file
/// How the array that the user sees is divided among the replicas.

#ifndef SHOAL_RUNTIME_ARRAY_HOSTLAYOUT_H
#define SHOAL_RUNTIME_ARRAY_HOSTLAYOUT_H

#include "Runtime/Array/StorageMap.h"
#include "Runtime/Image/Shape.h"

namespace shoal::runtime {

/// One step's value of a tensor is a host array, of which each replica holds a
/// box, or of a sharded tensor a part of one.
class HostLayout {
public:
  struct Piece {
    /// Its place in the host array. A replica keeps it in the first corner of
    /// its tensor; the rest of that is padding.
    Shape origin, extent;
    /// The lowest replica that holds it.
    int64_t owner = 0;
    /// What is stored of the tensor that has the box, and where.
    StorageMap::Part part = {};
  };

  /// Fails if the host array has 2^63 bytes or more.
  HostLayout(const Tensor &tensor, int64_t replicas);

  const Shape &shape() const { return whole; }
  int64_t bytes() const { return wholeBytes; }
  /// The shape of a replica's tensor, with the same axes as `shape`.
  const Shape &localShape() const { return local; }
  int64_t localBytes() const { return pieceBytes; }

  const StorageMap &storage() const { return map; }

  /// No two share an element.
  const std::vector<Piece> &pieces() const { return boxes; }
  int64_t pieceOf(int64_t replica) const { return held[replica]; }

  /// Says why the host array has its shape.
  const std::string &explanation() const { return reason; }

private:
  void stack(const Groups &groups, bool leadingAxis);
  void split(const std::vector<Cut> &cuts);
  void shard(const Tensor &tensor);

  StorageMap map;
  Shape whole, local;
  int64_t wholeBytes = 0, pieceBytes = 0;
  std::vector<Piece> boxes;
  std::vector<int32_t> held;
  std::string reason;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_HOSTLAYOUT_H
