/// \file
/// The blocks of a sum along an innermost loop. How many terms one f32 total
/// takes there depends on the lanes that LLVM's vectorizer has given it.

#ifndef SHOAL_TARGET_CPU_LANESUMS_H
#define SHOAL_TARGET_CPU_LANESUMS_H

#include "llvm/IR/Module.h"

namespace mlir::shoal {

/// In each loop of more than `blockTerms` trips, has every lane of an f32 sum
/// with the `reassoc` flag pass its total on to an f64 one after that many.
void blockLaneSums(llvm::Module &module);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_LANESUMS_H
