/// \file
/// Runs LLVM's passes.

#ifndef SHOAL_TARGET_OPTIMIZE_H
#define SHOAL_TARGET_OPTIMIZE_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::shoal {

/// `pipeline` is spelled as for `opt -passes`.
void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              llvm::StringRef pipeline);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_OPTIMIZE_H
