/// \file
/// Compares the inputs that processes share, which each reads from its own
/// file.

#ifndef SHOAL_RUNTIME_CLI_INPUTCOMPARISON_H
#define SHOAL_RUNTIME_CLI_INPUTCOMPARISON_H

#include "Runtime/Cli/Inputs.h"
#include "Runtime/Session/ArgumentCheck.h"

namespace shoal::runtime {

/// Every process has one, and makes the same calls.
class InputComparison {
public:
  /// Compares the arguments that are not streams, before `loadOnce`. The run
  /// goes from step `first` to `end`.
  InputComparison(const Manifest &manifest, const Inputs &inputs,
                  Processes &processes, int64_t first, int64_t end);

  /// Comes before each step. It reads ahead, so that small steps share one
  /// exchange.
  void reach(int64_t step);

private:
  ArgumentCheck::Digest digest(int64_t position, int64_t from, int64_t to);

  const std::vector<Tensor> &arguments;
  const Inputs &inputs;
  ArgumentCheck check;
  int64_t replica;
  std::vector<int64_t> streams;
  /// The streams are equal before this step.
  int64_t compared;
  int64_t end, stride = 1;
  std::vector<std::byte> scratch;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_INPUTCOMPARISON_H
