/// \file
/// Hides packed state from a caller who brings its own buffers.

#ifndef SHOAL_RUNTIME_CAPI_PLAINBUFFERS_H
#define SHOAL_RUNTIME_CAPI_PLAINBUFFERS_H

#include "Runtime/Array/StorageMap.h"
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
  Buffer borrow(const Tensor &tensor, int64_t localId) const;
  std::vector<NewArgument> listNewArguments() const;
  void pack(int64_t first);
  void unpack(int64_t buffer, Processes *processes);

  const Signature &packed;
  Signature plain;
  std::vector<bool> isChunk;
  /// For each of the program's other buffers, its number among the caller's.
  std::vector<int64_t> numbers;
  /// By replica and buffer. They are made by the first job.
  std::vector<std::vector<Buffer>> chunks;
  /// Those of the job that is running.
  std::span<const Place> places;
  std::span<const std::vector<void *>> given;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CAPI_PLAINBUFFERS_H
