/// \file
/// Checks the promise of `shoal.shared`, where each process brings its own
/// copy.

#ifndef SHOAL_RUNTIME_SESSION_SHAREDINPUTS_H
#define SHOAL_RUNTIME_SESSION_SHAREDINPUTS_H

#include "Runtime/Processes/Processes.h"

#include "shoal/Runtime/Image.h"

namespace shoal::runtime {

/// The arguments of which several processes hold the same value, or the same
/// piece of a split.
class SharedInputs {
public:
  /// Of all of this process's replica's value, as `digestBytes` gives it.
  struct Digest {
    int64_t argument;
    uint64_t value;
  };

  /// `manifest` must outlive this.
  SharedInputs(const Manifest &manifest, Processes &processes);

  /// Is the same in every process.
  bool includes(int64_t argument) const { return pieces[argument] >= 0; }
  /// Ends the job, naming an argument and two processes, if digests differ that
  /// should not. Every process must call this, with those that it has.
  void compare(std::span<const Digest> digests) const;

private:
  const std::vector<Tensor> &arguments;
  Processes &processes;
  /// For each argument, the piece that this process holds, or -1.
  std::vector<int64_t> pieces;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_SHAREDINPUTS_H
