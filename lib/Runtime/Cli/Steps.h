/// \file
/// Takes the steps of a run, with what happens between them.

#ifndef SHOAL_RUNTIME_CLI_STEPS_H
#define SHOAL_RUNTIME_CLI_STEPS_H

#include "Runtime/Cli/Checkpoint.h"
#include "Runtime/Cli/Inputs.h"
#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

/// Loads the inputs, takes the steps that `checkpoint` has not seen, and gives
/// `outputs` the results. Only process 0 has those: the others send it theirs.
/// With a checkpoint, a signal finishes the step, saves, and makes this fail.
void takeSteps(const Manifest &manifest, int64_t steps, Session &session,
               Storage &storage, Inputs &inputs, Outputs *outputs,
               Checkpoint *checkpoint, Processes *processes);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_STEPS_H
