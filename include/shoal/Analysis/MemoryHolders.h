/// \file
/// What takes a replica's memory, for the errors that say it has too little.

#ifndef SHOAL_ANALYSIS_MEMORYHOLDERS_H
#define SHOAL_ANALYSIS_MEMORYHOLDERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

/// Notes on `error` how much goes to state, other arguments, results, constants
/// and temporaries, and the largest holders with their names and lines. `entry`
/// must be lowered and planned, with a valid signature.
void explainMemory(InFlightDiagnostic &error, func::FuncOp entry);

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_MEMORYHOLDERS_H
