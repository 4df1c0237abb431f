/// \file
/// What `run` does once the code is loaded.

#ifndef SHOAL_RUNTIME_CLI_RUNENTRY_H
#define SHOAL_RUNTIME_CLI_RUNENTRY_H

#include "shoal/Runtime/Runner.h"

namespace shoal::runtime {

void runEntry(const Manifest &manifest, Code code, const RunOptions &options);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_RUNENTRY_H
