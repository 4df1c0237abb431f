/// \file
/// Moves an array between its host form and the replicas.

#ifndef SHOAL_PYTHON_LAYOUT_H
#define SHOAL_PYTHON_LAYOUT_H

#include "Memory.h"
#include "Runtime/Array/Rows.h"

namespace shoal::python {

/// One of a program's buffers that holds several tensors, or a shard.
struct Chunk {
  int64_t bytes;
};

/// A host layout, for a whole array that is dense and in row-major order.
class Layout : public runtime::HostLayout {
public:
  /// Fails unless the tensor's groups and cuts fit it and the replicas.
  Layout(const runtime::Tensor &tensor, int64_t replicas);
  /// Of a tensor that a program keeps in `chunk`.
  Layout(const runtime::Tensor &tensor, int64_t replicas,
         std::shared_ptr<const Chunk> chunk);

  /// Gives each replica its piece of `whole`, which may be on a GPU.
  void scatter(const runtime::Buffer &whole, Memory &memory) const;
  /// Returns that of all that this process's replica sees of `whole`, of which
  /// it keeps a shard.
  uint64_t digest(const runtime::Buffer &whole, const Devices &devices) const;
  /// Fills `whole`, which is zeroed host memory. Fails if two replicas that
  /// hold the same piece differ. If the replicas are processes and there are
  /// several pieces, every process must call this.
  void gather(Memory &memory, runtime::Buffer &whole) const;
  /// A step may leave anything in a result's padding, where the next expects
  /// zeros.
  void clearPadding(Memory &memory) const;

  const int64_t replicas;
  /// Null if the array has its memory to itself.
  const std::shared_ptr<const Chunk> chunk;
  /// In the chunk, before it is sharded.
  const int64_t offset;

private:
  void check(const Memory &memory, const runtime::Buffer &whole) const;
  void gatherSpread(Memory &memory, runtime::Buffer &whole) const;
  bool copyDirectly(const runtime::Buffer &whole, runtime::Buffer &local,
                    int64_t replica) const;

  /// As it is before it is packed. Only a sharded tensor has one.
  std::shared_ptr<runtime::Tensor> alone;
  int64_t elementBytes;
  std::vector<runtime::Rows> rows;
  bool padded;
};

} // namespace shoal::python

#endif // SHOAL_PYTHON_LAYOUT_H
