/// \file
/// Serves `Job::arrivals`.

#ifndef SHOAL_RUNTIME_SESSION_ARRIVALS_H
#define SHOAL_RUNTIME_SESSION_ARRIVALS_H

#include "Processes/SharedInputs.h"

#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

/// A job without shared arrivals costs no message beyond its agreement.
class Arrivals {
public:
  Arrivals(const Manifest &manifest, Processes &processes, Place place)
      : arguments(manifest.signature.arguments), shared(manifest, processes),
        processes(processes), place(place) {}

  /// Returns this process's `Terms::arrivals`.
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

#endif // SHOAL_RUNTIME_SESSION_ARRIVALS_H
