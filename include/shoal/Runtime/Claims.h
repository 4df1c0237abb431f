/// \file
/// How a program that tests its `shoal.assume_shared` claims reports a false
/// one.

#ifndef SHOAL_RUNTIME_CLAIMS_H
#define SHOAL_RUNTIME_CLAIMS_H

namespace shoal::runtime {

/// An external function that the runtime supplies, which ends the run. No C
/// function can have this name.
constexpr const char *falseClaimSymbol = "shoal.false_claim";

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLAIMS_H
