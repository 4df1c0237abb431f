/// \file
/// Connects replicas that are threads of this process.

#ifndef SHOAL_RUNTIME_BACKENDS_THREADS_THREADSTRANSPORT_H
#define SHOAL_RUNTIME_BACKENDS_THREADS_THREADSTRANSPORT_H

#include "Runtime/Device/Transport.h"

namespace shoal::runtime {

/// A transport whose run was stopped is of no further use.
std::unique_ptr<Transport> createThreadsTransport(const Manifest &manifest,
                                                  Monitor &monitor);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_THREADS_THREADSTRANSPORT_H
