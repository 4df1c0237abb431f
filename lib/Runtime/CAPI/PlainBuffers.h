/// \file
/// Hides packed state from a caller who brings its own buffers.

#ifndef SHOAL_RUNTIME_CAPI_PLAINBUFFERS_H
#define SHOAL_RUNTIME_CAPI_PLAINBUFFERS_H

#include "Runtime/Array/Array.h"
#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

/// The caller has a buffer for each tensor, as if nothing were packed. Those
/// that are packed are copied into chunks before a job, and back after it.
class PlainBuffers {
public:
  /// `packed` must outlive this.
  explicit PlainBuffers(const Signature &packed);

  /// What the caller sees.
  const Signature &signature() const { return plain; }
  /// Takes steps on `buffers`, which are those of this process's replicas for
  /// `signature`. If there are `processes`, all must call this.
  void run(Session &session, Processes *processes,
           std::span<const std::vector<void *>> buffers, int64_t steps);

private:
  const Signature &packed;
  Signature plain;
  /// For each of the program's buffers, its number among the caller's, or -1
  /// for a chunk.
  std::vector<int64_t> numbers;
  /// Each of these is made when a job first needs it.
  std::map<int64_t, std::shared_ptr<Memory>> chunks;
  std::map<const Tensor *, std::shared_ptr<const PieceMap>> maps;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CAPI_PLAINBUFFERS_H
