/// \file
/// Checks the promise of `shoal.shared` and `shoal.split`, where each process
/// brings its own copy of an argument.

#ifndef SHOAL_RUNTIME_SESSION_ARGUMENTCHECK_H
#define SHOAL_RUNTIME_SESSION_ARGUMENTCHECK_H

#include "Runtime/Processes/Processes.h"
#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

class ArgumentCheck {
public:
  /// Of all of this process's replica's value, as `digestBytes` gives it.
  struct Digest {
    int64_t argument;
    uint64_t value;
  };

  /// `manifest` must outlive this. The buffers of jobs lie in `place`.
  ArgumentCheck(const Manifest &manifest, Processes &processes,
                Place place = {});

  /// Whether several processes hold the same value, or the same piece of it.
  bool isShared(int64_t argument) const { return pieces[argument] >= 0; }
  /// Ends the job, naming an argument and two processes, if digests differ that
  /// should not. Every process must call this, with those that it has.
  void compare(std::span<const Digest> digests) const;

  /// Returns this process's `Vote::newArguments`.
  uint64_t announce(const Job &job) const;
  /// Compares those that all have `agreed` on. With none, it sends no message.
  void compare(const Job &job, uint64_t agreed) const;

private:
  uint64_t readDigest(const Job &job, int64_t argument) const;

  const std::vector<Tensor> &arguments;
  Processes &processes;
  Place place;
  /// For each argument, the piece that this process holds, or -1.
  std::vector<int64_t> pieces;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_ARGUMENTCHECK_H
