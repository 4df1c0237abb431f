/// \file
/// Takes the steps of a run, with what happens between them.

#ifndef SHOAL_RUNTIME_RUNNER_STEPS_H
#define SHOAL_RUNTIME_RUNNER_STEPS_H

#include "Runner/Checkpoint.h"
#include "Runner/Inputs.h"

namespace shoal::runtime {

/// Loads the inputs, takes the steps that `checkpoint` has not seen, and gives
/// `outputs` the results. Only process 0 has those: the others send it theirs.
/// With a checkpoint, a signal finishes the step, saves, and makes this fail.
void takeSteps(const Manifest &manifest, int64_t steps, Session &session,
               Storage &storage, Inputs &inputs, Outputs *outputs,
               Checkpoint *checkpoint, Processes *processes);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_RUNNER_STEPS_H
