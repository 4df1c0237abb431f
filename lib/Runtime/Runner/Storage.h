/// \file
/// The memory that holds every replica's arguments and results.

#ifndef SHOAL_RUNTIME_RUNNER_STORAGE_H
#define SHOAL_RUNTIME_RUNNER_STORAGE_H

#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

class Storage {
public:
  explicit Storage(const Manifest &manifest) : addresses(manifest.replicas) {
    for (std::vector<void *> &ofReplica : addresses)
      for (int64_t bytes : manifest.signature.bufferBytes)
        ofReplica.push_back(owned.emplace_back(bytes).data());
  }

  /// In the form that a `Job` takes.
  std::span<const std::vector<void *>> buffers() const { return addresses; }

  std::byte *find(const Tensor &tensor, int64_t replica) const {
    return static_cast<std::byte *>(addresses[replica][tensor.buffer]) +
           tensor.offset;
  }

private:
  std::vector<Buffer> owned;
  std::vector<std::vector<void *>> addresses;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_RUNNER_STORAGE_H
