/// \file
/// Gives each argument the `--input` that is meant for it.

#ifndef SHOAL_RUNTIME_CLI_INPUTS_H
#define SHOAL_RUNTIME_CLI_INPUTS_H

#include "Runtime/Array/Source.h"
#include "Runtime/Cli/Storage.h"

#include <list>

namespace shoal::runtime {

class Inputs {
public:
  /// Opens and checks every input, and keeps no elements of a file in memory.
  Inputs(const Manifest &manifest, std::span<const std::string> inputs,
         int64_t steps);

  /// Loads the arguments that are not streams, on this process's replicas, and
  /// closes their files. A run that resumes has its state from elsewhere.
  void loadOnce(Storage &storage, bool resumes);
  /// Loads one replica's streams.
  void loadStep(const Storage &storage, int64_t replica, int64_t step) const;
  bool hasStreams() const { return !streams.empty(); }

  /// Where the argument at `position` gets its values. That of an argument that
  /// is no stream lasts until `loadOnce`.
  const Source &sourceOf(int64_t position) const {
    return all[position]->source;
  }
  bool isRandom(int64_t position) const { return all[position]->isRandom; }

private:
  struct Argument {
    const Tensor &tensor;
    PieceMap map;
    Source source;
    bool isRandom;
  };

  std::list<Argument> fixed, streams;
  std::vector<const Argument *> all;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_INPUTS_H
