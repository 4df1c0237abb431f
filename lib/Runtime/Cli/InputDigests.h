/// \file
/// What a checkpoint remembers of the inputs.

#ifndef SHOAL_RUNTIME_CLI_INPUTDIGESTS_H
#define SHOAL_RUNTIME_CLI_INPUTDIGESTS_H

#include "Runtime/Cli/Inputs.h"
#include "Runtime/Formats/Safetensors.h"
#include "Support/Waiting.h"

namespace shoal::runtime {

/// A digest of the whole array of each argument that is not state, and for a
/// stream of its steps so far. It is the same however the array is divided, and
/// each piece is read only by the process of its owner.
class InputDigests {
public:
  /// Reads what the first `steps` were given. It comes before `loadOnce`.
  InputDigests(const Manifest &manifest, const Inputs &inputs,
               Storage::Replicas own, int64_t steps);

  /// Takes in the streams that a replica has just loaded.
  void addStep(const Storage &storage, int64_t replica, int64_t step);
  /// Gives process 0 the metadata for a checkpoint. All must call this.
  SafetensorsMetadata collect(Processes *processes) const;

  /// Returns the arguments whose entries differ in two such sets of metadata.
  std::vector<std::string> findChanged(const SafetensorsMetadata &saved,
                                       const SafetensorsMetadata &now) const;

private:
  struct alignas(cacheSpacing) Sum {
    uint64_t value = 0;
  };
  struct Argument {
    const Tensor &tensor;
    int64_t position;
    bool isRandom;
    PieceMap map;
    /// One for each of this process's replicas.
    std::vector<Sum> sums;

    bool isReadBy(int64_t replica) const {
      return !isRandom && map[replica].holders.front() == replica;
    }
  };

  void add(Argument &argument, int64_t replica, int64_t step,
           const std::byte *local) const;

  int64_t first;
  std::list<Argument> arguments;
  std::vector<Argument *> streams;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_INPUTDIGESTS_H
