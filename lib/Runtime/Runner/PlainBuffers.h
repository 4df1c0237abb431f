/// \file
/// Hides packed state from a caller who brings its own buffers.

#ifndef SHOAL_RUNTIME_RUNNER_PLAINBUFFERS_H
#define SHOAL_RUNTIME_RUNNER_PLAINBUFFERS_H

#include "Data/StorageMap.h"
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
  /// Takes steps on `buffers`, which are each replica's for `signature`.
  void run(Session &session, std::span<const std::vector<void *>> buffers,
           int64_t steps);

private:
  const Signature &packed;
  Signature plain;
  std::vector<bool> isChunk;
  /// For each of the program's other buffers, its number among the caller's.
  std::vector<int64_t> numbers;
  /// By replica and buffer. They are made by the first job.
  std::vector<std::vector<Buffer>> chunks;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_RUNNER_PLAINBUFFERS_H
