/// \file
/// The external functions that the runtime itself supplies.

#ifndef SHOAL_RUNTIME_IMAGE_BUILTINS_H
#define SHOAL_RUNTIME_IMAGE_BUILTINS_H

namespace shoal::runtime {

/// Ends the run because a tested `shoal.assume_shared` does not hold. No C
/// function can have this name.
constexpr const char *failedAssumptionSymbol = "shoal.false_claim";

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_BUILTINS_H
