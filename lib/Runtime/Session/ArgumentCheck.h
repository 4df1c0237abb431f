/// \file
/// Serves `Job::newArguments`.

#ifndef SHOAL_RUNTIME_SESSION_ARGUMENTCHECK_H
#define SHOAL_RUNTIME_SESSION_ARGUMENTCHECK_H

#include "Runtime/Session/SharedInputs.h"

#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

/// A job without new shared arguments costs no message beyond its agreement.
class ArgumentCheck {
public:
  ArgumentCheck(const Manifest &manifest, Processes &processes, Place place)
      : arguments(manifest.signature.arguments), shared(manifest, processes),
        processes(processes), place(place) {}

  /// Returns this process's `Vote::newArguments`.
  uint64_t announce(const Job &job) const;
  /// Takes those that all have `agreed` on.
  void compare(const Job &job, uint64_t agreed) const;

private:
  uint64_t readDigest(const Job &job, int64_t argument) const;

  const std::vector<Tensor> &arguments;
  SharedInputs shared;
  Processes &processes;
  Place place;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_ARGUMENTCHECK_H
