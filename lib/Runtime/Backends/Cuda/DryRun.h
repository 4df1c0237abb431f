/// \file
/// Finds out what a step will ask for, without doing any of it.

#ifndef SHOAL_RUNTIME_BACKENDS_CUDA_DRYRUN_H
#define SHOAL_RUNTIME_BACKENDS_CUDA_DRYRUN_H

#include "shoal/Runtime/Device/Job.h"

namespace shoal::runtime {

/// It covers every replica, so all processes come to the same answers.
struct DryRunResult {
  /// Whether the step's requests are always the same, and few enough for a
  /// graph.
  bool fitsGraph = false;
  /// For each communicator, whether the pool may be registered with it. NCCL
  /// forbids a mix of registered and other buffers, and needs equal offsets on
  /// all ranks.
  std::vector<bool> registersPool;
};

DryRunResult dryRun(const Manifest &manifest, Code code);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_CUDA_DRYRUN_H
