/// \file
/// Says why a run stopped.

#ifndef SHOAL_RUNTIME_SESSION_FAILURE_H
#define SHOAL_RUNTIME_SESSION_FAILURE_H

#include "Runtime/Device/Transport.h"

namespace shoal::runtime {

class Processes;

/// Throws the cause. For a deadlock or a timeout that is an `Error` which says
/// who waited where, and for whom. It asks the replicas in `locals`, which must
/// have returned; local id 0 has replica `first`. Other `processes` stop too,
/// and add to the message.
[[noreturn]] void throwFailure(const Monitor::Cause &cause,
                               const Transport &transport, int32_t first,
                               std::span<const int32_t> locals,
                               Processes *processes = nullptr);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_FAILURE_H
