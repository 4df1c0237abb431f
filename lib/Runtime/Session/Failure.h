/// \file
/// Says why a run stopped.

#ifndef SHOAL_RUNTIME_SESSION_FAILURE_H
#define SHOAL_RUNTIME_SESSION_FAILURE_H

#include "Transport.h"

namespace shoal::runtime {

/// Throws the cause. For a deadlock or a timeout that is an `Error` which says
/// who waited where, and for whom. Every replica must have returned. This
/// process has `replicas` of them, from number `first` on.
[[noreturn]] void throwFailure(const Monitor::Cause &cause,
                               const Transport &transport, int64_t first,
                               int64_t replicas);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_FAILURE_H
