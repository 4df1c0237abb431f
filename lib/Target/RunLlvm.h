/// \file
/// Runs LLVM's passes.

#ifndef SHOAL_TARGET_RUNLLVM_H
#define SHOAL_TARGET_RUNLLVM_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::shoal {

/// `pipeline` is spelled as for `opt -passes`.
void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              llvm::StringRef pipeline);

/// Returns the file's bytes, or reports an error at `loc`.
FailureOr<std::string> generate(llvm::Module &module,
                                llvm::TargetMachine &machine,
                                llvm::CodeGenFileType type, Location loc);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_RUNLLVM_H
